"""The settings of `animatable_gaussians`. The presets are in `configs/model/animatable_gaussians.yaml`."""

from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from mvh_models.config import (
    Axis,
    Count,
    ModelSettings,
    Natural,
    NonNegative,
    Positive,
    Present,
    Request,
    Settings,
    VideoSide,
    folder_name,
)
from mvh_models.gan.settings import Height, StyleSettings, Width


class AvatarNetSettings(Settings):
    count: Annotated[int, Field(ge=200, le=4_000_000)] = 24_000
    """Most Gaussians. The template's maps are made coarser until their covered pixels are no more."""
    lattice: Annotated[int, Field(ge=32, le=2048)] = 1024
    """Most pixels along a side of the template's front and back maps."""
    size: Annotated[Height, Field(ge=16)] = 64
    """Side of the maps that the StyleUNets predict, a power of two. Their input has half of it."""
    latent: Width = 16
    """Numbers in their style."""
    channels: Annotated[int, Field(ge=32, le=2**17)] = 256
    """A level has this many channels divided by its side."""
    most_channels: Width = 16
    """And no level has more than this."""
    direct: bool = True
    """Each Gaussian also has learnt values that no pose changes. A short run learns far sooner."""
    light: bool = True
    """Learn the studio's light, and shade each Gaussian by the direction in which it faces."""
    components: Annotated[int, Field(ge=1, le=200)] = 20
    """Principal components of the training poses, on to which new poses are projected."""

    @property
    def style(self) -> StyleSettings:
        return StyleSettings(
            size=self.size, shape="square", latent=self.latent, channels=self.channels, most_channels=self.most_channels
        )


class AvatarSettings(ModelSettings):
    per_subject: ClassVar[bool] = True
    name: str = "animatable_gaussians"
    """The family; also given as model=NAME."""
    net: AvatarNetSettings = AvatarNetSettings()
    template: Literal["body", "clothes"] = "clothes"
    """The fitted body alone, or with the clothes that the training masks show around it."""
    size: Annotated[int, Field(ge=32, le=4096)] = 384
    """Most pixels along the longer side of the person."""
    cameras: Annotated[int, Field(ge=1, le=1000)] = 16
    """Most cameras to use, spread over the rig."""
    hold_out: Annotated[int, Field(ge=0, le=100)] = 4
    """One of those in this many is scored and not trained on; with 0, or fewer cameras, all do both."""
    new_poses: Annotated[float, Field(ge=0, le=0.9)] = 0.2
    """Share of the frames, at the end, that is scored and not trained on."""
    fit_noise: Annotated[float, Field(ge=0, le=30)] = 0
    """Degrees of error added about each axis of each body joint in the training frames, to study poor fits."""
    opacity: Annotated[float, Field(gt=0, lt=1)] = 0.7
    """That of the Gaussians at the start."""
    border: Annotated[Natural, Field(le=32)] = 0
    """Pixels on each side of a mask's outline that are not judged."""
    perceptual: NonNegative = 0
    """Weight of LPIPS, which downloads VGG-16 (530 MB) once."""
    offset: NonNegative = 0.005
    """Weight of the Gaussians' distance from the template, in metres."""
    rate: Positive = 5e-3
    """The StyleUNets' learning rate."""
    pace: Positive = 1
    """A factor on the learning rates of net.direct and net.light."""
    epsilon: Positive = 1e-12
    """Adam's."""

    @model_validator(mode="after")
    def _leaves_a_camera(self) -> Self:
        if self.hold_out == 1:
            raise ValueError("hold_out=1 leaves no camera to train on; 0 holds none out")
        return self


class AvatarRequest(Request):
    motion: Present | None = None
    """A BVH file, or SMPL, SMPL-X or AMASS parameters (.npz, .npy, .json, .pkl); without it, `action`."""
    action: str = "kick"
    """One of the procedural people's actions."""
    up: Axis | None = None
    """The up axis of SMPL parameters, where the kind of file does not settle it and the person is not upright."""
    start: Annotated[NonNegative, Field(le=1e6)] = 0
    """Seconds of the motion to skip."""
    seconds: Annotated[Positive, Field(le=600)] = 20
    """Most seconds to show."""
    fps: Annotated[Count, Field(le=120)] = 24
    """Frames a second."""
    size: VideoSide = 512
    """Side of the video, in pixels."""
    azimuth: Annotated[float, Field(ge=-360, le=360)] = 20
    """Degrees from the person's front, towards their left, at which the camera starts."""
    orbit: Annotated[float, Field(ge=-3600, le=3600)] = 0
    """Degrees that it goes round during the video."""
    deviations: NonNegative = 2
    """How far each principal component of a pose may go from the training poses' mean; 0 gives a fixed look."""

    def label(self) -> str:
        return folder_name(Path(self.motion).stem if self.motion else self.action)
