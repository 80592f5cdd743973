"""Camera rigs, in the world of MVHumanNet: metres, the floor at z = 0, and up along -z."""

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from mvh_models.config import Rig
from mvh_models.geometry.camera import Camera, intrinsics, look_at

UP = torch.tensor([0.0, 0.0, -1.0], device="cpu")
RING_FOCAL = 807.881 / 1024
"""The lens of MVHumanNet++, in picture widths."""
RINGS = {
    "ring": (2.0, [(1.59, 16)]),
    "rig48": (2.0, [(1.59, 16), (1.1, 16), (2.07, 16)]),
    "rig24": (2.15, [(1.5, 16), (2.0, 8)]),
}
"""The radius, and each layer's height and number of cameras. The paper gives no heights for its 24-camera rig."""


def _camera(
    size: int,
    azimuth: float,
    radius: float,
    height: float,
    focal: float,
    roll: float = 0,
    shift: tuple[float, float] = (0, 0),
) -> Camera:
    """Angles are in degrees; the focal length and the principal point's shift are in picture widths."""
    position = torch.tensor([radius * np.cos(np.radians(azimuth)), radius * np.sin(np.radians(azimuth)), -height])
    pose = look_at(position.float(), UP * 1.0, UP)
    pose[:3] = torch.tensor(Rotation.from_euler("z", roll, degrees=True).as_matrix()).float() @ pose[:3]
    return Camera(intrinsics(focal * size, (0.5 + shift[0]) * size, (0.5 + shift[1]) * size), pose, size, size)


def _varied(rng: np.random.Generator, size: int) -> list[Camera]:
    count = 12
    # Some rigs are near-perfect rings; in others each camera stands where it likes.
    disorder = rng.choice([0.1, 0.5, 1.0])
    radius, height = 2 + 2.5 * rng.random() ** 1.5, rng.uniform(1.0, 2.1)
    cameras = []
    for index in range(count):
        distance = float(np.clip(radius + disorder * rng.uniform(-0.9, 0.9), 2, 4.5))
        cameras.append(
            _camera(
                size,
                azimuth=360 / count * index + rng.uniform(-12, 12),
                radius=distance,
                height=height + disorder * rng.uniform(-0.4, 0.4),
                focal=distance * rng.uniform(0.36, 0.46),
                roll=disorder * rng.uniform(-20, 20),
                shift=(rng.uniform(-0.03, 0.03), rng.uniform(-0.03, 0.03)),
            )
        )
    return cameras


def make_rig(name: Rig, rng: np.random.Generator, size: int) -> list[Camera]:
    if name == "varied":
        return _varied(rng, size)
    if name in RINGS:
        radius, layers = RINGS[name]
        return [_camera(size, 360 / n * i, radius, height, RING_FOCAL) for height, n in layers for i in range(n)]
    # Radius, height, lens, roll and principal point are all beyond the ranges of `varied`.
    return [_camera(size, 22.5 * i, 5.2, 2.9, 2.2, 35 * (-1) ** (i // 2), (0.06, -0.05)) for i in range(16)]
