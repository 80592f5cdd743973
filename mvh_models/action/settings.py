"""The settings that the recognisers share."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from mvh_models.action.layouts import Layout, parse_layout
from mvh_models.config import (
    Count,
    Folder,
    ModelSettings,
    Natural,
    NonNegative,
    Positive,
    Present,
    Request,
    Settings,
    Share,
)

Stream = Literal["joint", "bone", "joint_motion", "bone_motion"]
Degrees = Annotated[float, Field(ge=0, le=180)]
VIEWS = 8


class GraphNet(Settings):
    layout: str = "body_25"
    """body_25, nw_ucla, or each joint's parent, from 0, with -1 for the root."""
    dimensions: Annotated[int, Field(ge=2, le=3)] = 2
    """2 for skeletons in a picture, 3 for skeletons in space."""
    classes: Annotated[int, Field(ge=2, le=10_000)] = 500
    """The most actions that it can learn. The data names them."""
    streams: Annotated[tuple[Stream, ...], Field(min_length=1)] = ("joint",)
    """Any of joint, bone, joint_motion and bone_motion. Each has a network, and their scores are added."""
    frames: Annotated[int, Field(ge=4, le=256)] = 64
    """Every clip is resampled to this many."""
    scaling: Literal["uniform", "axes"] = "uniform"
    """A clip is fitted into -1 to 1 with its proportions kept, or axis by axis."""
    width: Annotated[int, Field(ge=8, le=256, multiple_of=8)] = 64
    """Channels of the first level. Each further level doubles them and halves the frames."""
    blocks: Annotated[tuple[Annotated[int, Field(ge=1, le=16)], ...], Field(min_length=1, max_length=4)] = (4, 3, 3)
    """Of each level."""

    @field_validator("layout")
    @classmethod
    def _is_a_tree(cls, text: str) -> str:
        parse_layout(text)
        return text

    @property
    def tree(self) -> Layout:
        return parse_layout(self.layout)


class Augmentation(Settings):
    turn: Degrees = 17
    """Most degrees about the upright axis in 3D."""
    tilt: Degrees = 17
    """Most degrees about the sideways axis in 3D, or in the picture's plane in 2D."""
    shortest: Annotated[float, Field(gt=0, le=1)] = 0.5
    """The least share of a clip that is kept."""
    uneven: Share = 0
    """From 0 for evenly spaced frames to 1 for frames drawn at random."""
    mirror: bool | Literal["procedural"] = False
    """Mirror half of the clips, if no actions differ only in their side; procedural: only those of performers."""
    noise: NonNegative = 0
    """The largest deviation of the noise on joints, where a clip spans 2."""
    missing: Share = 0
    """How often a clip loses a part that detectors miss, such as the face or the feet."""


class RecogniserSettings(ModelSettings):
    net: GraphNet = GraphNet()
    augment: Augmentation = Augmentation()
    labels: Folder | None = None
    """A CSV file of outfit, first frame, last frame and action; by default the captures' own labels."""
    clips: Folder | None = None
    """A folder of .json or .npz files with `skeletons` and `label`, such as NW-UCLA, in place of captures."""
    test_clips: str = "*_v03"
    """The names of the clips to hold out, besides those in a folder called test."""
    views: Count = VIEWS
    """Evenly spaced views that 2D training sees: 1, 2, 4 or 8. Scoring takes all eight."""
    performers: Annotated[int, Field(ge=1, le=10_000)] = 100
    """Without captures or clips, the procedural people who each perform every action."""
    group: Annotated[int, Field(ge=2, le=1024)] = 16
    """Clips in one sample of train.batch_size. They are normalised together."""
    optimizer: Literal["sgd", "muon"] = "sgd"
    """sgd has Nesterov momentum."""
    rate: Positive = 0.1
    """The peak learning rate."""
    weight_decay: NonNegative = 4e-4
    """As the optimiser defines it."""
    warmup: Annotated[float, Field(gt=0, lt=1)] = 5 / 65
    """Share of the steps over which the rate rises."""
    drops: tuple[Share, ...] = (35 / 65, 55 / 65)
    """Shares of the steps at which it falls tenfold. With none it falls linearly to zero."""
    smoothing: Share = 0
    """Of the labels."""

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if VIEWS % self.views:
            raise ValueError("model.views must be 1, 2, 4 or 8")
        if self.clips and self.labels:
            raise ValueError("model.labels is for captures, and model.clips have their own. Keep one")
        if self.augment.mirror is True and not self.net.tree.sides:
            raise ValueError("this layout does not say which joints are twins. Set model.augment.mirror=false")
        return self

    def data_terms(self) -> str | None:
        terms = "These weights were trained on files of skeletons, and are bound by those files' terms."
        return terms if self.clips else None

    def stored(self) -> Self:
        return self.model_copy(update={"labels": None, "clips": None})


class RecogniserRequest(Request):
    input: Present | None = None
    """A folder of one camera's OpenPose files, or a file with `skeletons`; without it, a procedural performer."""
    skeleton: Literal["body_25", "body_25b", "halpe_26", "coco_17", "coco_18"] | None = None
    """The kind of the OpenPose files, where they do not settle it."""
    window: Annotated[int, Field(ge=2)] | None = None
    """Label stretches of about this many frames, for a recording of several actions; by default it is one."""
    seed: Natural = 0
    """Chooses the procedural performer and their action."""

    def label(self) -> str:
        return re.sub(r"[^\w.-]", "_", Path(self.input).stem) if self.input else f"procedural-{self.seed}"
