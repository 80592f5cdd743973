"""Settings of StyleGAN2's networks and of adversarial training."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from mvh_models.config import (
    Count,
    Flat,
    Folder,
    ModelSettings,
    Natural,
    NonNegative,
    Positive,
    Request,
    Seed,
    Settings,
    Share,
)

Width = Annotated[int, Field(ge=4, le=2048)]
BodyName = Literal["open", "smpl", "smplx"]
RECIPE = {"optimizer", "rate", "generator_pace", "momentum", "r1", "copying", "prior", "path_length", "smoothness"}
MAPPING_PACE = 0.01
LABEL = 25
"""Numbers in a camera label."""


def _a_power_of_two(size: int) -> int:
    if size & (size - 1):
        raise ValueError("must be a power of two")
    return size


Height = Annotated[int, Field(ge=8, le=2048), AfterValidator(_a_power_of_two)]


class PictureSettings(Settings):
    size: Height = 64
    """Height of the pictures, a power of two."""
    shape: Literal["square", "tall"] = "tall"
    """Tall pictures are half as wide as high."""

    def width_at(self, height: int) -> int:
        return height // 2 if self.shape == "tall" else height

    @property
    def width_and_height(self) -> tuple[int, int]:
        return self.width_at(self.size), self.size


class StyleSettings(PictureSettings):
    latent: Width = 64
    """Numbers in z and in w."""
    mapping: Annotated[int, Field(ge=1, le=16)] = 2
    """Layers of the generator's mapping network."""
    mapping_pace: Positive = MAPPING_PACE
    """The factor on their learning rate."""
    places: Natural = 0
    """Levels up to this height add a learnt map to their features, which tells them where they are."""
    channels: Annotated[int, Field(ge=32, le=2**17)] = 1024
    """A level has this many channels divided by its height."""
    most_channels: Width = 64
    """And no level has more than this."""
    cameras: bool = True
    """Both networks are told the camera."""
    encoder: bool = False
    """Train an encoder too, so that half of the generator's pictures are copies. A short run learns far sooner."""
    matte: bool = False
    """The generator draws colours and a mask, which it lays on white."""
    clamp: Positive | None = None
    """The limit on activations, for weights that were trained in fp16."""

    @property
    def levels(self) -> list[int]:
        """Their heights, from 4 up."""
        return [2**power for power in range(2, self.size.bit_length())]

    def channels_at(self, height: int) -> int:
        return max(min(self.channels // height, self.most_channels), 1)


class AdversarialSettings(ModelSettings):
    net: StyleSettings = StyleSettings()
    group: Annotated[int, Field(ge=2, le=16)] = 4
    """Pictures in one sample of train.batch_size. The discriminator sees how much they vary."""
    optimizer: Literal["adam", "muon"] = "adam"
    """muon orthogonalises the updates of weight matrices."""
    rate: Positive = 2.5e-3
    """The learning rate of both networks."""
    generator_pace: Positive = 1
    """A factor on it for the generator."""
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0
    """Of their updates."""
    epsilon: Positive = 1e-8
    """Adam's."""
    mixing: Share = 0.9
    """Share of training samples that mix the styles of two latents. With net.encoder none do."""
    fresh_fakes: bool = True
    """The discriminator's step draws fakes of its own; false takes those of the generator's step, which is faster."""
    r1: NonNegative = 0.1
    """Gamma of the penalty on the discriminator's gradient at real pictures."""
    r1_every: Count = 16
    """Steps between R1 penalties."""
    augment: Annotated[float, Field(ge=0, le=0.8)] = 0.8
    """The most that the probability of each augmentation may rise to; beyond 0.8 they leak into the samples."""
    augment_target: Share = 0.6
    """The mean sign of the discriminator's verdict on real pictures that augmentation steers to."""
    augment_pictures: Count = 100_000
    """Pictures over which the probability can move from 0 to 1."""

    cool_down: Share = 0
    """Share of an adversarial stage, at its end, over which the rate falls to zero."""
    warm_up: Share = 0
    """With net.encoder: share of the steps in which the generator only copies pictures."""
    warm_rate: Positive = 0.005
    """The rate in those steps."""
    copying: Positive = 10
    """With net.encoder: weight of the error in copying."""
    prior: NonNegative = 0.0003
    """And, relative to that, of each nat by which the encoder's latents differ from random ones."""

    @model_validator(mode="after")
    def _can_copy(self) -> Self:
        if self.warm_up and not self.net.encoder:
            raise ValueError("warm_up needs net.encoder=true")
        return self

    def inherited(self) -> tuple[Flat, Flat]:
        """The recipe that suits weights depends on their network, and not on the preset."""
        kept = {key: value for key, value in self if key in RECIPE}
        return super().inherited()[0], kept


class PortraitSettings(AdversarialSettings):
    any_pose: bool = False
    """Train on every frame, and not only on those in the A-pose."""
    mirror: bool = True
    """Mirror half of the training pictures, with their cameras."""

    @property
    def crop_size(self) -> int:
        return self.net.size


class StyledSettings(AdversarialSettings):
    path_length: NonNegative = 2
    """Weight of the penalty that evens out how far a step in w moves the picture."""
    path_length_every: Count = 4
    """Steps between those penalties."""


class TexturedSettings(ModelSettings):
    textures: Folder | None = None
    """A folder of square textures in the layout of net.layout, such as SURREAL's; by default the outfits' own."""

    def data_terms(self) -> str | None:
        return self.textures and "These weights were trained on a folder of textures, and are bound by its terms."

    def stored(self) -> Self:
        return self.model_copy(update={"textures": None})


class SampleRequest(Request):
    count: Annotated[int, Field(ge=1, le=1000)] = 8
    """How many people to make."""
    seed: Seed = 0
    """Person N comes from seed + N, on any device."""
    truncation: Annotated[float, Field(ge=0, le=2)] = 0.7
    """Below 1, people are nearer to the average one: cleaner, and less varied."""
    video_frames: Annotated[int, Field(ge=0, le=720)] = 0
    """Also write a loop of this many frames that blends each person into the next."""

    def label(self) -> str:
        return f"seed-{self.seed}"
