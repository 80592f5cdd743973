"""Lenses and poses from a board's corners: a first guess with OpenCV, then bundle adjustment."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from jaxtyping import Bool, Float
from scipy import sparse
from scipy.spatial.transform import Rotation

from mvh_models.annotate.rig import Lens
from mvh_models.data.calibration import pose_matrix
from mvh_models.errors import UserError

Seen = Float[np.ndarray, "views moments corners 2"]
"""NaN where a corner was not found."""
FEWEST_CORNERS, FEWEST_SIGHTS, GUESS_SIGHTS = 6, 5, 30
ROUNDS, SOFT_PIXELS = 60, 1.0
LENS = 15
"""Unknowns of a camera: its turn and shift, two focal lengths, the centre, and five of distortion."""


def usable(points: Float[np.ndarray, "corners 3"], seen: Seen) -> Bool[np.ndarray, "views moments"]:
    """Where the corners fix the board's pose, which those along one line do not."""
    found = np.isfinite(seen[..., 0])
    centres = (found @ points) / found.sum(-1, keepdims=True).clip(1)
    offsets = ((points - centres[..., None, :]) * found[..., None])[..., :2]
    spreads = np.linalg.eigvalsh(offsets.mT @ offsets)
    return (found.sum(-1) >= min(FEWEST_CORNERS, len(points))) & (spreads[..., 0] > 0.02 * spreads[..., 1])


def _matrix(vector: np.ndarray) -> np.ndarray:
    return pose_matrix(Rotation.from_rotvec(vector[:3]).as_matrix(), vector[3:6])


def _vector(matrix: np.ndarray) -> np.ndarray:
    return np.r_[Rotation.from_matrix(matrix[:3, :3]).as_rotvec(), matrix[:3, 3]]


def _lone_lens(name: str, size: tuple[int, int], points: np.ndarray, sights: dict[int, np.ndarray]) -> Lens:
    if len(sights) < FEWEST_SIGHTS:
        raise UserError(f"{name} sees the board well in only {len(sights)} frames. Film it nearer, and tilt it about.")
    chosen = list(sights.values())[:: max(len(sights) // GUESS_SIGHTS, 1)]
    objects = [points[np.isfinite(corners[:, 0])].astype("f") for corners in chosen]
    pixels = [corners[np.isfinite(corners[:, 0])].astype("f") for corners in chosen]
    K = np.array([[max(size), 0, size[0] / 2], [0, max(size), size[1] / 2], [0, 0, 1]])
    flags = cv2.CALIB_USE_INTRINSIC_GUESS | cv2.CALIB_FIX_PRINCIPAL_POINT | cv2.CALIB_FIX_ASPECT_RATIO
    flags |= cv2.CALIB_ZERO_TANGENT_DIST | cv2.CALIB_FIX_K2 | cv2.CALIB_FIX_K3
    _, K, distortion, *_ = cv2.calibrateCamera(objects, pixels, size, K, np.zeros(5), flags=flags)
    return Lens(name, size, K, distortion.ravel()[:5], np.eye(4))


def _board_pose(lens: Lens, points: np.ndarray, corners: np.ndarray) -> np.ndarray:
    found = np.isfinite(corners[:, 0])
    _, turn, shift = cv2.solvePnP(points[found], corners[found], lens.K, lens.distortion, flags=cv2.SOLVEPNP_SQPNP)
    return _matrix(np.r_[turn.ravel(), shift.ravel()])


def _typical(poses: Sequence[np.ndarray]) -> np.ndarray:
    """The one nearest to the others, since a flat board's pose sometimes flips."""
    flat = np.reshape(poses, (len(poses), -1))
    return poses[int(np.linalg.norm(flat[:, None] - flat, axis=-1).sum(1).argmin())]


def _chained(lenses: list[Lens], boards: list[dict[int, np.ndarray]]) -> list[Lens]:
    """Each camera is placed from the placed one with which it shares most sights."""
    poses = {0: np.eye(4)}
    while len(poses) < len(lenses):
        pairs = [(a, b) for a in poses for b in range(len(lenses)) if b not in poses]
        a, b = max(pairs, key=lambda pair: len(boards[pair[0]].keys() & boards[pair[1]].keys()))
        if not (shared := sorted(boards[a].keys() & boards[b].keys())):
            apart = ", ".join(lens.name for index, lens in enumerate(lenses) if index not in poses)
            raise UserError(
                f"{apart} never see the board at the same moment as the others. Show it to neighbours at once."
            )
        poses[b] = _typical([boards[b][moment] @ np.linalg.inv(boards[a][moment]) for moment in shared]) @ poses[a]
    return [replace(lens, pose=poses[index]) for index, lens in enumerate(lenses)]


@dataclass(frozen=True)
class Solution:
    lenses: list[Lens]
    boards: dict[int, Float[np.ndarray, "4 4"]]
    """Board to world, by moment."""
    errors: list[float]
    """Each camera's root mean square, in pixels."""


def _prior(lens: Lens) -> Float[np.ndarray, "7 15"]:
    """Rows that hold a lens near an ordinary one, which matters only for what the board leaves open.

    Each is divided by the change that costs as much as one pixel of error.
    """
    _, fy, cx, cy, _, k2, p1, p2, k3 = (unknowns := np.eye(LENS)[6:])
    side, squareness = lens.K[0, 0], unknowns[0] - fy
    return np.stack(
        [squareness / (0.001 * side), cx / (0.01 * side), cy / (0.01 * side), k2 / 0.3, p1 / 1e-3, p2 / 1e-3, k3 / 0.05]
    )


class _Bundle:
    def __init__(
        self, lenses: list[Lens], moments: list[int], points: np.ndarray, seen: Seen, good: np.ndarray
    ) -> None:
        self.lenses, self.points, self.seen = lenses, points, seen
        self.sights = [(view, slot, m) for slot, m in enumerate(moments) for view in np.flatnonzero(good[:, m])]
        self.priors = sparse.block_diag([*map(_prior, lenses), np.zeros((0, 6 * len(moments)))], "csr")

    def linearised(self, values: np.ndarray) -> tuple[np.ndarray, sparse.csr_array, np.ndarray]:
        """Each corner's error along x and y, their derivatives, and the camera of each."""
        errors, slopes, columns, views = [], [], [], []
        for view, slot, moment in self.sights:
            index = np.r_[LENS * view + np.arange(LENS), LENS * len(self.lenses) + 6 * slot + np.arange(6)]
            turn, shift, (fx, fy, cx, cy), distortion, board_turn, board_shift = np.split(
                values[index], [3, 6, 10, 15, 18]
            )
            whole_turn, whole_shift, *parts = cv2.composeRT(board_turn, board_shift, turn, shift)
            found, K = np.isfinite(self.seen[view, moment, :, 0]), np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
            pixels, slope = cv2.projectPoints(self.points[found], whole_turn, whole_shift, K, distortion)
            by_poses = slope[:, :6] @ np.block([parts[:4], parts[4:]])
            errors.append(pixels.reshape(-1, 2) - self.seen[view, moment, found])
            slopes.append(np.hstack([by_poses[:, 6:], slope[:, 6:], by_poses[:, :6]]))
            columns.append(np.tile(index, len(slope)))
            views.append(np.full(found.sum(), view))
        dense = np.vstack(slopes)
        starts = dense.shape[1] * np.arange(len(dense) + 1)
        matrix = sparse.csr_array((dense.ravel(), np.concatenate(columns), starts), (len(dense), len(values)))
        return np.vstack(errors), matrix, np.concatenate(views)

    def adjusted(self, values: np.ndarray) -> np.ndarray:
        """Levenberg-Marquardt on a soft absolute error."""
        resting, damping = self.priors @ values, 1e-3

        def cost(values: np.ndarray, errors: np.ndarray) -> float:
            soft = 2 * SOFT_PIXELS * np.sqrt(SOFT_PIXELS**2 + np.square(errors).sum(1))
            return float(soft.sum() + np.square(self.priors @ values - resting).sum())

        errors, slopes, _ = self.linearised(values)
        for _ in range(ROUNDS):
            weights = np.repeat(SOFT_PIXELS / np.sqrt(SOFT_PIXELS**2 + np.square(errors).sum(1)), 2)
            normal = (slopes.T @ (slopes * weights[:, None]) + self.priors.T @ self.priors).toarray()
            pull = slopes.T @ (weights * errors.ravel()) + self.priors.T @ (self.priors @ values - resting)
            trial = values - np.linalg.solve(normal + damping * np.diag(normal.diagonal()), pull)
            new_errors, new_slopes, _ = self.linearised(trial)
            if (gain := 1 - cost(trial, new_errors) / cost(values, errors)) > 0:
                values, errors, slopes, damping = trial, new_errors, new_slopes, max(damping / 5, 1e-9)
                if gain < 1e-6:
                    break
            else:
                damping *= 10
        return values


def solve(names: Sequence[str], sizes: Sequence[tuple[int, int]], points: np.ndarray, seen: Seen) -> Solution:
    """The world is about that of the first camera."""
    good = usable(points, seen)
    sights = [{m: seen[view, m] for m in np.flatnonzero(row).tolist()} for view, row in enumerate(good)]
    lenses = [_lone_lens(name, size, points, own) for name, size, own in zip(names, sizes, sights, strict=True)]
    boards = [{m: _board_pose(lens, points, own[m]) for m in own} for lens, own in zip(lenses, sights, strict=True)]
    lenses, moments = _chained(lenses, boards), np.flatnonzero(good.any(0)).tolist()
    placed = [
        _typical([np.linalg.inv(lens.pose) @ own[m] for lens, own in zip(lenses, boards, strict=True) if m in own])
        for m in moments
    ]
    cameras = [np.r_[_vector(lens.pose), lens.K[[0, 1, 0, 1], [0, 1, 2, 2]], lens.distortion] for lens in lenses]
    bundle = _Bundle(lenses, moments, points, seen, good)
    values = bundle.adjusted(np.concatenate([*cameras, *map(_vector, placed)]))
    errors, _, views = bundle.linearised(values)
    rows, poses = np.split(values, [LENS * len(lenses)])
    for view, row in enumerate(rows.reshape(-1, LENS)):
        K = np.array([[row[6], 0, row[8]], [0, row[7], row[9]], [0, 0, 1]])
        lenses[view] = replace(lenses[view], K=K, distortion=row[10:], pose=_matrix(row))
    spreads = np.sqrt(np.bincount(views, np.square(errors).sum(1)) / np.bincount(views))
    return Solution(lenses, dict(zip(moments, map(_matrix, poses.reshape(-1, 6)), strict=True)), spreads.tolist())
