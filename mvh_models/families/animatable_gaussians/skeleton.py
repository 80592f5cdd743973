"""Poses on SMPL-X's 55 joints, whichever body was fitted, and the motions that take the template to them."""

import math
from dataclasses import dataclass, replace

import roma
import torch
from jaxtyping import Float
from smplx.lbs import batch_rigid_transform, batch_rodrigues
from torch import Tensor
from torch.nn.functional import pad

from mvh_models.body.model import Body, BodyParams
from mvh_models.body.skeleton import BODY_JOINTS, JOINT, PARENTS
from mvh_models.geometry.mesh import Mesh
from mvh_models.geometry.precision import full_precision

JOINTS = len(JOINT)
SPREAD = math.radians(25)
"""Of each leg in the template's pose, so that the thighs do not touch."""
WRISTS = [JOINT["left_wrist"], JOINT["right_wrist"]]
Motions = Float[Tensor, "*poses 55 3 4"]
"""Each joint's rigid motion from the template's pose."""


@dataclass(frozen=True)
class Pose:
    angles: Float[Tensor, "*poses 55 3"]
    """Axis-angle; the first turns the body in the world."""
    pelvis: Float[Tensor, "*poses 3"]

    def inner(self) -> "Pose":
        """What may change the look of clothes: not the body's place and direction, nor the face and fingers."""
        angles = pad(self.angles[..., 1:BODY_JOINTS, :], (0, 0, 1, JOINTS - BODY_JOINTS))
        return Pose(angles, torch.zeros_like(self.pelvis))


@dataclass(frozen=True)
class Figure:
    """One person's body in the template's pose, with the pelvis at the origin and y up."""

    mesh: Mesh
    weights: Float[Tensor, "vertices 55"]
    joints: Float[Tensor, "55 3"]
    """In the T-pose."""


def pose_of(body: Body, params: BodyParams) -> Pose:
    """Of one frame whose `transl` is as `smplx` takes it."""
    angles = body.full_pose(params).view(-1, 3)
    if len(angles) < JOINTS:
        angles = pad(angles[:BODY_JOINTS], (0, 0, 0, JOINTS - BODY_JOINTS))
    to_origin = body.standardised(replace(params, transl=0 * params.transl, anchor="pelvis")).transl
    return Pose(angles, (params.transl - to_origin)[0])


def _from_t_pose(
    angles: Float[Tensor, "poses 55 3"], joints: Float[Tensor, "55 3"]
) -> tuple[Float[Tensor, "poses 55 3"], Float[Tensor, "poses 55 4 4"]]:
    rotations = batch_rodrigues(angles.flatten(0, 1)).view(-1, JOINTS, 3, 3)
    return batch_rigid_transform(rotations, joints.expand(len(angles), -1, -1), torch.tensor(PARENTS, device="cpu"))


def _template_angles(like: Tensor) -> Float[Tensor, "1 55 3"]:
    angles = like.new_zeros(1, JOINTS, 3)
    angles[0, JOINT["left_hip"], 2], angles[0, JOINT["right_hip"], 2] = SPREAD, -SPREAD
    return angles


def posed_joints(poses: Pose, joints: Float[Tensor, "55 3"]) -> Float[Tensor, "poses 55 3"]:
    return _from_t_pose(poses.angles, joints)[0] + poses.pelvis[:, None]


@full_precision
def joint_motions(poses: Pose, joints: Float[Tensor, "55 3"]) -> Float[Tensor, "poses 55 3 4"]:
    transforms = _from_t_pose(torch.cat([_template_angles(joints), poses.angles]), joints)[1]
    motions = transforms[1:, :, :3] @ torch.linalg.inv_ex(transforms[0]).inverse
    return motions + pad(poses.pelvis[:, None, :, None], (3, 0))


def joint_turns(motions: Float[Tensor, "55 3 4"]) -> Float[Tensor, "55 4"]:
    """Quaternions in wxyz order, each on the side of its parent's, so that neighbours can be blended."""
    turns = roma.quat_xyzw_to_wxyz(roma.rotmat_to_unitquat(motions[..., :3]))
    signs = [1]
    for parent, agreement in zip(PARENTS[1:], (turns[1:] * turns[PARENTS[1:]]).sum(1).tolist(), strict=True):
        signs.append(signs[parent] * (-1 if agreement < 0 else 1))
    return turns * turns.new_tensor(signs)[:, None]


def blended(motions: Float[Tensor, "55 3 4"], weights: Float[Tensor, "55 n"]) -> Float[Tensor, "3 4 n"]:
    """Points lie along the last axis here and below, where sums over a few coordinates are several times faster."""
    return (motions.flatten(1).T @ weights).unflatten(0, (3, 4))


def turned(blend: Float[Tensor, "3 4 n"], vectors: Float[Tensor, "3 n"]) -> Float[Tensor, "3 n"]:
    return (blend[:, :3] * vectors).sum(1)


def moved(blend: Float[Tensor, "3 4 n"], points: Float[Tensor, "3 n"]) -> Float[Tensor, "3 n"]:
    return turned(blend, points) + blend[:, 3]


def figure_of(body: Body, betas: Float[Tensor, "1 betas"]) -> Figure:
    still = betas.new_zeros(1, 69 if body.name == "smpl" else 63)
    rest = body(BodyParams(body.name, betas, still[:, :3], still, still[:, :3], anchor="pelvis"))
    used, faces = body.faces.unique(return_inverse=True)
    weights, joints = body.weights[used], rest.joints[0]
    if len(joints) < JOINTS:  # SMPL's hands go with its wrists, and the joints that it lacks move nothing.
        weights[:, WRISTS] += weights[:, BODY_JOINTS:]
        weights, joints = pad(weights[:, :BODY_JOINTS], (0, JOINTS - BODY_JOINTS)), joints[:BODY_JOINTS]
        for parent in PARENTS[BODY_JOINTS:]:
            joints = torch.cat([joints, joints[parent, None]])
    spread = _from_t_pose(_template_angles(joints), joints)[1][0, :, :3]
    vertices = moved(blended(spread, weights.T), rest.vertices[0, used].T).T
    return Figure(Mesh(vertices.contiguous(), faces), weights, joints)
