"""Random everyday poses, in SMPL's joint order and axes."""

import numpy as np
import torch
from jaxtyping import Float
from scipy.spatial.transform import Rotation
from smplx.lbs import batch_rigid_transform, batch_rodrigues
from torch import Tensor

from mvh_models.body.model import load_body
from mvh_models.body.skeleton import JOINT

STANCES = {"stand": 0.34, "stride": 0.24, "one_leg": 0.14, "squat": 0.09, "bend": 0.1, "lunge": 0.09}
BODY_JOINTS = 22


def _turn(axes: str, *degrees: float) -> np.ndarray:
    """Axis-angle of rotations about fixed axes, applied in order."""
    return Rotation.from_euler(axes, np.array(degrees), degrees=True).as_rotvec()


def _arm(rng: np.random.Generator) -> dict[str, np.ndarray]:
    """A left arm: hanging, held out, or raised."""
    elevation = rng.choice([rng.uniform(-80, -60), rng.uniform(-65, 5), rng.uniform(0, 65)], p=[0.42, 0.45, 0.13])
    swing = rng.uniform(-15, 25) if rng.random() < 0.5 else rng.uniform(-35, 95)
    roll = rng.normal(0, 20) - max(elevation + 20, 0)
    lift = max(elevation + 10, -25) * 0.25
    bend = rng.uniform(3, 35) if rng.random() < 0.5 else rng.uniform(25, 125)
    pendulum = Rotation.from_rotvec(_turn("xyz", rng.normal(0, 16) * (elevation < -55), 0, 0))
    return {
        "collar": _turn("xyz", 0, -swing * 0.1, lift),
        "shoulder": (pendulum * Rotation.from_rotvec(_turn("xzy", roll, elevation - lift, -swing * 0.9))).as_rotvec(),
        "elbow": _turn("xyz", rng.normal(0, 20), -bend, 0),
        "wrist": _turn("xyz", *rng.normal(0, [20, 8, 15])),
    }


def _legs(rng: np.random.Generator, stance: str) -> tuple[float, list[tuple[float, float]]]:
    """The trunk's forward lean, and each thigh's forward angle from the vertical with its knee's bend."""
    amount = rng.uniform(0.3, 1)
    straight = (rng.normal(2, 5), rng.uniform(0, 14))
    match stance:
        case "stride":
            return 4, [(35 * amount, rng.uniform(3, 35)), (-20 * amount, rng.uniform(5, 45))]
        case "one_leg":
            return rng.normal(3, 10), [(rng.uniform(-30, 80), rng.uniform(10, 100)), straight]
        case "squat":
            return 35 * amount, [(85 * amount, 115 * amount)] * 2
        case "bend":
            return 55 * amount, [(8 + 10 * amount, 22 * amount)] * 2
        case "lunge":
            return 10 * amount, [(70 * amount, 75 * amount), (-28 * amount, 35 * amount)]
    return rng.normal(0, 3), [straight, (rng.normal(2, 7), rng.uniform(0, 20))]


def _candidate(rng: np.random.Generator, stance: str) -> np.ndarray:
    pose = np.zeros((BODY_JOINTS, 3))
    lean, legs = _legs(rng, stance)
    tilt = rng.normal(0, 3)
    pose[JOINT["pelvis"]] = _turn("xyz", lean, 0, tilt)
    spine = _turn("xyz", *rng.normal([1 + lean * 0.15, 0, 0], [4, 6, 3.5]))
    pose[[JOINT[name] for name in ("spine1", "spine2", "spine3")]] = spine
    pose[[JOINT["neck"], JOINT["head"]]] = _turn("xyz", *rng.normal([-lean * 0.25, 0, 0], [7, 12, 4]))
    arms = [_arm(rng)] * 2 if rng.random() < 0.2 else [_arm(rng), _arm(rng)]
    for index, side in enumerate(rng.permutation(["left", "right"])):
        thigh, knee = legs[index]
        spread = rng.normal(1, 3) + rng.exponential(4) - (tilt if side == "left" else -tilt)
        limbs = arms[index] | {
            "hip": _turn("yzx", rng.normal(7, 8), spread, -thigh - lean),
            "knee": _turn("xyz", knee, 0, 0),
            "ankle": _turn("xyz", np.clip(thigh - knee, -30, 20) + rng.normal(0, 5), 0, -spread * 0.6),
        }
        for name, rotation in limbs.items():
            pose[JOINT[f"{side}_{name}"]] = rotation * ([1, 1, 1] if side == "left" else [1, -1, -1])
    return pose


def _arms_are_clear(pose: Float[Tensor, "22 3"]) -> bool:
    """Whether forearms and hands stay out of the trunk, the head and the thighs."""
    body = load_body()
    rest = body.joint_regressor[:BODY_JOINTS] @ body.template
    joints = batch_rigid_transform(batch_rodrigues(pose)[None], rest[None], body.parents[:BODY_JOINTS])[0][0]

    def along(start: str, end: str, reach: float) -> Tensor:
        return torch.lerp(joints[JOINT[start]], joints[JOINT[end]], torch.linspace(0, reach, 6)[:, None])

    arms = torch.cat([along(f"{side}_elbow", f"{side}_wrist", 1.5) for side in ("left", "right")])
    thighs = torch.cat([along(f"{side}_hip", f"{side}_knee", 1) for side in ("left", "right")])
    return bool(torch.cdist(arms, along("pelvis", "head", 1.1)).min() > 0.18 and torch.cdist(arms, thighs).min() > 0.1)


def sample_pose(rng: np.random.Generator) -> Float[Tensor, "22 3"]:
    """Axis-angle rotations of the pelvis and the 21 body joints, facing +z."""
    stance = str(rng.choice(list(STANCES), p=list(STANCES.values())))
    while not _arms_are_clear(pose := torch.tensor(_candidate(rng, stance)).float()):
        pass
    return pose
