"""The confidence loss, on both orders of each pair."""

import torch
from jaxtyping import Float
from torch import Tensor

from mvh_models.families.dust3r.dataset import Pair
from mvh_models.families.dust3r.network import Pointmap
from mvh_models.geometry.precision import full_precision

CONFIDENCE_REWARD = 0.2


def _by_order(pairs: Float[Tensor, "batch 2 ..."]) -> Float[Tensor, "orders 2 ..."]:
    return torch.stack([pairs, pairs.flip(1)], 1).flatten(0, 1)


def _length(vectors: Tensor) -> Tensor:
    return (vectors.square().sum(-1) + 1e-12).sqrt()


@full_precision
def pointmap_terms(first: Pointmap, second: Pointmap, batch: Pair) -> dict[str, Tensor]:
    """The loss, which is negative once confidence is high; the plain error; and log confidence off the person."""
    camera = batch.camera
    world = _by_order(camera.position[:, :, None, None] + camera.rays() * batch.depth[..., None]).flatten(1, 3)
    truth = world @ camera.rotation.flatten(0, 1).mT + camera.translation.flatten(0, 1)[:, None]
    points = torch.stack([first.points, second.points], 1).flatten(2, 3)
    log_confidence = torch.stack([first.log_confidence, second.log_confidence], 1).flatten(2)
    valid, background = _by_order(batch.depth > 0).flatten(2), _by_order(batch.background).flatten(2)

    def mean(values: Tensor, where: Tensor, axes: tuple[int, ...]) -> Tensor:
        return (values * where).sum(axes, keepdim=True) / where.sum(axes, keepdim=True).clamp_min(1)

    def unit(x: Tensor) -> Tensor:
        return x / mean(_length(x), valid, (1, 2))[..., None].clamp_min(1e-8)

    error = _length(unit(points) - unit(truth.view_as(points)))
    weighted = (log_confidence * valid).exp() * error - CONFIDENCE_REWARD * log_confidence
    return {
        "points": mean(weighted, valid, (2,)).sum(1).mean(),
        "error": mean(error.detach(), valid, (2,)).mean(),
        "background": mean(log_confidence, background, (2,)).sum(1).mean(),
    }
