"""Settings that the generalisable NeRFs share."""

from typing import Annotated, Literal

from pydantic import Field

from mvh_models.config import (
    Angle,
    Flat,
    ModelSettings,
    Natural,
    NonNegative,
    Positive,
    Settings,
    Share,
    TurntableRequest,
    VideoSide,
)

MOST_VIEWS = 48
MEMORY_MB = 512
Width = Annotated[int, Field(ge=4, le=1024)]
Depth = Annotated[int, Field(ge=1, le=36)]


class FieldSettings(Settings):
    size: Annotated[int, Field(ge=32, le=2048, multiple_of=16)] = 192
    """Side of the sources' square crops, in pixels."""
    widths: tuple[Width, Width, Width] = (8, 16, 32)
    """Of the encoder's three stages."""
    depths: tuple[Depth, Depth, Depth] = (1, 1, 1)
    """Their residual blocks."""
    features: Width = 8
    """Channels that a sample reads from each source."""
    width: Annotated[int, Field(ge=8, le=256, multiple_of=8)] = 24
    """Width of the layers that see each sample in each source."""
    samples: Annotated[int, Field(ge=4, le=256)] = 24
    """Samples along a ray, spread over its stretches inside the visual hull."""
    cells: Annotated[int, Field(ge=16, le=256, multiple_of=16)] = 64
    """Cells along a side of the grid that holds the visual hull."""
    hints: bool = True
    """Tell each sample how far inside each outline it is, and which sources may see it. Not as published."""
    quick: bool = True
    """ReLU layers and a softplus density, which learn more in a short run. Published: ELU layers and a ReLU density."""


class NerfSettings(ModelSettings):
    net: FieldSettings = FieldSettings()
    views: Annotated[int, Field(ge=2, le=MOST_VIEWS)] = 4
    """Source views in training. The trained model takes any number."""
    angles: tuple[Angle, Angle] = (50, 110)
    """Least and most degrees between neighbouring sources in training, or the nearest the rig has."""
    targets: Annotated[int, Field(ge=1, le=MOST_VIEWS)] = 2
    """Views that a training sample's rays come from, drawn from all cameras."""
    rays: Annotated[int, Field(ge=1, le=65536)] = 256
    """Rays from each of them."""
    slack: Annotated[float, Field(ge=0, le=2)] = 0.015
    """Metres by which a sample may miss a mask and still count, for imperfect masks and calibration."""
    faults: Share = 0.25
    """Share of training samples whose sources get unequal colour balance, rough masks and shifted cameras."""
    outline: NonNegative = 0.1
    """Weight of a loss between a ray's opacity and the mask. Not as published."""
    solid: NonNegative = 0.1
    """Weight of a loss that stops rays at the depth maps, where the data has them. Not as published."""
    optimizer: Literal["adamw", "muon"] = "muon"
    """Muon learns more in a short run; AdamW is the published choice."""
    rate: Positive = 8e-3
    """Peak learning rate; under init=, a fifth of the checkpoint's."""
    encoder_factor: Positive = 1
    """The encoder's learning rate over that of the rest, under AdamW."""
    halvings: Natural = 0
    """How often the rate is halved, at even intervals; with 0 it rises briefly and then falls linearly."""
    weight_decay: NonNegative = 0.01
    """Decoupled weight decay."""
    epsilon: Positive = 1e-8
    """AdamW's."""

    @property
    def crop_size(self) -> int:
        return self.net.size

    def inherited(self) -> tuple[Flat, Flat]:
        fixed, _ = super().inherited()
        free = {key: fixed.pop(key) for key in ("net.size", "net.samples", "net.cells")}
        kept = {key: getattr(self, key) for key in ("slack", "outline", "solid", "optimizer", "encoder_factor")}
        return fixed, free | kept | {"rate": self.rate / 5}


class NerfRequest(TurntableRequest):
    usual_views = (4, 90)
    views: Annotated[tuple[str, ...], Field(max_length=MOST_VIEWS)] = ()
    """Two or more cameras, separated by commas; by default four around the person."""
    size: VideoSide = 192
    """Side of the turntable, in pixels. The bundled models see crops of 192."""
    video_frames: Annotated[int, Field(ge=1, le=720)] = 24
    """Length of the turntable, at 12 frames a second."""
    memory_mb: Annotated[int, Field(ge=16, le=65536)] = MEMORY_MB
    """Megabytes that the rays being rendered may take at once."""
