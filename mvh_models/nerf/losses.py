"""How far traced rays are from the truth."""

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from mvh_models.nerf.dataset import TrainingSample
from mvh_models.nerf.volume import Traced

SOFTNESS = 0.002
"""The share of the cube to which depth maps are trusted."""


def ray_errors(traced: Traced, hit: Bool[Tensor, "rays"], true: TrainingSample) -> Float[Tensor, "3"]:
    """Mean squared errors of the colour, of the opacity, and of the opacity gathered up to each sample."""
    gathered = traced.weights.cumsum(1)
    beyond = ((traced.depths - true.depth[:, None]) / SOFTNESS + 1).sigmoid()
    errors = [
        (traced.colours - true.colours).square().mean(0),
        (gathered[:, -1] - true.coverage).square(),
        (gathered - beyond * true.coverage[:, None]).square().mean(1) * (true.depth > 0),
    ]
    return (torch.stack(errors) * hit).mean(1)
