"""The published confidence loss, and those that speed up a short run, on both orders of each pair."""

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import softplus

from mvh_models.families.dust3r.dataset import Pair
from mvh_models.families.dust3r.heads import Pointmap
from mvh_models.families.dust3r.posed import Posed
from mvh_models.geometry.precision import full_precision

CONFIDENCE_REWARD = 0.2
RELIEF_WEIGHT = 15
"""Per metre."""


def _by_order(pairs: Float[Tensor, "batch 2 ..."]) -> Float[Tensor, "orders 2 ..."]:
    return torch.stack([pairs, pairs.flip(1)], 1).flatten(0, 1)


def _length(vectors: Float[Tensor, "orders 2 3 pixels"]) -> Float[Tensor, "orders 2 pixels"]:
    return ((vectors * vectors).sum(2) + 1e-12).sqrt()


def _mean(values: Tensor, where: Float[Tensor, "orders 2 pixels"], axes: tuple[int, ...] = (2,)) -> Tensor:
    return (values * where).sum(axes, keepdim=True) / where.sum(axes, keepdim=True).clamp_min(1)


def _true_points(batch: Pair) -> Float[Tensor, "orders 2 3 pixels"]:
    camera = batch.camera
    offsets = _by_order((camera.rays().movedim(-1, 2) * batch.depth[:, :, None]).flatten(3))
    rotations, positions = camera.rotation.flatten(0, 1)[:, None], _by_order(camera.position)[..., None]
    return rotations @ offsets + rotations @ (positions - positions[:, :1])


@full_precision
def pointmap_terms(first: Pointmap, second: Pointmap, batch: Pair) -> dict[str, Tensor]:
    """The loss, which is negative once confidence is high; the plain error; and how ill confidence fits the mask."""
    points = torch.stack([pointmap.points.movedim(-1, 1) for pointmap in (first, second)], 1).flatten(3)
    log_confidence = torch.stack([first.log_confidence, second.log_confidence], 1).flatten(2)
    valid, background = (_by_order(where).flatten(2).float() for where in (batch.depth > 0, batch.background))

    def unit(x: Tensor) -> Tensor:
        return x * _mean(_length(x), valid, (1, 2))[..., None].clamp_min(1e-8).reciprocal()

    error = _length(unit(points) - unit(_true_points(batch)))
    weighted = (log_confidence * valid).exp() * error - CONFIDENCE_REWARD * log_confidence
    shy = softplus(1 - torch.stack([first.log_excess, second.log_excess], 1).flatten(2))
    return {
        "points": _mean(weighted, valid).sum(1).mean(),
        "error": _mean(error.detach(), valid).mean(),
        "outline": (_mean(shy, valid) + 4 * _mean(log_confidence, background)).sum(1).mean(),
    }


@full_precision
def posed_terms(posed: tuple[Posed, Posed], batch: Pair) -> dict[str, Tensor]:
    """Each picture's distance and the depth about it, the turn between the cameras, and how fitted hips lie in each."""
    first, second = posed
    depth, rotations = _by_order(batch.depth).flatten(2), _by_order(batch.camera.rotation)
    found, valid = torch.stack([p.pointmap.points[..., 2] for p in posed], 1).flatten(2), (depth > 0).float()
    distance, true_distance = (_mean(z, valid) for z in (found, depth))
    hips = _by_order(batch.camera.rotation @ batch.hips[:, None])
    votes, weights = (torch.stack(pair, 1) for pair in ((first.votes, second.votes), (first.weights, second.weights)))
    misses = (torch.linalg.matrix_norm(votes - hips[:, :, None]) * weights).sum(2)
    turn = first.orientation @ second.orientation.mT - rotations[:, 0] @ rotations[:, 1].mT
    return {
        "relief": RELIEF_WEIGHT * _mean((found - depth - (distance - true_distance)).abs(), valid).sum(1).mean(),
        "distance": (distance.clamp_min(0.01) / true_distance.clamp_min(0.01)).log().abs().sum(1).mean(),
        "turn": torch.linalg.matrix_norm(turn).mean(),
        "hips": (misses * hips.flatten(2).any(2)).sum(1).mean(),
    }
