"""The settings of `surfels`. The presets are in `configs/model/surfels.yaml`."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from mvh_models.config import Count, ModelSettings, NonNegative, Positive, Request, Settings, Side, VideoSide


class CloudSettings(Settings):
    count: Annotated[int, Field(ge=100, le=5_000_000)] = 16_000
    """Surfels. Densifying splits those that are pulled hardest, in place of those that have faded."""


class SurfelSettings(ModelSettings):
    per_subject: ClassVar[bool] = True
    name: str = "surfels"
    """The family; also given as model=NAME."""
    net: CloudSettings = CloudSettings()
    frame: str | None = None
    """The frame of the first outfit to reconstruct; by default its first."""
    size: Side = 256
    """Most pixels along the longer side of the person."""
    hold_out: Annotated[int, Field(ge=0, le=100)] = 8
    """One camera in this many is scored and not trained on; with 0, or fewer cameras, all do both."""
    start: Literal["auto", "body", "hull"] = "auto"
    """The fitted body or the masks' carved hull. auto takes the hull with six cameras or more, or without a fit."""
    normal_prior: NonNegative = 0.3
    """Weight of the disagreement with the capture's normal maps, where it has them."""
    matched: NonNegative = 10
    """Weight of the distance, in metres, from the depth on which twelve or more views agree."""
    consistency: NonNegative = 0.03
    """Weight of the disagreement between the surfels' normals and those of their depth."""
    distortion: NonNegative = 10
    """Weight of the spread of a ray's surfels, in square metres."""
    mask: NonNegative = 1
    """Weight of the error in coverage."""
    pace: Positive = 1
    """A factor on every learning rate."""
    epsilon: Positive = 1e-15
    """Adam's."""
    densify_every: Count = 100
    """Steps between densifications."""


class SurfelRequest(Request):
    size: VideoSide = 512
    """Side of the turntable, in pixels."""
    video_frames: Annotated[int, Field(ge=1, le=720)] = 48
    """Length of the turntable, at 24 frames a second."""
