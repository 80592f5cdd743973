"""The landmark network's settings. The presets are in `configs/model/landmarks.yaml`."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from mvh_models.config import (
    Count,
    Existing,
    Flat,
    ModelSettings,
    NonNegative,
    PhotoRequest,
    Positive,
    Settings,
    listed_overlays,
)
from mvh_models.io.index import Source, read_index
from mvh_models.io.pretrained import Location

PATCH, HEAD_WIDTH = 14, 32
DINOV2 = read_index()["dinov2"].sources["backbone"]
CropSide = Annotated[int, Field(ge=2 * PATCH, le=64 * PATCH, multiple_of=PATCH)]


class LandmarkNet(Settings):
    encoder: Location | None = DINOV2.location
    """The frozen DINOv2: a Hugging Face id or a folder. null takes a tiny untrained one, for tests."""
    revision: str | None = None
    """Its commit on Hugging Face."""
    layers: Annotated[tuple[Annotated[int, Field(ge=1, le=64)], ...], Field(min_length=1, max_length=8)] = (4, 7, 10)
    """The encoder's layers that the head reads, from 1. Later ones are not run."""
    height: CropSide = 224
    """Of the crops, in pixels."""
    width: CropSide = 168
    """Of the crops, in pixels."""
    channels: Annotated[int, Field(ge=HEAD_WIDTH, le=1024, multiple_of=HEAD_WIDTH)] = 96
    """Of the head."""
    blocks: Annotated[int, Field(ge=1, le=24)] = 3
    """The head's transformer blocks."""

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height

    @property
    def source(self) -> Source | None:
        if self.encoder == DINOV2.location and self.revision in (None, DINOV2.revision):
            return DINOV2
        return Source(location=self.encoder, revision=self.revision, files=DINOV2.files) if self.encoder else None


class LandmarkSettings(ModelSettings):
    name: str = "landmarks"
    """The family; also given as model=NAME."""
    net: LandmarkNet = LandmarkNet()
    pool: Count | None = 4800
    """Train on about this many fixed crops, whose features are kept in the cache folder; null makes every crop anew."""
    dropout: Annotated[float, Field(ge=0, le=0.9)] = 0.2
    """Share of the features' channels that training hides from the head. It hides half that share of the patches."""
    heatmap: NonNegative = 1
    """Weight of the cross-entropy that tells each heatmap its cells."""
    distance: NonNegative = 3
    """Weight of the distance to the true point, in patches. The Gaussian likelihood has weight 1."""
    calibration: Annotated[float, Field(ge=0, le=0.5)] = 0.05
    """Share of the outfits, and of the steps, kept for fitting the uncertainties to errors on unseen people."""
    optimizer: Literal["adamw", "muon"] = "muon"
    """Muon learns more in a short run."""
    rate: Positive = 5e-3
    """Peak learning rate; under init=, a fifth of the checkpoint's."""
    weight_decay: NonNegative = 0.05
    """Decoupled weight decay."""
    epsilon: Positive = 1e-8
    """AdamW's."""

    def downloads(self) -> list[Source]:
        return [self.net.source] if self.net.source else []

    def borrowed(self) -> list[str]:
        return [self.net.encoder] if self.net.encoder else []

    def pinned(self) -> Self:
        return self._at_commit(self.net.encoder, lambda: self.downloads()[0].commit())

    def inherited(self) -> tuple[Flat, Flat]:
        """The encoder's files may have moved."""
        fixed = super().inherited()[0]
        free = {key: fixed.pop(key) for key in ("net.encoder", "net.revision")}
        return fixed, free | {"optimizer": self.optimizer, "rate": self.rate / 5}


class LandmarkRequest(PhotoRequest):
    input: Existing = ()
    """Photos of one person each, separated by commas, or a folder of them; without it, two of a procedural person."""
    box: tuple[float, ...] = ()
    """Left, top, right and bottom of the person, in pixels. Without it the search starts from the whole picture."""
    crops: Annotated[int, Field(ge=1, le=32)] = 4
    """Slightly different crops of the person that are averaged."""

    @model_validator(mode="after")
    def _box_is_one(self) -> Self:
        if self.box and (len(self.box) != 4 or self.box[0] >= self.box[2] or self.box[1] >= self.box[3]):
            raise ValueError("box= takes left,top,right,bottom, with right beyond left and bottom beyond top")
        if self.box and not self.input:
            raise ValueError("box= needs the picture that it is in, as input=")
        return self

    def earlier_results(self, folder: Path) -> list[str]:
        return listed_overlays(folder / "landmarks.json", "pictures")
