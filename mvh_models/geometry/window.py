"""A turned and scaled crop of a picture. Pixel centres are at whole numbers, as in OpenCV."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from jaxtyping import Float, UInt8


@dataclass(frozen=True)
class AffineWindow:
    affine: Float[np.ndarray, "2 3"]
    """From the picture's pixels to the crop's."""
    size: tuple[int, int]

    @classmethod
    def about(cls, points: Float[np.ndarray, "n 2"], size: tuple[int, int], margin: float, roll: float = 0) -> Self:
        """The points, turned by `roll` degrees anticlockwise, with `margin` times their extent."""
        turn = cv2.getRotationMatrix2D((0, 0), roll, 1)[:, :2]
        low, high = (points @ turn.T).min(0), (points @ turn.T).max(0)
        scale = (size / (margin * (high - low).clip(8))).min()
        return cls(np.c_[scale * turn, (np.subtract(size, 1) - scale * (low + high)) / 2], size)

    @property
    def scale(self) -> float:
        return float(np.linalg.norm(self.affine[0, :2]))

    def inside(self, points: Float[np.ndarray, "n 2"]) -> Float[np.ndarray, "n 2"]:
        return points @ self.affine[:, :2].T + self.affine[:, 2]

    def outside(self, points: Float[np.ndarray, "n 2"]) -> Float[np.ndarray, "n 2"]:
        return (points - self.affine[:, 2]) @ np.linalg.inv(self.affine[:, :2]).T

    def warped(self, pixels: UInt8[np.ndarray, "_h _w *channels"]) -> UInt8[np.ndarray, "h w *channels"]:
        """Black beyond the picture."""
        if self.scale < 0.7:
            pixels = cv2.GaussianBlur(pixels, (0, 0), 0.35 / self.scale)
        return cv2.warpAffine(pixels, self.affine, self.size)
