"""The settings of `pose_diffusion`. The presets are in `configs/model/pose_diffusion.yaml`."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from mvh_models.config import Count, NonNegative, PosedRequest
from mvh_models.diffusion.settings import BackboneSettings, DiffusionSettings, PictureRequest
from mvh_models.diffusion.sources import model_source
from mvh_models.io.index import Source
from mvh_models.io.pretrained import Location


class NetSettings(BackboneSettings):
    maps: Annotated[tuple[Literal["normal", "depth", "parts", "skeleton"], ...], Field(min_length=1)] = (
        "normal",
        "parts",
    )
    """The pictures of the body that guide it: normal, depth, parts, skeleton."""
    controlnets: tuple[Location, ...] = ()
    """Published ControlNets, one for each map, to use as they are. Without them, one is trained on all the maps."""
    strengths: tuple[NonNegative, ...] = ()
    """The weight of each published ControlNet."""

    @model_validator(mode="after")
    def _one_controlnet_for_each_map(self) -> Self:
        if self.controlnets and not (self.base and len(self.controlnets) == len(self.strengths) == len(self.maps)):
            raise ValueError("controlnets need a base, and one map and one strength each")
        return self

    def downloads(self, unet_weights: bool = True) -> list[Source]:
        return [*super().downloads(unet_weights), *map(model_source, self.controlnets)]

    def borrowed(self) -> list[str]:
        return [*super().borrowed(), *self.controlnets]


class PoseSettings(DiffusionSettings):
    name: str = "pose_diffusion"
    """The family; also given as model=NAME."""
    net: NetSettings = NetSettings()
    views: Count | None = None
    """Train on only this many cameras of each frame, so that a short run finds them in the caches."""


class PoseRequest(PictureRequest, PosedRequest):
    size: Annotated[int, Field(ge=32, le=2048, multiple_of=8)] | None = None
    """The pictures' height; by default the model's own. A model without a base draws at its own size and resizes."""
