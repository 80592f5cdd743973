"""One labelled action, wherever it is kept."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

Skeletons = Float[np.ndarray, "frames joints dimensions"]
"""In a picture y is down, and in space it is up. A joint that was not found is NaN."""


@dataclass(frozen=True)
class Clip:
    name: str
    action: str
    load: Callable[[int], Skeletons]
    """As seen from one of its views."""
    views: int = 1


def confident(keypoints: Float[np.ndarray, "frames joints values"], least: float = 0) -> Skeletons:
    """From positions that are followed by a confidence."""
    return np.where(keypoints[..., -1:] > least, keypoints[..., :-1], np.nan).astype(np.float32)


def projected(points: Skeletons, world_to_camera: Float[np.ndarray, "4 4"]) -> Skeletons:
    """In focal lengths from the principal point. Clips are rescaled, so the lens makes no difference."""
    seen = points @ world_to_camera[:3, :3].T + world_to_camera[:3, 3]
    return seen[..., :2] / seen[..., 2:].clip(0.1)
