"""The base of the families whose generator is StyleGAN2's: style mixing and the path-length penalty."""

from collections.abc import Sequence
from math import sqrt

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from mvh_models.errors import UserError
from mvh_models.family import Losses, Phase
from mvh_models.gan.augment import Pictures
from mvh_models.gan.chance import Chance
from mvh_models.gan.encoder import Encoder
from mvh_models.gan.family import AdversarialFamily, Fakes, Group
from mvh_models.gan.latents import Latents, seeded
from mvh_models.gan.linear import Maps
from mvh_models.gan.networks import Discriminator, Generator
from mvh_models.gan.settings import SampleRequest, StyledSettings
from mvh_models.geometry.precision import require_finite

PATH_DECAY, MATTE_GAIN = 0.01, 4
PIXELS_AT_ONCE, MOST_PIXELS = 2**20, 2**26


def _flattened(layers: Maps) -> Pictures:
    """Colours with a matte are laid on white."""
    if layers.shape[1] == 3:
        return layers
    return 1 + (layers[:, :3] - 1) * (MATTE_GAIN * layers[:, 3:]).sigmoid()


class StyledFamily(AdversarialFamily):
    settings: StyledSettings
    generator: Generator
    path_mean: Tensor
    channels = 3
    """Of the real pictures."""

    def __init__(self, settings: StyledSettings) -> None:
        super().__init__(settings)
        net = settings.net
        self.generator, self.discriminator = Generator(net, 3 + net.matte), Discriminator(net)
        self.encoder = Encoder(net, self.channels, net.latent) if net.encoder else None
        self.register_buffer("path_mean", torch.zeros(()))

    def fakes(self, batch: Group, chance: Chance, latents: Latents | None = None) -> Fakes:
        generator, labels = self.generator, batch.labels.flatten(0, 1)
        if latents is None:
            styles = generator.styles(labels, chance, self.settings.mixing)
        else:
            styles = generator.unmixed(generator.mapping(latents, labels))
        layers = generator(styles, chance)
        return Fakes([_flattened(layers)], layers)

    def copy_errors(self, fakes: Fakes, batch: Group) -> Float[Tensor, "n"]:
        real = batch.real
        errors = (fakes.layers[:, :3] - real[:, :3]).abs().mean(1)
        if self.settings.net.matte:
            mask = real[:, 3] / 2 + 0.5
            outline = binary_cross_entropy_with_logits(MATTE_GAIN * fakes.layers[:, 3], mask, reduction="none")
            errors = 2 * errors * (mask > 0.9) + outline
        return errors.mean((1, 2))

    def generator_penalties(self) -> list[Phase]:
        phase = Phase("path", self.path_loss, "generator", self.settings.path_length_every, self._follow_path_length)
        return [phase] if self.settings.path_length else []

    def path_loss(self, batch: Group, step: int) -> Losses:
        """On half of each group."""
        settings, half = self.settings, self.settings.group // 2
        chance = batch.chance(3, half)
        styles = self.generator.styles(batch.labels[:, :half].flatten(0, 1), chance, settings.mixing)
        pictures = _flattened(self.generator(styles, chance))
        probe = chance.normal(*pictures.shape[1:]) / sqrt(pictures[0, 0].numel())
        (slopes,) = torch.autograd.grad((pictures * probe).sum(), styles, create_graph=True)
        lengths = slopes.square().sum(2).mean(1).sqrt()
        penalty = settings.path_length * settings.path_length_every * (lengths - self.path_mean).square().mean()
        unreached = pictures[:, :, 0, 0].mean() + sum(p.sum() for p in (self.encoder or nn.Identity()).parameters())
        return Losses({"penalty": penalty + 0 * unreached}, {"length": lengths.mean()})

    def _follow_path_length(self, means: dict[str, Tensor], samples: int) -> None:
        self.path_mean.lerp_(means["length"], PATH_DECAY)

    def latents(self, seed: int, count: int) -> Latents:
        return seeded(seed, count, self.settings.net.latent, self.device)

    @staticmethod
    def require_room(count: int, size: int) -> None:
        if count > (most := MOST_PIXELS // size**2):
            raise UserError(f"count={count} is too many at {size} px. Take {most} at a time, with other seeds.")

    def requested_latents(self, request: SampleRequest) -> Latents:
        self.require_room(request.count, self.settings.net.size)
        return self.latents(request.seed, request.count)

    def in_parts(self, w: Latents) -> Sequence[Latents]:
        """As many as are drawn at once."""
        return w.split(max(PIXELS_AT_ONCE // self.settings.net.size**2, 1))

    @torch.no_grad()
    def drawn(self, w: Latents) -> Pictures:
        """In [0, 1], with the stored noise."""
        pictures = torch.cat([_flattened(self.generator(self.generator.unmixed(part))) for part in self.in_parts(w)])
        require_finite("a picture", pictures)
        return (pictures / 2 + 0.5).clamp(0, 1)
