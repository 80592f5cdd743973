"""A performance on one person: every joint's motion in the world of the rig, with the body on the floor."""

from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float
from scipy.ndimage import minimum_filter1d, uniform_filter1d
from scipy.spatial.transform import Rotation
from scipy.special import softmax
from smplx.lbs import batch_rigid_transform, batch_rodrigues

from mvh_models.body.model import BodyParams, load_body
from mvh_models.body.skeleton import BODY_JOINTS, JOINT
from mvh_models.synthetic.figure import BETAS
from mvh_models.synthetic.motion.library import FPS, Performance
from mvh_models.synthetic.person import Person

BODY_TO_WORLD = Rotation.from_matrix([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])
"""Stands a body up along -z, facing +x."""
FINGER_CURLS = np.array([0.9, 1, 1.1, 1, 0.3, 0], np.float32)
ANKLES = [JOINT["left_ankle"], JOINT["right_ankle"]]
CLEARANCE = 0.04
"""A recording is in the air where it rises more than this above its lowest contacts nearby in time."""


@dataclass(frozen=True)
class Take:
    action: str
    params: BodyParams
    transforms: Float[np.ndarray, "frames 55 3 4"]
    """Each joint's motion from the T-pose."""
    joints: Float[np.ndarray, "frames 55 3"]
    keypoints: Float[np.ndarray, "frames 25 3"]


def _lowest(person: Person, transforms: np.ndarray) -> Float[np.ndarray, "frames"]:
    """The largest z, which is down, of the person's solid pieces."""
    downward = transforms[:, :, 2].reshape(len(transforms), -1).T
    return (person.supports @ downward).max(0)


def _travel(joints: np.ndarray) -> Float[np.ndarray, "frames 2"]:
    """Shifts that keep the lower foot in place, except that a walk across the stage is taken on the spot."""
    feet = joints[:, ANKLES]
    steps = -(softmax(feet[1:, :, 2] / 0.02, 1)[..., None] * np.diff(feet[..., :2], axis=0)).sum(1)
    path = np.vstack([np.zeros(2), steps.cumsum(0)])
    is_walking = np.linalg.norm(path[-1]) > 1 or np.ptp(path, axis=0).max() > 1.2
    return path - uniform_filter1d(path, FPS // 2, axis=0, mode="nearest") * is_walking


def stage(person: Person, performance: Performance, rng: np.random.Generator, heading: float | None = None) -> Take:
    """Near the middle of the rig, turned `heading` radians from +x, or else any way."""
    body, count = load_body(), len(performance.poses)
    turn = Rotation.from_euler("z", rng.uniform(0, 2 * np.pi) if heading is None else heading) * BODY_TO_WORLD
    orientation = (turn * Rotation.from_rotvec(performance.poses[:, 0])).as_rotvec()
    hands = torch.from_numpy(performance.grips.astype(np.float32)[..., None] * FINGER_CURLS)
    betas = torch.from_numpy(person.identity.shape[:BETAS]).expand(count, -1)
    angles = (torch.tensor(a.reshape(count, -1), dtype=torch.float32) for a in (orientation, performance.poses[:, 1:]))
    shift = np.zeros((count, 3), np.float32)
    params = BodyParams("open", betas, next(angles), next(angles), torch.from_numpy(shift), hands[:, 0], hands[:, 1])
    rotations = batch_rodrigues(body.full_pose(params).reshape(-1, 3)).view(count, -1, 3, 3)
    rest = torch.from_numpy(person.figure.joints).expand(count, -1, -1)
    joints, transforms = (tensor.numpy() for tensor in batch_rigid_transform(rotations, rest, body.parents))
    transforms = transforms[:, :, :3].copy()

    lowest, hops = _lowest(person, transforms), performance.hops
    if hops is None:
        gap = performance.heights - (lowest - joints[:, 0, 2])
        hops = (gap - minimum_filter1d(gap, FPS // 2 + 1) - CLEARANCE).clip(0)
    shift[:, 2] = -lowest - hops
    shift[:, :2] = _travel(joints)
    spread = joints[:, :BODY_JOINTS, :2] + shift[:, None, :2]
    shift[:, :2] += rng.uniform(-0.12, 0.12, 2) - (spread.min((0, 1)) + spread.max((0, 1))) / 2
    transforms[..., 3] += shift[:, None]
    keypoints = person.keypoint_rows @ transforms.swapaxes(2, 3).reshape(count, -1, 3)
    return Take(performance.action, params, transforms, joints + shift[:, None], keypoints)
