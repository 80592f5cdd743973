"""An autoencoder, a GAN in its embedding, and a GAN on the raw values as the baseline."""

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import leaky_relu, linear, normalize

Rows = Float[Tensor, "n _values"]
STEEPNESS = 3
"""The largest singular value of each of a critic's layers."""


class Perceptron(nn.Module):
    """With a linear path beside it, so that a generator starts out spread in every direction."""

    def __init__(self, inputs: int, width: int, outputs: int) -> None:
        super().__init__()
        hidden = nn.Linear(inputs, width), nn.PReLU(), nn.Linear(width, width), nn.PReLU()
        self.layers, self.direct = nn.Sequential(*hidden, nn.Linear(width, outputs)), nn.Linear(inputs, outputs, False)

    def forward(self, x: Rows) -> Rows:
        return self.layers(x) + self.direct(x)


class Normalised(nn.Linear):
    """Spectral normalisation whose estimate moves only in `follow`, so that every rank has the same."""

    direction: Tensor

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        self.register_buffer("direction", torch.ones(inputs))
        for _ in range(10):
            self.follow()

    @torch.no_grad()
    def follow(self) -> None:
        self.direction.copy_(normalize(self.weight @ self.direction @ self.weight, dim=0))

    def forward(self, x: Rows) -> Rows:
        return linear(x, self.weight * (STEEPNESS / (self.weight * self.direction).sum(1).norm()), self.bias)


class Critic(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.first, self.second, self.last = Normalised(inputs, width), Normalised(width, width), Normalised(width, 1)

    def forward(self, x: Rows) -> Float[Tensor, "n 1"]:
        return self.last(leaky_relu(self.second(leaky_relu(self.first(x), 0.2)), 0.2)).float()


class Prior(nn.Module):
    def __init__(self, values: int, latent: int, width: int) -> None:
        super().__init__()
        self.autoencoder = nn.Sequential(Perceptron(values, width, latent), Perceptron(latent, width, values))
        self.generators = nn.ModuleList(Perceptron(latent, width, outputs) for outputs in (latent, values))
        self.critics = nn.ModuleList(Critic(inputs, width) for inputs in (latent, values))

    def forward(self, z: Rows, baseline: bool = False) -> Rows:
        return self.generators[1](z) if baseline else self.autoencoder[1](self.generators[0](z))
