"""DUSt3R's settings. The presets are in `configs/model/dust3r.yaml`."""

import json
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from mvh_models.config import Angle, Flat, NonNegative, PhotoRequest, Settings, Share, Side
from mvh_models.io.pretrained import PretrainedSettings

Width = Annotated[int, Field(ge=8, le=2048, multiple_of=8)]


class NetSettings(Settings):
    height: Side = 112
    """Of the training crops, in pixels. Photos are resized so that their longer side is the crops' longer side."""
    width: Side = 112
    """Of the training crops."""
    patch: Annotated[int, Field(ge=8, le=32, multiple_of=8)] = 16
    """Side of the encoder's patches."""
    stem: Annotated[int, Field(ge=0, le=512, multiple_of=8)] = 48
    """Width of convolutions before the encoder, or 0 for none, as published."""
    encoder_width: Width = 128
    """Width of the encoder."""
    encoder_depth: Annotated[int, Field(ge=1, le=48)] = 4
    """Its blocks."""
    decoder_width: Width = 96
    """Width of each of the two decoders."""
    decoder_depth: Annotated[int, Field(ge=2, le=48)] = 2
    """Blocks of each."""
    head_width: Annotated[int, Field(ge=4, multiple_of=4)] = 32
    """Channels of an attention head."""
    head: Literal["linear", "dpt", "posed"] = "posed"
    """What turns tokens into points. The published heads are linear and dpt; posed learns from fewer samples."""
    dpt_width: Width = 32
    """Channels that the DPT head fuses at."""
    coordinates: bool = True
    """Tell each token its place, and pad photos to a square. The published model has only relative positions."""

    @model_validator(mode="after")
    def _sizes_divide(self) -> Self:
        if self.height % self.patch or self.width % self.patch:
            raise ValueError("height and width must be multiples of patch")
        if self.head == "posed" and not self.stem:
            raise ValueError("the posed head needs a stem")
        if self.encoder_width % self.head_width or self.decoder_width % self.head_width:
            raise ValueError("encoder_width and decoder_width must be multiples of head_width")
        if self.coordinates and self.height != self.width:
            raise ValueError("coordinates need a square crop, which holds a photo of any shape")
        return self


class DUSt3RSettings(PretrainedSettings):
    name: str = "dust3r"
    """The family; also given as model=NAME."""
    net: NetSettings = NetSettings()
    angles: tuple[Angle, Angle] = (15, 120)
    """Least and most degrees between the views of a training pair, or the nearest the rig has."""
    cut_out: Share = 0.3
    """Share of training pairs that show the person on black."""
    doubt: NonNegative = 0.5
    """Weight of a loss that raises confidence on the person and lowers it elsewhere, where captures have no depth."""

    @property
    def crop_size(self) -> int:
        return max(self.net.height, self.net.width)

    def inherited(self) -> tuple[Flat, Flat]:
        fixed, free = super().inherited()
        return fixed, free | {"doubt": self.doubt}


class DUSt3RRequest(PhotoRequest):
    confidence: Annotated[float, Field(ge=1)] = 3
    """Pixels less confident than this are left out of points.ply; 1 keeps all."""

    def earlier_results(self, folder: Path) -> list[str]:
        """The depth maps that an earlier cameras.json names, and nobody else's."""
        try:
            names = json.loads((folder / "cameras.json").read_bytes())
        except (OSError, ValueError):
            return []
        return [f"depth/{path.name}" for path in sorted(folder.glob("depth/*.npy")) if path.stem in names]
