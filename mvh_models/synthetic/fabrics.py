"""Solid textures: colour as a function of a point on the template."""

import colorsys
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

PATTERNS = {"plain": 0.45, "stripes": 0.15, "checks": 0.12, "print": 0.16, "mottled": 0.12}


@dataclass(frozen=True)
class Noise:
    """A smooth random field of unit variance: a sum of plane waves."""

    frequencies: Float[Tensor, "3 waves"]
    phases: Float[Tensor, "waves"]

    @classmethod
    def sample(cls, rng: np.random.Generator, wavelength: float, waves: int = 8) -> "Noise":
        frequencies = rng.normal(0, 2 * np.pi / wavelength / np.sqrt(3), (3, waves))
        return cls(torch.tensor(frequencies).float(), torch.tensor(rng.uniform(0, 2 * np.pi, waves)).float())

    def __call__(self, points: Float[Tensor, "n 3"]) -> Float[Tensor, "n"]:
        waves = (self.frequencies.T @ points.T + self.phases[:, None]).sin()
        return waves.sum(0) * (2 / len(self.phases)) ** 0.5


def cloth_colour(rng: np.random.Generator) -> Float[Tensor, "3"]:
    """Like a wardrobe: a third black, white or grey, and more muted colours than bright ones."""
    saturation = rng.uniform(0, 0.1) if rng.random() < 0.33 else rng.beta(2.5, 2)
    return torch.tensor(colorsys.hsv_to_rgb(rng.random(), saturation, 0.08 + 0.87 * rng.beta(1.1, 1.2))).float()


@dataclass(frozen=True)
class Fabric:
    pattern: str
    ground: Float[Tensor, "3"]
    figure: Float[Tensor, "3"]
    period: float
    duty: float
    motif: Noise
    grain: Noise
    grain_depth: float

    @classmethod
    def sample(cls, rng: np.random.Generator, plain: bool = False, ground: Tensor | None = None) -> "Fabric":
        pattern = "plain" if plain else str(rng.choice(list(PATTERNS), p=list(PATTERNS.values())))
        ground = cloth_colour(rng) if ground is None else ground
        period = float(np.exp(rng.uniform(np.log(0.045), np.log(0.2))))
        motif, grain = Noise.sample(rng, period * 1.5), Noise.sample(rng, rng.uniform(0.04, 0.12))
        return cls(pattern, ground, cloth_colour(rng), period, rng.uniform(0, 0.7), motif, grain, rng.uniform(0, 0.04))

    def __call__(self, points: Float[Tensor, "n 3"]) -> Float[Tensor, "n 3"]:
        colour = torch.lerp(self.ground, self.figure, self._figure(points)[:, None])
        return colour * (1 + self.grain_depth * self.grain(points))[:, None]

    def _figure(self, points: Float[Tensor, "n 3"]) -> Float[Tensor, "n"]:
        x, y, z = points.unbind(-1)
        match self.pattern:
            case "stripes":
                return self._bands(torch.where((x.abs() > 0.21) & (y > -0.05), x, y))
            case "checks":
                return (self._bands(y) + self._bands(x + 0.5 * z * x.sign())) / 2
            case "print":
                return ((self.motif(points) - self.duty) * 3).clamp(0, 1)
            case "mottled":
                return (0.2 + 0.12 * self.motif(points)).clamp(0, 1)
        return torch.zeros_like(x)

    def _bands(self, coordinate: Float[Tensor, "n"]) -> Float[Tensor, "n"]:
        wave = (coordinate * (2 * np.pi / self.period)).sin()
        return (0.5 + (wave - self.duty) * self.period / 0.05).clamp(0, 1)  # Edges about 8 mm wide do not alias.
