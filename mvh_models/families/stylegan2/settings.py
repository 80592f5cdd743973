"""StyleGAN2's settings. The presets are in `configs/model/stylegan2.yaml`."""

import re
from typing import Annotated

from pydantic import Field

from mvh_models.config import Flat
from mvh_models.gan.settings import PortraitSettings, SampleRequest, StyledSettings


class StyleGANSettings(PortraitSettings, StyledSettings):
    name: str = "stylegan2"
    """The family; also given as model=NAME."""
    imported: str | None = None
    """The name of the pickle that the weights first came from. Importing sets it."""

    def origins(self) -> list[str]:
        return [self.imported] if self.imported else []

    def inherited(self) -> tuple[Flat, Flat]:
        fixed, free = super().inherited()
        return fixed | {"imported": self.imported}, free


class StyleGANRequest(SampleRequest):
    azimuth: Annotated[float, Field(ge=-360, le=360)] = 0
    """Degrees round the person, from the front towards their left."""
    elevation: Annotated[float, Field(ge=-80, le=80)] = 15
    """Degrees above the person's middle. MVHumanNet++'s ring looks down a little."""
    turns: Annotated[float, Field(ge=-100, le=100)] = 0
    """How many times the loop of video_frames goes round the person."""

    def is_result(self, name: str) -> bool:
        return bool(re.fullmatch(r"\d{3}\.png|interpolation\.mp4", name))
