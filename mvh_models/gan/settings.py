"""Settings of StyleGAN2's networks and of adversarial training."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from mvh_models.config import Count, Flat, ModelSettings, NonNegative, Positive, Settings, Share

Width = Annotated[int, Field(ge=4, le=2048)]
LABEL = 25
"""Numbers in a camera label."""


class StyleSettings(Settings):
    size: Annotated[int, Field(ge=8, le=2048)] = 64
    """Height of the pictures, a power of two."""
    shape: Literal["square", "tall"] = "tall"
    """Tall pictures are half as wide as high."""
    latent: Width = 64
    """Numbers in z and in w."""
    mapping: Annotated[int, Field(ge=1, le=16)] = 2
    """Layers of the generator's mapping network."""
    channels: Annotated[int, Field(ge=32, le=2**17)] = 1024
    """A level has this many channels divided by its height."""
    most_channels: Width = 64
    """And no level has more than this."""
    cameras: bool = True
    """Both networks are told the camera."""
    clamp: Positive | None = None
    """The limit on activations, for weights that were trained in fp16."""

    @field_validator("size")
    @classmethod
    def _is_a_power_of_two(cls, size: int) -> int:
        if size & (size - 1):
            raise ValueError("must be a power of two")
        return size

    @property
    def levels(self) -> list[int]:
        """Their heights, from 4 up."""
        return [2**power for power in range(2, self.size.bit_length())]

    def width_at(self, height: int) -> int:
        return height // 2 if self.shape == "tall" else height

    def channels_at(self, height: int) -> int:
        return max(min(self.channels // height, self.most_channels), 1)


class AdversarialSettings(ModelSettings):
    group: Annotated[int, Field(ge=2, le=16)] = 4
    """Pictures in one sample of train.batch_size. The discriminator sees how much they vary."""
    rate: Positive = 2.5e-3
    """Adam's, for both networks."""
    epsilon: Positive = 1e-8
    """Adam's."""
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

    def inherited(self) -> tuple[Flat, Flat]:
        return super().inherited()[0], {"r1": self.r1}
