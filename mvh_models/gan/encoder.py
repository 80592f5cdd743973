"""A small variational encoder, with which a generator can learn by copying pictures."""

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d

from mvh_models.gan.chance import Chance
from mvh_models.gan.latents import Latents
from mvh_models.gan.layers import Dense
from mvh_models.gan.linear import Maps
from mvh_models.gan.settings import StyleSettings

ROWS, WIDTH = 24, 64


class Encoder(nn.Module):
    """The pictures are aligned, so dense layers on a thumbnail learn sooner than convolutions."""

    def __init__(self, net: StyleSettings, inputs: int, latent: int) -> None:
        super().__init__()
        self.size = ROWS, net.width_at(ROWS)
        self.first, self.hidden = Dense(inputs * ROWS * net.width_at(ROWS), WIDTH), Dense(WIDTH, WIDTH, True)
        self.out = Dense(WIDTH, 2 * latent)

    def forward(self, pictures: Maps, chance: Chance) -> tuple[Latents, Float[Tensor, "n"]]:
        """Latents, and the nats by which each one's distribution differs from that of random ones."""
        small = adaptive_avg_pool2d(pictures, self.size)
        if small.shape[1] == 4:  # With a mask, the ground is made zero.
            covered = small[:, 3:] / 2 + 0.5
            small = torch.cat([3 * (small[:, :3] - 1 + covered), covered], 1)
        x = self.first(small.flatten(1))
        means, logs = self.out(x + self.hidden(x)).chunk(2, 1)
        logs = logs / 4 - 1
        latents = means + logs.exp() * chance.normal(means.shape[1])
        return latents, ((means.square() + (2 * logs).exp() - 1) / 2 - logs).sum(1)
