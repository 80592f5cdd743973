"""Carrying a BVH skeleton's motion on to SMPL's joints, whatever the skeleton's zero pose, units and names."""

import re
from pathlib import Path

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from mvh_models.body.clip import Clip, turn_to_y_up
from mvh_models.body.model import load_body
from mvh_models.body.skeleton import BODY_JOINTS, JOINT, PARENTS
from mvh_models.errors import DataError
from mvh_models.io.bvh import Bvh, read_bvh

SIDES = ("left", "right")
LEG, ARM = ("hip", "knee", "ankle"), ("shoulder", "elbow", "wrist")
LIMB_BONES = {f"{side}_{a}": f"{side}_{b}" for side in SIDES for a, b in (LEG[:2], LEG[1:], ARM[:2], ARM[1:])}
Joints = Float[np.ndarray, "poses 22 3"]


def _line_to(bvh: Bvh, joint: int) -> list[int]:
    """From the root, without the bones that only twist."""
    above = _line_to(bvh, bvh.parents[joint]) if bvh.parents[joint] >= 0 else []
    return above if re.search("roll|twist", bvh.names[joint]) else [*above, joint]


def _match_joints(bvh: Bvh, path: Path) -> list[int]:
    """The source of each SMPL joint. Hands, feet and head are found by name, and the rest by walking up."""

    def line(side: str, *words: str) -> list[int]:
        marker = f"({side}|{side[:1]})"
        names = [re.sub("[^a-z]", "", re.sub(r".*:|^bip\d*|^mixamorig", "", name)) for name in bvh.names]
        for word in words:
            for joint, name in enumerate(names):
                if re.fullmatch(f"{marker}{word}|{word}{marker}", name) and len(
                    found := _line_to(bvh, joint)
                ) > 2 + bool(side):
                    return found
        raise DataError(
            f"{path} has no joint named like {side.title()}{words[-1].title()} at the end of a chain. Rename it."
        )

    to_head = line("", "head")
    source = {"head": to_head[-1]}
    for side in SIDES:
        to_foot, to_hand = line(side, "ankle", "foot"), line(side, "wrist", "hand")
        names = (*LEG, "foot", "collar", *ARM)
        source |= dict(zip((f"{side}_{n}" for n in names), [*to_foot[-3:], to_foot[-1], *to_hand[-4:]], strict=True))
    trunk = [joint for joint in to_head if joint in to_hand]
    spine = trunk[len([joint for joint in trunk if joint in to_foot]) - 1 :]
    source |= {f"spine{i}": spine[round(i * (len(spine) - 1) / 3)] for i in (1, 2, 3)}
    source |= {"pelvis": spine[0], "neck": to_head[min(len(trunk), len(to_head) - 1)]}
    return [source[name] for name in list(JOINT)[:BODY_JOINTS]]


def _direction(joints: np.ndarray, start: str, end: str) -> np.ndarray:
    vector = joints[..., JOINT[end], :] - joints[..., JOINT[start], :]
    return vector / np.linalg.norm(vector, axis=-1, keepdims=True).clip(1e-9)


def _uprightness(joints: Joints) -> Float[np.ndarray, "poses"]:
    """1 where the trunk and both legs are in line."""
    up = _direction(joints, "pelvis", "head")
    bones = [_direction(joints, end, start) for start, end in LIMB_BONES.items() if end.endswith(LEG)]
    return np.min([np.vecdot(up, bone) for bone in bones], 0)


def _calibration(
    joints: Float[np.ndarray, "22 3"], rest: Float[np.ndarray, "22 3"], is_zero_pose: bool
) -> list[Rotation]:
    """Each SMPL joint's rotation in the world for a pose that is taken to have a straight trunk."""

    def axes(pose: np.ndarray) -> list[np.ndarray]:
        return [
            np.sum([_direction(pose, f"{side}_hip", f"{side}_shoulder") for side in SIDES], 0),
            _direction(pose, "right_hip", "left_hip"),
        ]

    turns = [Rotation.align_vectors(axes(joints), axes(rest))[0]]
    for name, parent in list(zip(JOINT, PARENTS, strict=True))[1:BODY_JOINTS]:
        turn = turns[0] if name.endswith("ankle") and not is_zero_pose else turns[parent]
        if end := LIMB_BONES.get(name):
            turn = (
                Rotation.align_vectors(_direction(joints, name, end), turn.apply(_direction(rest, name, end)))[0] * turn
            )
        turns.append(turn)
    return turns


def _leg_length(joints: np.ndarray) -> float:
    return float(np.linalg.norm(np.diff(joints[[JOINT[f"left_{name}"] for name in LEG]], axis=0), axis=1).sum())


def read_bvh_clip(path: Path) -> Clip:
    """A zero pose that stands upright calibrates the joints and tells which way is up; otherwise the straightest frame
    calibrates them, and up is y."""
    bvh, body = read_bvh(path), load_body()
    source, rest = _match_joints(bvh, path), (body.joint_regressor @ body.template).numpy()
    joints, rotations = bvh.positions[:, source], bvh.rotations[:, source]
    upright = _uprightness(joints)
    reference = 0 if upright[0] > 0.85 else int(upright.argmax())
    if upright[reference] < 0.8:
        raise DataError(f"{path} has no upright pose to calibrate its joints by. Add a standing frame.")
    turns = np.stack([turn.as_matrix() for turn in _calibration(joints[reference], rest, reference == 0)])
    to_y_up = turn_to_y_up(turns[0, :, 1] if reference == 0 else np.array([0, 1, 0])).as_matrix()
    world = to_y_up @ rotations[1:] @ rotations[reference].mT @ turns
    local = np.concatenate([world[:, :1], world[:, PARENTS[1:BODY_JOINTS]].mT @ world[:, 1:]], 1)
    poses = Rotation.from_matrix(local.reshape(-1, 3, 3)).as_rotvec().reshape(len(local), -1, 3)
    hips = joints[1:, [JOINT["left_hip"], JOINT["right_hip"]]].mean(1) @ to_y_up.T
    steps = np.linalg.norm(np.diff(joints[1:5], axis=0), axis=-1).max(1) / _leg_length(joints[reference])
    start = int(len(steps) == 3 and steps[0] > max(0.2, 5 * steps[1:].max()))  # Converters put a T-pose in front.
    return Clip(poses[start:], hips[start:] * _leg_length(rest) / _leg_length(joints[reference]), bvh.fps)
