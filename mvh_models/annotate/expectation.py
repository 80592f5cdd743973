"""Where the fitted body says that the person is in a picture, and what the room looks like without them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from mvh_models.annotate.networks import Pixels, Window
from mvh_models.data.openpose import CONFIDENT
from mvh_models.geometry.camera import Camera
from mvh_models.geometry.mesh import Mesh
from mvh_models.render.mesh import nearest_depth

Mask = Bool[np.ndarray, "h w"]
PARTS = [[0, 17, 18], [17, 18], [1, 8], [8], [2, 3], [3, 4], [5, 6], [6, 7]]
PARTS += [[9, 10], [10, 11], [12, 13], [13, 14], [19, 21], [22, 24]]
"""Keypoints whose means are pointed at: the middles of parts, which a rough fit still hits."""
NUDGE, NEIGHBOURHOOD = 0.12, 0.15
"""Metres by which a view's own keypoints may move the body, and over which each has a say."""
MARGIN = 1.2
CLEAR = 0.35
"""Metres from the body beyond which a pixel is taken to show the room."""
ALIKE = 14
"""Levels of 255 within which a pixel still does."""


def _nudged(mesh: Mesh, keypoints: Tensor, found: Tensor, camera: Camera) -> tuple[Mesh, Tensor]:
    """Towards the keypoints found in this view, which makes up for errors of the calibration and the fit."""
    pixels, depth = camera.project(keypoints)
    moves = camera.unproject(found[:, :2], depth) - camera.unproject(pixels, depth)
    trusted = (found[:, 2] > CONFIDENT) & (moves.norm(dim=1) < NUDGE)
    if not trusted.any():
        return mesh, keypoints

    def moved(points: Tensor) -> Tensor:
        return (
            points + (-(torch.cdist(points, keypoints[trusted]) / NEIGHBOURHOOD).square()).softmax(1) @ moves[trusted]
        )

    return replace(mesh, vertices=moved(mesh.vertices)), moved(keypoints)


@dataclass(frozen=True)
class Expectation:
    beyond: Float[np.ndarray, "h w"]
    """Metres outside the body's outline, and negative within."""
    scale: float
    """Pixels in a metre."""
    points: Float[np.ndarray, "n 2"]
    outline: Float[np.ndarray, "m 2"]
    roll: float
    """Degrees that stand the picture upright."""

    @classmethod
    def of(
        cls,
        mesh: Mesh,
        keypoints: Float[Tensor, "25 3"],
        found: Float[Tensor, "25 3"] | None,
        camera: Camera,
        up: Tensor,
    ) -> "Expectation | None":
        """`found` are the view's 2D keypoints. None where the body is out of sight."""
        if found is not None:
            mesh, keypoints = _nudged(mesh, keypoints, found, camera)
        body = nearest_depth(mesh, camera).isfinite().numpy()
        if not body.any():
            return None
        scale = float(camera.focal / camera.depth_of(keypoints[8]).clamp_min(0.3))
        outside, inside = (cv2.distanceTransform(part.view(np.uint8), cv2.DIST_L2, 3) for part in (~body, body))
        points = camera.project(torch.stack([keypoints[group].mean(0) for group in PARTS]))[0].numpy() - 0.5
        within = ((points >= 0) & (points < (camera.width - 1, camera.height - 1))).all(1)
        outline = np.vstack(cv2.findContours(body.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0])
        right, down, _ = (camera.rotation @ up).tolist()
        roll = np.degrees(np.arctan2(right, -down))
        return cls((outside - inside) / scale, scale, points[within], outline.reshape(-1, 2), roll)

    def window(self, size: tuple[int, int]) -> Window:
        return Window.about(self.outline, size, MARGIN, self.roll)

    def area(self, mask: Mask) -> float:
        """In square metres."""
        return float(mask.sum()) / self.scale**2


class Room:
    """Each pixel as it was when the person was farthest from it."""

    def __init__(self, sights: Iterable[tuple[Pixels, Expectation]]) -> None:
        self.pixels: Pixels | None = None
        self.clearance = np.zeros((), np.float32)
        for pixels, body in sights:
            farther = body.beyond > self.clearance
            self.pixels = pixels if self.pixels is None else np.where(farther[..., None], pixels, self.pixels)
            self.clearance = np.maximum(self.clearance, body.beyond)

    def shows(self, pixels: Pixels, body: Expectation) -> Mask:
        """Where a picture, outside the body, is known to be just the room."""
        if self.pixels is None:
            return np.zeros(body.beyond.shape, bool)
        change = cv2.blur(cv2.absdiff(pixels, self.pixels).max(2), (5, 5))
        return (change < ALIKE) & (self.clearance > CLEAR) & (body.beyond > 0)
