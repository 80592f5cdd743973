"""A person's points in a picture: BODY_25, then the dense landmarks. Pixel centres are at whole numbers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float

from mvh_models.body.keypoints import KEYPOINTS
from mvh_models.geometry.window import AffineWindow

POINTS = KEYPOINTS + 512
Places = Float[np.ndarray, "points 2"]
Box = Float[np.ndarray, "2 2"]
"""The top left and bottom right corners."""
UPPER, LOWER = [2, 5, 17, 18], [9, 10, 11, 12, 13, 14]
MARGIN = 1.15
"""Of a crop round the points."""
NEAR = 0.04
"""A point's confidence is its chance of lying within this share of the person's size of the truth."""


def roll_of(places: Places) -> float:
    """Degrees that turn the head above the legs. A person seen end on stays as in the picture."""
    across, down = places[UPPER].mean(0) - places[LOWER].mean(0)
    return float(np.degrees(np.arctan2(across, 0.08 * np.ptp(places, axis=0).max() - down)))


def shifted(window: AffineWindow, shares: Float[np.ndarray, "2"]) -> AffineWindow:
    return AffineWindow(window.affine + np.c_[np.zeros((2, 2)), shares * window.size], window.size)


@dataclass(frozen=True)
class Points:
    places: Places
    deviations: Float[np.ndarray, "points"]
    """Of a round Gaussian, along each axis, in pixels."""
    picture: tuple[int, int]
    """Its width and height."""

    @property
    def clipped(self) -> Places:
        return self.places.clip(-0.5, np.subtract(self.picture, 0.5))

    @property
    def confidences(self) -> Float[np.ndarray, "points"]:
        """0 outside the picture."""
        reach = NEAR * np.ptp(self.places, axis=0).max()
        return -np.expm1(-0.5 * (reach / self.deviations) ** 2) * (self.clipped == self.places).all(1)

    @property
    def keypoints(self) -> Float[np.ndarray, "25 3"]:
        """With their confidences, as OpenPose gives them."""
        return np.c_[self.places, self.confidences][:KEYPOINTS]

    def document(self) -> dict[str, Any]:
        """Files put the first pixel's centre at (0.5, 0.5), as the labels do."""
        rows = np.c_[self.places + 0.5, self.deviations, self.confidences].round(3).tolist()
        return {"size": list(self.picture), "keypoints": rows[:KEYPOINTS], "landmarks": rows[KEYPOINTS:]}
