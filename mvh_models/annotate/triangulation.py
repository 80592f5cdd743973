"""Points from their positions in several pictures, despite wrong ones."""

import numpy as np
from jaxtyping import Float

from mvh_models.data.openpose import CONFIDENT

TOLERANCE = 0.009
"""The mean error above which a view is dropped, in focal lengths: 15 px in a 1080p portrait video."""
SUSPECTS = 4
"""Of the views with the largest errors, that many are each left out in turn."""

Projections = Float[np.ndarray, "views 3 4"]


def projected(projections: Projections, points: Float[np.ndarray, "*n 3"]) -> Float[np.ndarray, "*n views 2"]:
    seen = np.einsum("vij,...j->...vi", projections[..., :3], points) + projections[..., 3]
    return seen[..., :2] / seen[..., 2:].clip(1e-6)


def focals(projections: Projections) -> Float[np.ndarray, "views"]:
    return np.sqrt(np.abs(np.linalg.det(projections[..., :3])))


def linear(
    projections: Projections, pixels: Float[np.ndarray, "*n views 2"], weights: Float[np.ndarray, "*n views"]
) -> Float[np.ndarray, "*n 3"]:
    """The weighted direct linear transform."""
    rows = pixels[..., None] * projections[:, 2:] - projections[:, :2]
    rows = (rows * (weights / focals(projections))[..., None, None]).reshape(
        *weights.shape[:-1], 2 * len(projections), 4
    )
    normal = rows.mT @ rows
    return -np.linalg.solve(normal[..., :3, :3] + 1e-12 * np.eye(3), normal[..., :3, 3:])[..., 0]


def misses(projections: Projections, points: np.ndarray, pixels: np.ndarray) -> Float[np.ndarray, "*n views"]:
    """In focal lengths."""
    return np.linalg.norm(projected(projections, points) - pixels, axis=-1) / focals(projections)


def _mean(errors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return (errors * (weights > 0)).sum(-1) / (weights > 0).sum(-1).clip(1)


def triangulate(projections: Projections, keypoints: Float[np.ndarray, "*n views 3"]) -> Float[np.ndarray, "*n 4"]:
    """From positions and confidences, to points and confidences. A point that no two views agree on is all zeros."""
    flat = keypoints.reshape(-1, *keypoints.shape[-2:])
    pixels, weights = flat[..., :2], flat[..., 2] * (flat[..., 2] > CONFIDENT)
    while True:
        points = linear(projections, pixels, weights)
        errors, used = misses(projections, points, pixels), (weights > 0).sum(-1)
        unsettled = np.flatnonzero((_mean(errors, weights) > TOLERANCE) & (used > 2))
        if not len(unsettled):
            break
        suspects = np.argsort(np.where(weights > 0, -errors, 1)[unsettled], 1)[:, :SUSPECTS]
        trials = weights[unsettled, None] * (suspects[..., None] != np.arange(len(projections)))
        seen = pixels[unsettled, None]
        left = _mean(misses(projections, linear(projections, seen, trials), seen), trials)
        left[(trials > 0).sum(-1) == used[unsettled, None]] = np.inf
        weights[unsettled] = trials[np.arange(len(trials)), left.argmin(1)]
    solved = (used >= 2) & (_mean(errors, weights) <= TOLERANCE)
    return np.where(solved[:, None], np.c_[points, _mean(weights, weights)], 0).reshape(*keypoints.shape[:-2], 4)
