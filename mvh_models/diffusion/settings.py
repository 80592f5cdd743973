"""Settings that the diffusion families share."""

import re
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from mvh_models.config import (
    Flat,
    ModelSettings,
    NonNegative,
    Positive,
    Request,
    Seed,
    Settings,
    Share,
    Side,
)
from mvh_models.diffusion import sources
from mvh_models.io.index import Source
from mvh_models.io.pretrained import Location

GROUPS = 8
"""Of the group norms in a model trained from scratch."""
WORDS = (
    "a an the this and with in of is has who wears wearing dressed he she his her photo picture full body standing "
    "person someone man woman guy lady male female young older old elderly black white grey gray red orange yellow "
    "green blue dark light navy sky purple violet pink brown beige tan cream blond blonde ginger t shirt tshirt tee "
    "top vest tank blouse dress jumper sweater pullover jacket blazer coat trousers pants jeans shorts skirt trainers "
    "sneakers leather shoes boots cap woolly brimmed hat beanie glasses sunglasses beard bald hair short long sleeved "
    "sleeveless closely cropped curly chin length ponytail bun striped pinstriped checked plaid dotted printed denim "
    "knitted over on"
)


Widths = Annotated[
    tuple[Annotated[int, Field(ge=8, le=2048, multiple_of=GROUPS)], ...], Field(min_length=2, max_length=5)
]
Steps = Annotated[int, Field(ge=1, le=999)]
Text = Annotated[str, Field(max_length=10_000)]


class BackboneSettings(Settings):
    base: Location | None = None
    """Stable Diffusion 1.5 or 2.1 in diffusers' layout: a Hugging Face id or a folder. Without it, all is trained."""
    revision: str | None = None
    """The base's commit on Hugging Face."""
    tune: Literal["frozen", "lora", "full"] = "frozen"
    """What training does to the base's UNet."""
    lora_rank: Annotated[int, Field(ge=1, le=512)] = 16
    """Under tune=lora."""
    height: Side = 128
    """Of the pictures, in pixels."""
    width: Side = 96
    """Of the pictures, in pixels."""
    autoencoder: Widths = (16, 32, 64)
    """Without a base: the autoencoder's widths, from full size down."""
    unet: Widths = (32, 64, 96)
    """Without a base: the UNet's widths. All levels but the first have attention."""
    text_width: Annotated[int, Field(ge=8, le=2048, multiple_of=8)] = 64
    """Without a base: the width of the text encoder."""
    words: Annotated[str, Field(pattern="^[a-z ]*$", max_length=100_000)] = WORDS
    """Without a base: the words that are one token each. Others are spelt out."""

    @model_validator(mode="after")
    def _sizes_suit_the_autoencoder(self) -> Self:
        if self.height % self.stride or self.width % self.stride:
            raise ValueError(f"height and width must be multiples of {self.stride}")
        return self

    @property
    def stride(self) -> int:
        """Pixels per latent."""
        return 8 if self.base else 2 ** (len(self.autoencoder) - 1)

    def downloads(self, unet_weights: bool = True) -> list[Source]:
        if self.base is None:
            return []
        where = self.base, self.revision
        return [
            sources.parts_source(*where, "vae", "text_encoder", "tokenizer", "scheduler"),
            sources.parts_source(*where, "unet", weights=unet_weights),
            sources.index_source(*where),
            *([sources.parts_source(*where, *sources.SAFETY)] if sources.has_safety_checker(*where) else []),
        ]

    def borrowed(self) -> list[str]:
        return [self.base] if self.base else []


class DiffusionSettings(ModelSettings):
    net: BackboneSettings
    autoencoder_share: Share = 0.25
    """Without a base: the share of the steps that train the autoencoder first."""
    optimizer: Literal["adamw", "muon"] = "muon"
    """Without a base: Muon learns more in a short run. With one it is AdamW."""
    rate: Positive = 3e-3
    """Peak learning rate without a base."""
    base_rate: Positive = 2e-5
    """Peak learning rate with a base."""
    epsilon: Positive = 1e-8
    """AdamW's."""
    weight_decay: NonNegative = 0.01
    """Decoupled weight decay."""
    prompt_dropout: Share = 0.1
    """Share of samples trained without their prompt, which guidance needs."""
    paraphrases: Share = 0.75
    """Share of samples given a shorter or looser prompt than their caption, where the data has attributes."""
    checkpointing: bool = False
    """Recompute activations in the backward pass: less memory, more time."""
    cache_gb: NonNegative = 3
    """Memory per process for each of the caches of pictures, latents and encoded prompts."""
    sampling_steps: Steps | None = None
    """Denoising steps, for scoring and by default for inference: 25 with a base and 16 without, unless set."""
    guidance: NonNegative | None = None
    """Classifier-free guidance, likewise: 7.5 with a base and 2.5 without."""

    @property
    def crop_size(self) -> int:
        return max(self.net.height, self.net.width)

    @property
    def sampling(self) -> tuple[int, float]:
        steps, guidance = (25, 7.5) if self.net.base else (16, 2.5)
        return self.sampling_steps or steps, guidance if self.guidance is None else self.guidance

    def downloads(self) -> list[Source]:
        return self.net.downloads()

    def borrowed(self) -> list[str]:
        return self.net.borrowed()

    def pinned(self) -> Self:
        return self._at_commit(self.net.base, lambda: sources.index_source(str(self.net.base), None).commit())

    def inherited(self) -> tuple[Flat, Flat]:
        """A base may have moved, and a frozen one may be opened to training."""
        fixed, free = super().inherited()[0], {"sampling_steps": self.sampling_steps, "guidance": self.guidance}
        names = ["base", "revision", *["tune"] * (self.net.tune == "frozen")] if self.net.base else []
        return fixed, free | {f"net.{name}": fixed.pop(f"net.{name}") for name in names}


class PictureRequest(Request):
    prompt: Text = ""
    """What to show."""
    negative_prompt: Text = ""
    """What to steer away from."""
    count: Annotated[int, Field(ge=1, le=1000)] = 1
    """How many to make."""
    seed: Seed = 0
    """Result N starts from seed + N, on any device."""
    steps: Steps | None = None
    """Denoising steps; by default the model's own."""
    guidance: NonNegative | None = None
    """How closely to follow the prompt; by default the model's own."""
    azimuth: float = 0
    """Degrees round the person, from the front towards their left."""
    elevation: Annotated[float, Field(ge=-80, le=80)] = 0
    """Degrees above the person's middle."""

    def is_result(self, name: str) -> bool:
        return bool(re.fullmatch(r"\d{3}(_condition\w*|_view\d)?\.png", name))

    def label(self) -> str:
        return "-".join("".join(c if c.isalnum() else " " for c in self.prompt).lower().split())[:60] or "result"
