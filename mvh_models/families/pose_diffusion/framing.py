"""Cameras that hold a whole body. They go by the body alone, which is all that inference has."""

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import normalize

from mvh_models.body.model import PosedBody
from mvh_models.body.skeleton import JOINT
from mvh_models.geometry.camera import Camera, intrinsics, look_at

PADDING = 0.06
"""Metres left round the body for hair, hats, shoes and loose clothes."""
DISTANCE = 3.0


def _middle(posed: PosedBody) -> Float[Tensor, "3"]:
    return (posed.joints[0].amin(0) + posed.joints[0].amax(0)) / 2


def frame_body(
    posed: PosedBody, position: Float[Tensor, "3"], up: Float[Tensor, "3"], width: int, height: int
) -> Camera:
    """Upright. A wide pose gets ground above and below it; nothing is ever cut off."""
    pose = look_at(position, _middle(posed), up)
    slopes = Camera(intrinsics(1, 0, 0), pose, width, height).project(posed.vertices[0])[0].numpy().T.copy()
    least, most = slopes.min(1), slopes.max(1)
    focal = float(((width, height) / (most - least + 2 * PADDING / float((position - _middle(posed)).norm()))).min())
    centre = np.array([width, height]) / 2 - focal * (least + most) / 2
    return Camera(intrinsics(focal, *centre.tolist()), pose, width, height)


def viewpoint(posed: PosedBody, up: Float[Tensor, "3"], azimuth: float, elevation: float) -> Float[Tensor, "3"]:
    """Degrees from the front of the hips towards the person's left, and above their middle."""
    joints = posed.joints[0]
    left = normalize(joints[JOINT["left_hip"]] - joints[JOINT["right_hip"]], dim=0)
    front = torch.linalg.cross(left, up)
    if front.norm() < 0.5:  # They lie on their side.
        front = torch.linalg.cross(left, joints[JOINT["neck"]] - joints[JOINT["pelvis"]])
    front = normalize(front - up * (front @ up), dim=0)
    around, above = np.radians([azimuth, elevation]).tolist()
    level = front * np.cos(around) + torch.linalg.cross(up, front) * np.sin(around)
    return _middle(posed) + DISTANCE * (level * np.cos(above) + up * np.sin(above))
