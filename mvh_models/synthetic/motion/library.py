"""Clips to perform, and how likely each of their poses is to be photographed."""

from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
from jaxtyping import Float
from scipy.interpolate import PchipInterpolator
from scipy.spatial.transform import Rotation

from mvh_models.body.clip import Clip
from mvh_models.body.skeleton import BODY_JOINTS, JOINT
from mvh_models.synthetic.motion.actions import ACTIONS, STAND
from mvh_models.synthetic.motion.keys import joint_rotations
from mvh_models.synthetic.motion.mixture import mixture_shares

FPS = 25
ARM_LENGTH = 0.55
POSES_PER_CLIP = 40
"""The most poses of one clip that are weighed."""
STYLE = np.radians([0.6, 1.5, 1.5, 2, 1.5, 1.5, 2, 1, 1, 2, 0, 0, 3, 1.5, 1.5, 3.5, 2.2, 2.2, 5, 5, 9, 9])[:, None]
"""How far each joint strays from the script, by performer."""


@dataclass(frozen=True)
class Performance:
    """At `FPS`, with y up, in no particular place."""

    action: str
    poses: Float[np.ndarray, "frames 22 3"]
    grips: Float[np.ndarray, "frames 2"]
    hops: Float[np.ndarray, "frames"] | None
    """Metres off the floor; None where `heights` tell."""
    heights: Float[np.ndarray, "frames"] | None = None
    """Of the pelvis in a recording."""

    def mirrored(self) -> "Performance":
        return replace(self, poses=Clip.mirror(self.poses), grips=self.grips[:, ::-1])


@cache
def _key_values(name: str) -> Float[np.ndarray, "keys values"]:
    return np.stack(
        [np.r_[joint_rotations(k).ravel(), k.lead_arm.grip, k.other_arm.grip, k.hop] for k in ACTIONS[name].keys]
    )


def _scripted(name: str, rng: np.random.Generator | None, girth: float) -> Performance:
    """With `rng`, at one performer's own pace and in their own manner."""
    action, values, pace = ACTIONS[name], _key_values(name).copy(), 1.0
    times = np.arange(len(values), dtype=float)
    if rng is not None:
        manner = rng.normal(0, 1, (BODY_JOINTS, 3)) + rng.normal(0, 0.6, (len(values), BODY_JOINTS, 3))
        values[:, : 3 * BODY_JOINTS] += (manner * STYLE * (0.3 if action.turn else 0.9)).reshape(len(values), -1)
        times[1:-1] += rng.uniform(-0.15, 0.15, len(times) - 2)
        pace = rng.uniform(0.8, 1.25)
    frames = PchipInterpolator(times, values)(np.linspace(0, times[-1], round(FPS * action.seconds * pace)))
    poses = frames[:, : 3 * BODY_JOINTS].reshape(len(frames), -1, 3)
    for side, sign in (("left", 1), ("right", -1)):
        shoulder = poses[:, JOINT[f"{side}_shoulder"]]
        shoulder[:, 2] += sign * girth / ARM_LENGTH * (-sign * shoulder[:, 2] - 0.3).clip(0, 1)
    turns = Rotation.from_rotvec(np.outer(np.linspace(0, action.turn, len(frames)), [0, 1, 0]), degrees=True)
    poses[:, 0] = (turns * Rotation.from_rotvec(poses[:, 0])).as_rotvec()
    return Performance(name, poses, frames[:, -3:-1], frames[:, -1])


def _posture(poses: Float[np.ndarray, "n 22 3"]) -> Float[np.ndarray, "n values"]:
    """Joint angles away from standing, and the pelvis's tilt. Heading makes no difference."""
    tilt = Rotation.from_rotvec(poses[:, 0]).inv().apply([0, 1, 0]) - [0, 1, 0]
    return np.c_[tilt, (poses - joint_rotations(STAND))[:, 1:].reshape(len(poses), -1)]


@dataclass(frozen=True)
class Library:
    """The built-in actions, or else the user's recordings by name."""

    recordings: dict[str, Clip] | None = None

    @property
    def names(self) -> list[str]:
        return list(self.recordings or ACTIONS)

    def perform(self, name: str, rng: np.random.Generator | None = None, girth: float = 0) -> Performance:
        """Lowered arms keep `girth` metres further out, to clear wide hips and clothes."""
        if self.recordings is None:
            performance = _scripted(name, rng, girth)
        else:
            clip = self.recordings[name]
            performance = Performance(name, clip.poses, np.full((len(clip.poses), 2), 0.5), None, clip.pelvis[:, 1])
        return performance.mirrored() if rng is not None and rng.random() < 0.5 else performance

    @cached_property
    def appeal(self) -> dict[str, Float[np.ndarray, "_moments"]]:
        """Weights for evenly spaced moments of each clip, after Hewitt et al. (2023).

        A Gaussian mixture sorts poses into coarse classes. A pose counts for less the more common its class is, as
        plain standing is, and for more the larger its mean joint angle.
        """
        clips = [self.perform(name).poses for name in self.names]
        postures = [_posture(poses[:: max(len(poses) // POSES_PER_CLIP, 1)]) for poses in clips]
        everything = np.vstack(postures)
        weights = np.sqrt((np.abs(everything).mean(1) + 0.02) / np.sqrt(mixture_shares(everything)))
        return dict(zip(self.names, np.split(weights, np.cumsum([len(p) for p in postures])[:-1]), strict=True))

    def choose(self, rng: np.random.Generator, count: int) -> list[str]:
        """Clips, with no repeat until all have been taken."""
        odds = np.array([weights.mean() for weights in self.appeal.values()])
        order = rng.choice(len(odds), len(odds), replace=False, p=odds / odds.sum())
        return [self.names[index] for index in np.resize(order, count)]

    def moments(self, performance: Performance, rng: np.random.Generator, count: int) -> list[int]:
        """Frames to photograph, in order."""
        weights, length = self.appeal[performance.action], len(performance.poses)
        odds = np.interp(np.linspace(0, 1, length), np.linspace(0, 1, len(weights)), weights)
        return sorted(rng.choice(length, count, replace=count > length, p=odds / odds.sum()).tolist())
