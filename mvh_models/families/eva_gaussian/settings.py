"""EVA-Gaussian's settings. The presets are in `configs/model/eva_gaussian.yaml`."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from mvh_models.config import (
    Angle,
    Count,
    ModelSettings,
    NonNegative,
    Positive,
    Settings,
    Share,
    Side,
    TurntableRequest,
)

Widths = Annotated[tuple[Annotated[int, Field(ge=1, le=2048)], ...], Field(min_length=1, max_length=7)]


class NetSettings(Settings):
    height: Side = 256
    """Height of the upright crop that holds the person, in pixels."""
    width: Side = 192
    """Width of that crop."""
    reach: Positive = 0.8
    """Metres before and behind the person's centre that attention searches."""
    samples: Annotated[int, Field(ge=2, le=512)] = 32
    """Depths tried along each ray."""
    heads: Count = 4
    """Attention heads."""
    head_width: Count = 4
    """Channels of each head."""
    context: Widths = (32, 48, 64, 96)
    """Widths of the picture U-Net, from a quarter of the crop's size down."""
    volume: Widths = (8, 16, 32, 48)
    """Widths of the U-Net that smooths attention scores over rays and depths."""
    detail: Widths = (16, 32, 48)
    """Widths of the U-Net that sharpens depth, from half size down."""
    attributes: Widths = (16, 24)
    """Widths of the U-Net that predicts the Gaussians' attributes, from half size down."""
    features: Count = 4
    """Channels splatted beside RGB."""
    refiner: Widths = (16, 32)
    """Widths of the refiner, from half size down."""

    @model_validator(mode="after")
    def _sizes_halve_evenly(self) -> Self:
        if len(self.volume) < 2:
            raise ValueError("volume needs at least two widths")
        quarter = 2 * 2 ** max(len(self.context), len(self.volume))
        multiple = max(quarter, 2 ** max(len(self.detail), len(self.attributes), len(self.refiner)))
        if self.height % multiple or self.width % multiple:
            raise ValueError(f"height and width must be multiples of {multiple}")
        if self.samples % 2 ** (len(self.volume) - 1):
            raise ValueError(f"samples must be a multiple of {2 ** (len(self.volume) - 1)}")
        return self


class EvaSettings(ModelSettings):
    name: str = "eva_gaussian"
    """The family; also given as model=NAME."""
    net: NetSettings = NetSettings()
    views: Annotated[int, Field(ge=2, le=4)] = 2
    """Source views in training. Any trained model takes two to four."""
    angles: tuple[Angle, Angle] = (45, 45)
    """Least and most degrees between neighbouring sources in training, or the nearest the rig has."""
    faults: Share = 0
    """Share of training samples given unequal colour balance, rough masks and a slightly wrong calibration."""
    depth_share: Share = 0.5
    """Share of the steps that train the depth network alone."""
    optimizer: Literal["adamw", "muon"] = "muon"
    """Muon learns more in a short run; AdamW is the published choice."""
    depth_rate: Positive = 8e-3
    """Peak learning rate of the depth stage."""
    joint_rate: Positive = 2e-3
    """Peak learning rate of the joint stage."""
    weight_decay: NonNegative = 0.05
    """Decoupled weight decay."""
    epsilon: Positive = 1e-8
    """AdamW's."""

    @property
    def crop_size(self) -> int:
        return max(self.net.height, self.net.width)

    @model_validator(mode="after")
    def _angles_are_ordered(self) -> Self:
        if self.angles[0] > self.angles[1]:
            raise ValueError("angles must give the smaller angle first")
        return self


class EvaRequest(TurntableRequest):
    full_turn: bool = False
    """Go all the way round, even past the side that no source sees."""
    frames: tuple[str, ...] = ()
    """all, or frames with commas: make a free-viewpoint video of them, from every camera or those of views=."""
    path: str = "orbit"
    """That video's camera: orbit, or a JSON file of cameras to pass through."""
    fps: Annotated[int, Field(ge=1, le=240)] = 24
    """Its frames a second. It has one picture for each frame, and at least video_frames."""
    match_colours: bool = True
    """Even out the cameras' colour balance in it."""
    keep_ply: bool = False
    """Also write each of its frames' Gaussians."""

    @model_validator(mode="after")
    def _is_a_still_or_a_sequence(self) -> Self:
        if self.frames and self.frame:
            raise ValueError("give frame= for one moment or frames= for a video, and not both")
        if not self.frames and self.model_fields_set & {"path", "fps", "match_colours", "keep_ply"}:
            raise ValueError("path=, fps=, match_colours= and keep_ply= go with frames=all")
        return self

    def label(self) -> str:
        return super().label() + "-video" * bool(self.frames)

    def about(self, capture: Path, front_pictures: dict[str, Path]) -> Self:
        return super().about(capture, {} if self.frames else front_pictures)
