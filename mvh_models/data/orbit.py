"""Where cameras stand round a person."""

import numpy as np
import roma
import torch
from jaxtyping import Float
from torch import Tensor

from mvh_models.data.capture import Capture


def facing(capture: Capture, frame: str) -> Float[Tensor, "3"] | None:
    """Where the hips face, if the frame has a body fit."""
    fit = capture.body(frame)
    return None if fit is None else torch.linalg.cross(roma.rotvec_to_rotmat(fit.global_orient[0])[:, 0], capture.up)


def bearings(
    offsets: Float[Tensor, "views 3"], front: Float[Tensor, "3"], up: Float[Tensor, "3"]
) -> tuple[np.ndarray, np.ndarray]:
    """Degrees of azimuth, anticlockwise from `front` as seen from above, and of elevation."""
    heights = offsets @ up
    level = offsets - heights[:, None] * up
    azimuths = torch.atan2(torch.linalg.cross(front[None], level) @ up, level @ front)
    return azimuths.rad2deg().numpy(), torch.atan2(heights, level.norm(dim=1)).rad2deg().numpy()
