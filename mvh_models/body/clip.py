"""Recorded motion, free of any one body's shape."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation, Slerp

from mvh_models.body.skeleton import BODY_JOINTS, JOINT

_OPPOSITE = {"left": "right", "right": "left"}
_MIRRORED = [JOINT["_".join(_OPPOSITE.get(word, word) for word in name.split("_"))] for name in JOINT][:BODY_JOINTS]


def turn_to_y_up(up: Float[np.ndarray, "3"]) -> Rotation:
    """The turn that takes the world axis nearest to `up` on to y."""
    axis = np.abs(up).argmax()
    if axis == 1:  # From a camera's frame, turning about x keeps whoever faces the camera facing forward.
        return Rotation.from_euler("x", 180 * (up[1] < 0), degrees=True)
    return Rotation.align_vectors([0, 1, 0], np.eye(3)[axis] * np.sign(up[axis]))[0]


@dataclass(frozen=True)
class Clip:
    """Axis-angle rotations of SMPL's first 22 joints, in a world with y up."""

    poses: Float[np.ndarray, "frames 22 3"]
    pelvis: Float[np.ndarray, "frames 3"]
    """In metres."""
    fps: float

    @staticmethod
    def mirror(poses: Float[np.ndarray, "frames 22 3"]) -> Float[np.ndarray, "frames 22 3"]:
        return poses[:, _MIRRORED] * [1, -1, -1]

    def resampled(self, fps: float) -> "Clip":
        if len(self.poses) == 1:
            return Clip(self.poses, self.pelvis, fps)
        known = np.arange(len(self.poses))
        wanted = np.arange(0, known[-1] + 1e-6, self.fps / fps).clip(max=known[-1])
        joints = [Slerp(known, Rotation.from_rotvec(joint))(wanted).as_rotvec() for joint in self.poses.swapaxes(0, 1)]
        return Clip(np.stack(joints, 1), np.stack([np.interp(wanted, known, c) for c in self.pelvis.T], 1), fps)
