"""The detector's settings. The presets are in `configs/model/detector.yaml`."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import Field

from mvh_models.config import (
    Flat,
    Folder,
    ModelSettings,
    NonNegative,
    PhotoRequest,
    Positive,
    Settings,
    Share,
    listed_overlays,
)
from mvh_models.io.index import Source
from mvh_models.io.pretrained import Location

FILES = ("*config.json", "*.safetensors")
Size = Annotated[int, Field(ge=32, le=2048, multiple_of=32)]


class DetectorNet(Settings):
    weights: Location | None = "facebook/detr-resnet-50"
    """A transformers detector with a class named person: a Hugging Face id or a folder. null is a tiny random DETR."""
    revision: str | None = None
    """Its commit; a run records the one that it began with."""
    tune_backbone: bool = False
    """Also train the backbone, which is otherwise frozen and left out of checkpoints."""


class DetectorSettings(ModelSettings):
    name: str = "detector"
    """The family; also given as model=NAME."""
    net: DetectorNet = DetectorNet()
    size: Size = 256
    """Side of the training crops. Other pictures are resized to as many pixels."""
    boxes: Folder | None = None
    """MPHB's folder or a COCO file to train on; by default the masks under data.root, or else procedural people."""
    test_boxes: Folder | None = None
    """The same to test on, in place of a held-out part: all of a COCO file, or MPHB's test list."""
    people: Annotated[int, Field(ge=2, le=100_000)] = 200
    """Procedural people to train on, each in one picture of every pose class."""
    zoom: Annotated[float, Field(ge=1, le=4)] = 1.3
    """Training enlarges or shrinks a picture by up to this factor."""
    rate: Positive = 5e-5
    """Peak learning rate."""
    backbone_share: Share = 0.1
    """The backbone's, as a share of that."""
    weight_decay: NonNegative = 1e-4
    """Decoupled weight decay."""
    epsilon: Positive = 1e-8
    """AdamW's."""

    def borrowed(self) -> list[str]:
        return [self.net.weights] if self.net.weights else []

    def downloads(self) -> list[Source]:
        return [Source(location=name, revision=self.net.revision, files=FILES) for name in self.borrowed()]

    def pinned(self) -> Self:
        return self._at_commit(self.net.weights, lambda: self.downloads()[0].commit())

    def inherited(self) -> tuple[Flat, Flat]:
        """The published weights may have moved, and a frozen backbone may be opened to training."""
        fixed = super().inherited()[0]
        if not self.net.tune_backbone:
            del fixed["net.tune_backbone"]
        return fixed, {key: fixed.pop(key) for key in ("net.weights", "net.revision")}

    def data_terms(self) -> str | None:
        return "These weights were trained on labelled pictures, and are bound by their terms." if self.boxes else None

    def stored(self) -> Self:
        return self.model_copy(update={"boxes": None, "test_boxes": None})


class DetectorRequest(PhotoRequest):
    threshold: Share = 0.5
    """Boxes with no higher score are left out."""
    size: Size | None = None
    """Photos are resized to this many pixels squared; by default as in training."""
    overlays: bool = True
    """Also write each photo with its boxes drawn on."""

    def earlier_results(self, folder: Path) -> list[str]:
        return listed_overlays(folder / "boxes.json", "photos")
