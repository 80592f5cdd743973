"""MVDream's settings. The presets are in `configs/model/mvdream.yaml`."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from mvh_models.config import Folder, Share, Side
from mvh_models.diffusion.settings import BackboneSettings, DiffusionSettings, PictureRequest
from mvh_models.io.index import Source
from mvh_models.io.pretrained import Location, file_source


class NetSettings(BackboneSettings):
    height: Side = 64
    """Of the pictures, in pixels."""
    width: Side = 64
    """Of the pictures, in pixels."""
    weights: Location | None = None
    """Published MVDream weights in place of the base's UNet: a file, or OWNER/NAME/FILE on Hugging Face."""
    reference: bool = True
    """Also take a picture of the person, as a fifth view."""

    @model_validator(mode="after")
    def _weights_have_a_base(self) -> Self:
        if self.weights and not self.base:
            raise ValueError("weights need the base that they were trained from")
        return self

    def downloads(self, unet_weights: bool = True) -> list[Source]:
        return [*super().downloads(not self.weights), *([file_source(self.weights)] if self.weights else [])]

    def borrowed(self) -> list[str]:
        return [*super().borrowed(), *filter(None, [self.weights])]


class MVDreamSettings(DiffusionSettings):
    name: str = "mvdream"
    """The family; also given as model=NAME."""
    net: NetSettings = NetSettings()
    reference_dropout: Share = 0.25
    """Share of samples trained without their reference picture, so that a prompt alone works too."""


class MVDreamRequest(PictureRequest):
    image: Folder | None = None
    """A picture of the whole person, cut out: with transparency, or on white."""
    azimuth: float = 0
    """The first view's degrees from the reference picture's camera, or else the front, towards the person's left."""
    elevation: Annotated[float, Field(ge=-80, le=80)] = 15
    """Degrees above the person's middle. The published model, and MVHumanNet++'s ring, look down a little."""
