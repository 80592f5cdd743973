"""Bringing stored calibrations to our conventions."""

from collections.abc import Sequence
from functools import lru_cache
from typing import get_args

import cv2
import numpy as np
import torch
from jaxtyping import Float
from numpy.typing import ArrayLike
from torch import Tensor

from mvh_models.config import Axis

HALF_PIXEL = np.array([[0, 0, 0.5], [0, 0, 0.5], [0, 0, 0]])
"""OpenCV's calibrations put pixel centres at whole numbers."""


def pose_matrix(rotation: ArrayLike, translation: ArrayLike, to_metres: float = 1) -> np.ndarray:
    pose = np.eye(4)
    pose[:3, :3] = np.reshape(rotation, (3, 3))
    pose[:3, 3] = np.reshape(translation, 3) * to_metres
    return pose


def rescaled(K: np.ndarray, calibrated: Sequence[float], width: int, height: int) -> np.ndarray:
    """Intrinsics, with pixel centres at halves, for a resized picture."""
    return K * np.array([[width / calibrated[0]], [height / calibrated[1]], [1]])


def same_shape(size: Sequence[float], other: Sequence[float], tolerance: float = 0.01) -> bool:
    """Whether two widths and heights could be those of one picture, resized."""
    return bool(abs(size[0] * other[1] / (size[1] * other[0]) - 1) <= tolerance)


def is_off_centre(K: np.ndarray, width: int, height: int) -> bool:
    """Whether the principal point betrays a picture of another size than the calibrated one."""
    return bool(max(abs(K[0, 2] / width - 0.5), abs(K[1, 2] / height - 0.5)) > 0.2)


def axis_vector(axis: Axis) -> Float[Tensor, "3"]:
    return torch.eye(3, device="cpu")["xyz".index(axis[-1])] * (-1 if axis[0] == "-" else 1)


def axis_name(direction: Float[Tensor, "3"]) -> Axis | None:
    return next((axis for axis in get_args(Axis) if torch.equal(axis_vector(axis), direction)), None)


def snapped_to_axis(direction: Float[Tensor, "3"]) -> Float[Tensor, "3"]:
    """The world axis within 30 degrees of a unit vector, if there is one."""
    near = direction.abs() > np.cos(np.radians(30))
    return direction.sign() * near if near.any() else direction


@lru_cache(maxsize=32)
def _source_positions(K: tuple[float, ...], distortion: tuple[float, ...], size: tuple[int, int]) -> np.ndarray:
    matrix = np.reshape(K, (3, 3)) - HALF_PIXEL
    return cv2.initUndistortRectifyMap(matrix, np.array(distortion), np.eye(3), matrix, size, cv2.CV_32FC2)[0]


def undistorted_points(
    pixels: Float[np.ndarray, "n 2"], K: Float[np.ndarray, "3 3"], distortion: Sequence[float]
) -> Float[np.ndarray, "n 2"]:
    """Where positions in a picture lie after `undistorted`."""
    if not any(distortion):
        return pixels
    return cv2.undistortImagePoints(np.ascontiguousarray(pixels[:, None]), K, np.array(distortion)).reshape(-1, 2)


def undistorted(picture: np.ndarray, K: np.ndarray, distortion: Sequence[float], smooth: bool) -> np.ndarray:
    if not any(distortion):
        return picture
    positions = _source_positions(tuple(K.flat), tuple(distortion), (picture.shape[1], picture.shape[0]))
    return cv2.remap(picture, positions, None, cv2.INTER_LINEAR if smooth else cv2.INTER_NEAREST)
