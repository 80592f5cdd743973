"""Cameras as EG3D's 25 numbers: camera-to-world with OpenCV's axes, then the lens in picture heights.

The person's middle is the origin. They face +z, with +y up and +x their left.
"""

import torch
from jaxtyping import Float
from torch import Tensor

from mvh_models.gan.networks import Labels
from mvh_models.geometry.camera import Camera

DISTANCE, FOCAL = 2.7, 1.4
"""In metres and picture heights, for crops that hide a camera's own."""
Each = Float[Tensor, "n"]


def camera_labels(
    azimuths: Each, elevations: Each, distances: Each | float = DISTANCE, focals: Each | float = FOCAL
) -> Labels:
    """From degrees round from the front and above the person."""
    around, above, zero = azimuths.deg2rad(), elevations.deg2rad(), torch.zeros_like(azimuths)
    outward = torch.stack([above.cos() * around.sin(), above.sin(), above.cos() * around.cos()], 1)
    right = torch.stack([around.cos(), zero, -around.sin()], 1)
    positions = (zero + distances)[:, None] * outward
    pose = torch.stack([right, torch.linalg.cross(right, outward), -outward, positions], 2).flatten(1)
    rest = [zero + value for value in (0, 0, 0, 1, focals, 0, 0.5, 0, focals, 0.5, 0, 0, 1)]
    return torch.cat([pose, torch.stack(rest, 1)], 1)


def label_parts(labels: Labels) -> tuple[Each, Each, Each, Each]:
    """What `camera_labels` made them from."""
    x, y, z = labels[:, 3], labels[:, 7], labels[:, 11]
    return x.atan2(z).rad2deg(), y.atan2(x.hypot(z)).rad2deg(), x.hypot(z).hypot(y), labels[:, 16]


def mirrored(labels: Labels) -> Labels:
    azimuths, *rest = label_parts(labels)
    return camera_labels(-azimuths, *rest)


def turned(labels: Labels, degrees: float) -> Labels:
    azimuths, *rest = label_parts(labels)
    return camera_labels(azimuths + degrees, *rest)


def cameras_of(labels: Labels, width: int, height: int) -> Camera:
    K = labels[:, 16:].view(-1, 3, 3) * labels.new_tensor([[height, 0, width], [0, height, height], [0, 0, 1]])
    return Camera(K, torch.linalg.inv(labels[:, :16].view(-1, 4, 4)), width, height)
