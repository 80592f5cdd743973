"""Key poses in terms that are easy to write down, and their joint rotations in SMPL's order and axes."""

from dataclasses import astuple, dataclass

import numpy as np
import torch
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from mvh_models.body.model import BodyParams
from mvh_models.body.skeleton import BODY_JOINTS, JOINT

UPPER_ARM, FOREARM = 0.26, 0.23
MIRRORED_TURN = np.array([1, -1, -1])


@dataclass(frozen=True)
class Arm:
    """The wrist's place from the shoulder in the chest's axes, in metres on the template."""

    out: float = 0.09
    up: float = -0.475
    forward: float = 0.04
    roll: float = 0
    """Degrees that the forearm turns the palm upwards."""
    grip: float = 0.45
    """From 0 for a flat hand to 2 for a fist."""


@dataclass(frozen=True)
class Leg:
    """In degrees."""

    thigh: float = 0
    """Forward from the vertical, whatever the trunk does."""
    knee: float = 4
    spread: float = 1
    twist: float = 7
    toe: float | None = None
    """How far the foot points; by default it stays level."""


@dataclass(frozen=True)
class Key:
    """In degrees. The leading side is the left one; a performer may mirror it."""

    lead_arm: Arm = Arm()
    other_arm: Arm = Arm()
    lead_leg: Leg = Leg()
    other_leg: Leg = Leg()
    lean: float = 0
    """Of the pelvis, forwards."""
    bend: float = 0
    side: float = 0
    twist: float = 0
    nod: float = 0
    look: float = 0
    roll: float = 0
    """Of the whole body, on to its side."""
    hop: float = 0
    """Metres off the floor."""

    def swapped(self) -> "Key":
        """With the limbs' parts exchanged."""
        limbs = self.other_arm, self.lead_arm, self.other_leg, self.lead_leg
        return Key(*limbs, self.lean, self.bend, -self.side, -self.twist, self.nod, -self.look, -self.roll, self.hop)


def _turn(axes: str, *degrees: float) -> Rotation:
    """Rotations about fixed axes, applied in order."""
    return Rotation.from_euler(axes, np.array(degrees), degrees=True)


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / np.linalg.norm(vector)


def _arm(arm: Arm) -> dict[str, Rotation]:
    """A left arm, by two-bone inverse kinematics with the elbow out, down and back."""
    wrist = np.array(astuple(arm)[:3])
    reach, aim = min(float(np.linalg.norm(wrist)), 0.995 * (UPPER_ARM + FOREARM)), _unit(wrist)
    pole = np.array([0.35 + 2 * max(arm.up, 0), -0.6, -0.6 + 3 * max(arm.up, 0)])
    at_shoulder = np.arccos((UPPER_ARM**2 + reach**2 - FOREARM**2) / (2 * UPPER_ARM * reach))
    at_elbow = np.arccos((reach**2 - UPPER_ARM**2 - FOREARM**2) / (2 * UPPER_ARM * FOREARM))
    along = aim * np.cos(at_shoulder) + _unit(pole - aim * (pole @ aim)) * np.sin(at_shoulder)
    inward = _unit(aim - along * (aim @ along))
    collar = _turn("yz", -14 * along[2], 20 * max(along[1], 0) + 8 * along[1] + 2)
    upper = Rotation.from_matrix(np.stack([along, np.cross(inward, along), inward], 1))
    elbow = _turn("xy", -arm.roll / 2, -np.degrees(at_elbow))
    return {"collar": collar, "shoulder": collar.inv() * upper, "elbow": elbow, "wrist": _turn("xy", -arm.roll / 2, 0)}


def _leg(leg: Leg, lean: float) -> dict[str, Rotation]:
    toe = np.clip(leg.thigh - leg.knee, -38, 25) if leg.toe is None else leg.toe
    return {
        "hip": _turn("yzx", leg.twist, leg.spread, -leg.thigh - lean),
        "knee": _turn("xz", leg.knee, 0),
        "ankle": _turn("xz", toe, -min(leg.spread, 20) * 0.7),
    }


def joint_rotations(key: Key) -> Float[np.ndarray, "22 3"]:
    """Axis-angle, for a body that faces +z."""
    pose = np.zeros((BODY_JOINTS, 3))
    pose[JOINT["pelvis"]] = _turn("xz", key.lean, -key.roll).as_rotvec()
    pose[[JOINT[f"spine{i}"] for i in (1, 2, 3)]] = _turn("yzx", key.twist / 3, -key.side / 3, key.bend / 3).as_rotvec()
    pose[[JOINT["neck"], JOINT["head"]]] = _turn("xy", key.nod / 2, key.look / 2).as_rotvec()
    for side, arm, leg in (("left", key.lead_arm, key.lead_leg), ("right", key.other_arm, key.other_leg)):
        for name, rotation in (_arm(arm) | _leg(leg, key.lean)).items():
            pose[JOINT[f"{side}_{name}"]] = rotation.as_rotvec() * (1 if side == "left" else MIRRORED_TURN)
    return pose


def still_pose(key: Key) -> BodyParams:
    """The mean open body, with y up and its hands half closed."""
    pose = torch.tensor(joint_rotations(key), dtype=torch.float32, device="cpu").view(1, -1)
    grip = pose.new_full((1, 4), 0.5)
    return BodyParams("open", pose.new_zeros(1, 1), pose[:, :3], pose[:, 3:], pose.new_zeros(1, 3), grip, grip)
