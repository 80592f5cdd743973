"""StyleGAN2's settings. The presets are in `configs/model/stylegan2.yaml`."""

import re
from typing import Annotated

from pydantic import Field

from mvh_models.config import Count, Flat, Natural, NonNegative, Request, Share
from mvh_models.gan.settings import AdversarialSettings, StyleSettings


class StyleGANSettings(AdversarialSettings):
    name: str = "stylegan2"
    """The family; also given as model=NAME."""
    net: StyleSettings = StyleSettings()
    any_pose: bool = False
    """Train on every frame, and not only on those in the A-pose."""
    mirror: bool = True
    """Mirror half of the training pictures, with their cameras."""
    mixing: Share = 0.9
    """Share of training samples that mix the styles of two latents."""
    path_length: NonNegative = 2
    """Weight of the penalty that evens out how far a step in w moves the picture."""
    path_length_every: Count = 4
    """Steps between those penalties."""
    imported: str | None = None
    """The name of the pickle that the weights first came from. Importing sets it."""

    @property
    def crop_size(self) -> int:
        return self.net.size

    def origins(self) -> list[str]:
        return [self.imported] if self.imported else []

    def inherited(self) -> tuple[Flat, Flat]:
        fixed, free = super().inherited()
        return fixed | {"imported": self.imported}, free


class StyleGANRequest(Request):
    count: Annotated[int, Field(ge=1, le=1000)] = 8
    """How many people to make."""
    seed: Annotated[Natural, Field(lt=2**62)] = 0
    """Person N comes from seed + N, on any device."""
    truncation: Annotated[float, Field(ge=0, le=2)] = 0.7
    """Below 1, people are nearer to the average one: cleaner, and less varied."""
    azimuth: Annotated[float, Field(ge=-360, le=360)] = 0
    """Degrees round the person, from the front towards their left."""
    elevation: Annotated[float, Field(ge=-80, le=80)] = 15
    """Degrees above the person's middle. MVHumanNet++'s ring looks down a little."""
    video_frames: Annotated[int, Field(ge=0, le=720)] = 0
    """Also write a loop of this many frames that blends each person into the next."""
    turns: Annotated[float, Field(ge=-100, le=100)] = 0
    """How many times that loop goes round the person."""

    def label(self) -> str:
        return f"seed-{self.seed}"

    def is_result(self, name: str) -> bool:
        return bool(re.fullmatch(r"\d{3}\.png|interpolation\.mp4", name))
