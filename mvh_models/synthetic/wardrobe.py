"""Garments: where each covers the template, and how far it stands off the skin."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from mvh_models.synthetic.fabrics import Fabric
from mvh_models.synthetic.template import ANKLE, CHIN, HIPS, KNEE, SHOULDER, WRIST

Cut = Callable[[Tensor, Tensor, Tensor], list[Tensor]]
"""From a point's |x|, y and z, its distance inside each edge of a garment."""


@dataclass(frozen=True)
class Garment:
    cut: Cut
    fabric: Fabric
    thickness: float
    folds: float = 0
    """Depth of its folds, in metres."""
    drapes: bool = True
    """Whether it hides the anatomy beneath."""

    def inside(self, points: Float[Tensor, "n 3"]) -> Float[Tensor, "n"]:
        """Distance inside the nearest edge; negative off the garment."""
        x, y, z = points.unbind(-1)
        return torch.stack(self.cut(x.abs(), y, z)).amin(0)


def _loose(rng: np.random.Generator, cut: Cut, fabric: Fabric, extra: float = 0) -> Garment:
    ease = 0.003 + extra + 0.026 * rng.beta(1.3, 2)
    return Garment(cut, fabric, ease, folds=ease * rng.uniform(0.1, 0.25))


def top(rng: np.random.Generator, jacket: bool = False) -> Garment:
    """A vest, T-shirt or jumper; or an open jacket to go over one."""
    sleeve = WRIST if jacket else rng.choice([SHOULDER - 0.02, rng.uniform(0.26, 0.5), WRIST], p=[0.2, 0.45, 0.35])
    hem, neckline = rng.uniform(HIPS, HIPS + 0.16), rng.uniform(0.085, 0.125)
    opening = rng.uniform(0.02, 0.07) if jacket else -1

    def cut(x: Tensor, y: Tensor, z: Tensor) -> list[Tensor]:
        collar = (x.square() * 1.5 + (y - 0.235).square() + (z - 0.05).square()).sqrt() - neckline
        sleeves = torch.maximum(sleeve - x, -0.03 - y)
        return [y - hem, sleeves, collar, CHIN - y, torch.maximum(x - opening, 0.03 - z)]

    return _loose(rng, cut, Fabric.sample(rng), 0.012 * jacket)


def bottom(rng: np.random.Generator, end: float, fabric: Fabric) -> Garment:
    """Shorts or trousers down to the height `end`. The waist is above every top's hem."""
    return _loose(rng, lambda x, y, z: [y - end, HIPS + 0.18 - y], fabric)


def trouser_end(rng: np.random.Generator) -> float:
    return rng.uniform(ANKLE, ANKLE + 0.1) if rng.random() < 0.6 else rng.uniform(KNEE - 0.1, KNEE + 0.2)


def shoes(rng: np.random.Generator) -> Garment:
    height = ANKLE + (rng.uniform(0.05, 0.25) if rng.random() < 0.2 else rng.uniform(-0.005, 0.03))
    return Garment(lambda x, y, z: [height - y], Fabric.sample(rng, plain=True), rng.uniform(0.002, 0.009))


def scalp(rng: np.random.Generator, fabric: Fabric, thickness: float) -> Garment:
    """Hair or a cap: the head above a line that falls from the forehead to the nape."""
    forehead, fall = rng.uniform(0.375, 0.395), rng.uniform(0.55, 0.85)

    def cut(x: Tensor, y: Tensor, z: Tensor) -> list[Tensor]:
        return [y - forehead + fall * (0.12 - z).clamp_min(0), y - CHIN]

    return Garment(cut, fabric, thickness, folds=thickness * 0.12, drapes=False)
