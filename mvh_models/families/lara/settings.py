"""LaRa's settings. The presets are in `configs/model/lara.yaml`."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from mvh_models.config import Angle, Count, Flat, Natural, NonNegative, Settings, Share, Side, TurntableRequest
from mvh_models.io.pretrained import PretrainedSettings

Width = Annotated[int, Field(ge=8, le=2048, multiple_of=8)]
Depth = Annotated[int, Field(ge=1, le=48)]
Cells = Annotated[int, Field(ge=2, le=96)]
MOST_VIEWS = 4


class NetSettings(Settings):
    size: Side = 128
    """Side of the square crops, in pixels."""
    patch: Annotated[int, Field(ge=2, le=32)] = 8
    """Side of the encoder's patches."""
    positions: Count = 16
    """Side of the encoder's table of positions, which is resized to the crop."""
    encoder_width: Width = 64
    """Width of the picture encoder."""
    encoder_depth: Depth = 2
    """Its blocks."""
    encoder_heads: Count = 2
    """Its attention heads."""
    view_width: Width = 8
    """Channels that say which view a feature is from."""
    volume: Cells = 32
    """Cells along a side of the cube that holds the person. Surfels come from a grid twice as fine."""
    table: Cells = 4
    """Side of the learned volume that the cells start from; a coarser one than `volume` is repeated."""
    groups: Cells = 32
    """Groups along a side. The cells of a group attend to the pictures' features at its centre."""
    width: Width = 48
    """Width of the volume transformer."""
    depth: Depth = 4
    """Its layers."""
    heads: Count = 4
    """Its attention heads."""
    decoder_width: Width = 32
    """Width of the fine cells and of the surfel decoders."""
    surfels: Annotated[int, Field(ge=1, le=8)] = 2
    """Surfels in a fine cell."""
    largest: Annotated[float, Field(gt=0, le=1)] = 0.006
    """The greatest scale predicted, as a share of the cube. A short run would otherwise settle for a blur."""
    smallest: Share = 0.004
    """Added to every scale. Thinner surfels look whole in training, and leave gaps in larger pictures."""
    pixels: bool = True
    """Show each cell the sources' outlines and colours, and blend fine colours from them. Not as published."""
    sparse: bool = True
    """Skip the cells that the masks rule out in the transformer, and not only in the decoders."""

    @model_validator(mode="after")
    def _sizes_divide(self) -> Self:
        pairs = ("size", "patch"), ("volume", "groups"), ("width", "heads"), ("encoder_width", "encoder_heads")
        for whole, part in pairs:
            if getattr(self, whole) % getattr(self, part):
                raise ValueError(f"{whole} must be a multiple of {part}")
        return self


class LaRaSettings(PretrainedSettings):
    name: str = "lara"
    """The family; also given as model=NAME."""
    net: NetSettings = NetSettings()
    views: Annotated[int, Field(ge=2, le=MOST_VIEWS)] = 4
    """Source views in training."""
    angles: tuple[Angle, Angle] = (50, 110)
    """Least and most degrees between neighbouring sources in training, or the nearest the rig has."""
    targets: Count = 2
    """Views that each training sample is rendered to, drawn from all cameras."""
    slack: NonNegative = 0.02
    """Metres by which a cell may miss a mask and still count, for imperfect masks and calibration."""
    faults: Share = 0.4
    """Share of training samples whose sources get unequal colour balance, rough masks and shifted cameras."""
    solid: NonNegative = 0.3
    """Weight of a loss that makes surfels opaque inside the depth maps and clear outside, where the data has them."""
    regularise_from: Natural = 200
    """The step from which distortion and normal consistency count."""
    fine_from: Natural = 0
    """The step from which the fine colours count."""

    @property
    def crop_size(self) -> int:
        return self.net.size

    def inherited(self) -> tuple[Flat, Flat]:
        fixed, free = super().inherited()
        return fixed, free | {"net.sparse": fixed.pop("net.sparse"), "slack": self.slack, "solid": self.solid}


class LaRaRequest(TurntableRequest):
    usual_views = (MOST_VIEWS, 90)
    views: tuple[str, ...] = ()
    """Two to four cameras, separated by commas; by default four around the person."""
    mesh_cell: Annotated[float, Field(ge=0.004, le=0.1)] = 0.01
    """Metres between the mesh's vertices."""

    def is_result(self, name: str) -> bool:
        return name == "mesh.ply"
