"""The base of the adversarial families: the logistic game, lazy R1 and adaptive augmentation."""

import sys
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from jaxtyping import Float, Int, UInt8
from torch import Tensor, nn
from torch.nn.functional import softplus

from mvh_models.family import Family, Losses, Phase, Stage
from mvh_models.gan.augment import Pictures, augmented
from mvh_models.gan.chance import Chance
from mvh_models.gan.networks import Discriminator, Labels
from mvh_models.gan.settings import AdversarialSettings

STREAMS = 8
"""Of random numbers that one sample's seed gives."""


@dataclass(frozen=True)
class Group:
    pictures: UInt8[Tensor, "*batch group 3 h w"]
    labels: Float[Tensor, "*batch group 25"]
    seed: Int[Tensor, "*batch"]

    def chance(self, stream: int, group: int | None = None) -> Chance:
        seeds = (seed * STREAMS + stream for seed in self.seed.tolist())
        return Chance(seeds, group or self.labels.shape[1], self.labels.device)

    @property
    def real(self) -> Pictures:
        return self.pictures.flatten(0, 1) / 127.5 - 1


@contextmanager
def _held(module: nn.Module) -> Iterator[None]:
    """What is computed here sends no gradient to the module's weights."""
    module.requires_grad_(False)
    try:
        yield
    finally:
        module.requires_grad_(True)


class AdversarialFamily(Family):
    settings: AdversarialSettings
    generator: nn.Module
    discriminator: Discriminator
    augmentation: Tensor

    def __init__(self, settings: AdversarialSettings) -> None:
        super().__init__(settings)
        self.register_buffer("augmentation", torch.zeros(()))
        self.saturated = False

    @abstractmethod
    def fakes(self, labels: Labels, chance: Chance) -> Pictures:
        """As training draws them, from -1 to 1."""

    def generator_penalties(self) -> Sequence[Phase]:
        """At most one: the generator's rate allows for its steps."""
        return ()

    def stages(self, steps: int) -> list[Stage]:
        phases = (
            Phase("generator", self.generator_loss, "generator"),
            *self.generator_penalties(),
            Phase("discriminator", self.discriminator_loss, "discriminator", after=self._steer_augmentation),
            *[Phase("r1", self.r1_loss, "discriminator", self.settings.r1_every)] * (self.settings.r1 > 0),
        )

        def optimizer(name: str) -> torch.optim.Optimizer:
            """A penalty takes steps of its own, so each step counts for less."""
            share, settings = 1 / sum(1 / phase.every for phase in phases if phase.optimizer == name), self.settings
            parameters = self.get_submodule(name).parameters()
            return torch.optim.Adam(parameters, settings.rate * share, (0.0, 0.99**share), settings.epsilon, fused=True)

        names = "generator", "discriminator"
        return [Stage("adversarial", steps, lambda: {name: optimizer(name) for name in names}, phases, lambda _: 1)]

    def _verdicts(self, pictures: Pictures, batch: Group, chance: Chance) -> Float[Tensor, "n"]:
        seen = augmented(pictures, chance, min(float(self.augmentation), self.settings.augment))
        return self.discriminator(seen, batch.labels.flatten(0, 1), self.settings.group)

    def generator_loss(self, batch: Group, step: int) -> Losses:
        chance = batch.chance(0)
        fakes = self.fakes(batch.labels.flatten(0, 1), chance)
        with _held(self.discriminator):
            return Losses({"fake": softplus(-self._verdicts(fakes, batch, chance)).mean()})

    def discriminator_loss(self, batch: Group, step: int) -> Losses:
        chance = batch.chance(1)
        with torch.no_grad():
            fakes = self.fakes(batch.labels.flatten(0, 1), chance)
        fake, real = (self._verdicts(pictures, batch, chance) for pictures in (fakes, batch.real))
        logged = {"real_sign": real.sign().mean(), "augmentation": self.augmentation.clone()}
        return Losses({"fake": softplus(fake).mean(), "real": softplus(-real).mean()}, logged)

    def r1_loss(self, batch: Group, step: int) -> Losses:
        real = batch.real.requires_grad_()
        verdicts = self._verdicts(real, batch, batch.chance(2))
        (slopes,) = torch.autograd.grad(verdicts.sum(), real, create_graph=True)
        weight = self.settings.r1 / 2 * self.settings.r1_every
        return Losses({"penalty": weight * slopes.square().sum((1, 2, 3)).mean() + 0 * verdicts.mean()})

    def _steer_augmentation(self, means: dict[str, Tensor], samples: int) -> None:
        settings = self.settings
        pace = samples * settings.group / settings.augment_pictures
        self.augmentation.add_(pace * (means["real_sign"] - settings.augment_target).sign()).clamp_(0, settings.augment)
        if settings.augment and not self.saturated and self.augmentation >= settings.augment:
            self.saturated = True
            print(
                f"Augmentation has reached model.augment={settings.augment:g}: the discriminator is learning the "
                "pictures by heart. More outfits, or a larger model.r1, would help.",
                file=sys.stderr,
            )
