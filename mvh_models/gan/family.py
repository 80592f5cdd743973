"""The base of the adversarial families: the logistic game, lazy R1, adaptive augmentation and a warm start."""

import sys
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import torch
from jaxtyping import Float, Int, UInt8
from torch import Tensor, nn
from torch.nn.functional import softplus

from mvh_models.family import Family, Losses, Phase, Stage
from mvh_models.gan.augment import augmented
from mvh_models.gan.chance import Chance
from mvh_models.gan.encoder import Encoder
from mvh_models.gan.latents import Latents
from mvh_models.gan.leftovers import Leftovers
from mvh_models.gan.linear import Maps
from mvh_models.gan.networks import Discriminator, Labels
from mvh_models.gan.settings import AdversarialSettings
from mvh_models.nn.optimizers import Muon, held

STREAMS = 8
"""Of random numbers that one sample's seed gives."""
MUON_PACE = 10
"""Weights are stored with unit variance, and can take far larger steps than biases."""
WARM_UP, ADVERSARIAL = "warm_up", "adversarial"


@dataclass(frozen=True)
class Group:
    pictures: UInt8[Tensor, "*batch group channels h w"]
    labels: Float[Tensor, "*batch group 25"]
    seed: Int[Tensor, "*batch"]

    def chance(self, stream: int, group: int | None = None) -> Chance:
        seeds = (seed * STREAMS + stream for seed in self.seed.tolist())
        return Chance(seeds, group or self.labels.shape[1], self.labels.device)

    @property
    def real(self) -> Maps:
        return self.pictures.flatten(0, 1) / 127.5 - 1


@dataclass(frozen=True)
class Fakes:
    pictures: Sequence[Maps]
    """For each discriminator in play, from -1 to 1."""
    layers: Maps
    """What `copy_errors` reads."""
    penalties: dict[str, Tensor] = field(default_factory=dict)


class AdversarialFamily(Family):
    settings: AdversarialSettings
    generator: nn.Module
    discriminator: Discriminator
    encoder: Encoder | None
    augmentation: Tensor

    def __init__(self, settings: AdversarialSettings) -> None:
        super().__init__(settings)
        self.register_buffer("augmentation", torch.zeros(()))
        self.saturated, self.leftovers = False, Leftovers()

    @abstractmethod
    def fakes(self, batch: Group, chance: Chance, latents: Latents | None = None) -> Fakes:
        """As training draws them. Without `latents`, from random ones with mixed styles."""

    @abstractmethod
    def copy_errors(self, fakes: Fakes, batch: Group) -> Float[Tensor, "n"]: ...

    def reals(self, batch: Group) -> Sequence[Maps]:
        return [batch.real[:, :3]]

    def conditions(self, batch: Group) -> Labels:
        """What the discriminators are told of the cameras."""
        return batch.labels.flatten(0, 1)

    def judges(self, stage: str | None = None) -> Sequence[Discriminator]:
        """Those in play in a stage, which are the first ones of all."""
        return [self.discriminator]

    def generator_penalties(self) -> Sequence[Phase]:
        """At most one: the generator's rate allows for its steps."""
        return ()

    def stages(self, steps: int) -> list[Stage]:
        warm = int(steps * self.settings.warm_up)
        return [stage for stage in (self._warm_up(warm), *self.games(steps - warm)) if stage.steps]

    def games(self, steps: int) -> list[Stage]:
        return [self.game(ADVERSARIAL, steps)]

    def game(self, name: str, steps: int) -> Stage:
        settings = self.settings
        phases = (
            Phase("generator", self.generator_loss, "generator"),
            *self.generator_penalties(),
            Phase("discriminator", self.discriminator_loss, "discriminator", after=self._steer_augmentation),
            *[Phase("r1", self.r1_loss, "discriminator", settings.r1_every)] * (settings.r1 > 0),
        )

        def optimizers() -> dict[str, torch.optim.Optimizer]:
            made: dict[str, torch.optim.Optimizer] = {}
            for side, networks in (("generator", self._makers()), ("discriminator", nn.ModuleList(self.judges(name)))):
                # A penalty takes steps of its own, so each step counts for less.
                share = 1 / sum(1 / phase.every for phase in phases if phase.optimizer == side)
                rate = settings.rate * share * (settings.generator_pace if side == "generator" else 1)
                made[side] = self._optimizer(networks, rate, (settings.momentum**share, 0.99**share))
            return made

        return Stage(name, steps, optimizers, phases, lambda done: min((1 - done) / (settings.cool_down or 1e-9), 1))

    def _optimizer(self, networks: nn.Module, rate: float, betas: tuple[float, float]) -> torch.optim.Optimizer:
        if self.settings.optimizer == "adam":
            return torch.optim.Adam(networks.parameters(), rate, betas, self.settings.epsilon, fused=True)
        muon = Muon(networks.parameters(), rate, 0, self.settings.epsilon, betas[0])
        muon.param_groups[1]["lr"] *= MUON_PACE
        return muon

    def _verdicts(self, batch: Group, chance: Chance, *sets: Sequence[Maps]) -> Float[Tensor, "judges n"]:
        """Each set has pictures for every judge in play, which sees all its pictures in one pass."""
        probability = min(float(self.augmentation), self.settings.augment)
        labels = self.conditions(batch).repeat(len(sets), 1)
        changed = [[augmented(x, chance, probability) for x in pictures] for pictures in sets]
        shown = zip(self.judges(), *changed, strict=False)
        return torch.stack([judge(torch.cat(parts), labels, self.settings.group) for judge, *parts in shown])

    def _drawn(self, batch: Group, chance: Chance) -> Fakes:
        return self._copies(batch, chance, self.settings.group // 2) if self.encoder else self.fakes(batch, chance)

    def generator_loss(self, batch: Group, step: int) -> Losses:
        chance = batch.chance(0)
        fakes = self._drawn(batch, chance)
        if not self.settings.fresh_fakes:
            self.leftovers.keep(batch, fakes.pictures)
        with held(*self.judges()):
            verdicts = self._verdicts(batch, chance, fakes.pictures)
        return Losses({"fake": softplus(-verdicts).mean(1).sum(), **fakes.penalties})

    def discriminator_loss(self, batch: Group, step: int) -> Losses:
        chance = batch.chance(1)
        source = chance if self.settings.fresh_fakes else batch.chance(0)
        fakes = self.leftovers.take(batch, lambda: self._drawn(batch, source).pictures)
        fake, real = self._verdicts(batch, chance, fakes, self.reals(batch)).chunk(2, 1)
        logged = {"real_sign": real[0].sign().mean(), "augmentation": self.augmentation.clone()}
        return Losses({"fake": softplus(fake).mean(1).sum(), "real": softplus(-real).mean(1).sum()}, logged)

    def r1_loss(self, batch: Group, step: int) -> Losses:
        reals = [pictures.requires_grad_() for pictures in self.reals(batch)]
        verdicts = self._verdicts(batch, batch.chance(2), reals)
        slopes = torch.autograd.grad(verdicts.sum(), reals, create_graph=True)
        steepness = sum(slope.square().sum((1, 2, 3)).mean() for slope in slopes)
        return Losses({"penalty": self.settings.r1 / 2 * self.settings.r1_every * steepness + 0 * verdicts.mean()})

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

    def _warm_up(self, steps: int) -> Stage:
        def optimizers() -> dict[str, torch.optim.Optimizer]:
            return {"generator": self._optimizer(self._makers(), self.settings.warm_rate, (0.9, 0.99))}

        phases = (Phase("copy", self.copy_loss, "generator"),)
        return Stage(WARM_UP, steps, optimizers, phases, lambda done: min(done / 0.03, (1 - done) / 0.7, 1))

    def _makers(self) -> nn.Module:
        return nn.ModuleList(filter(None, [self.generator, self.encoder]))

    def _copies(self, batch: Group, chance: Chance, count: int) -> Fakes:
        """The first `count` of each group copy its real pictures, and the others come from random latents."""
        assert self.encoder is not None
        latents, nats = self.encoder(batch.real, chance)
        copying = (torch.arange(len(latents), device=latents.device) % self.settings.group < count).float()
        fakes = self.fakes(batch, chance, torch.lerp(chance.normal(latents.shape[1]), latents, copying[:, None]))
        errors = {"copy": self.copy_errors(fakes, batch), "prior": self.settings.prior * nats}
        terms = {key: self.settings.copying * (value * copying).sum() / copying.sum() for key, value in errors.items()}
        return replace(fakes, penalties=fakes.penalties | terms)

    def copy_loss(self, batch: Group, step: int) -> Losses:
        return Losses(self._copies(batch, batch.chance(4), self.settings.group).penalties)
