"""Giving a calibration its floor and its up, and checking it against the board."""

from dataclasses import replace

import cv2
import numpy as np
from scipy.spatial.distance import pdist, squareform
from scipy.spatial.transform import Rotation

from mvh_models.annotate.calibration.bundle import Seen, Solution
from mvh_models.annotate.rig import Lens
from mvh_models.annotate.triangulation import linear
from mvh_models.data.calibration import pose_matrix

FLAT, LOW = np.cos(np.radians(15)), 0.03
"""A board this near to the guessed level, and within these metres of the lowest, is taken to lie on the floor."""


def _guessed_up(lenses: list[Lens]) -> np.ndarray:
    """Cameras are seldom rolled, so their x axes are level; their tilt only settles what that leaves open."""
    rights, downs = (np.array([lens.pose[axis, :3] for lens in lenses]) for axis in (0, 1))
    up = np.linalg.solve(rights.T @ rights + 0.05 * len(lenses) * np.eye(3), -downs.mean(0))
    return up / np.linalg.norm(up)


def grounded(solution: Solution, points: np.ndarray, floor: int | None) -> tuple[list[Lens], int | None]:
    """With z up from the floor under the board's mean place; and the moment at which the board lay on the floor."""
    corners = {moment: points @ pose[:3, :3].T + pose[:3, 3] for moment, pose in solution.boards.items()}
    up = _guessed_up(solution.lenses)
    if floor is None:
        heights = {moment: float((own @ up).mean()) for moment, own in corners.items()}
        flat = [moment for moment, pose in solution.boards.items() if abs(pose[:3, 2] @ up) > FLAT]
        floor = next(
            (m for m in sorted(flat, key=heights.__getitem__) if heights[m] < min(heights.values()) + LOW), None
        )
    if floor is not None:
        board, eyes = solution.boards[floor], [np.linalg.inv(lens.pose)[:3, 3] for lens in solution.lenses]
        up = board[:3, 2] * np.sign((np.mean(eyes, 0) - board[:3, 3]) @ board[:3, 2])
    every = np.vstack(list(corners.values()))
    level = (every @ up).min() if floor is None else (corners[floor] @ up).mean()
    origin = every.mean(0) + (level - every.mean(0) @ up) * up
    to_old = pose_matrix(Rotation.align_vectors(up, [0, 0, 1])[0].as_matrix(), origin)
    return [replace(lens, pose=lens.pose @ to_old) for lens in solution.lenses], floor


def checked(lenses: list[Lens], points: np.ndarray, seen: Seen) -> dict[str, float]:
    """With each corner that two cameras see triangulated freely: its error in the pictures, and the squares' sides."""
    found = np.isfinite(seen[..., 0]).transpose(1, 2, 0)
    flat = [np.nan_to_num(own).reshape(-1, 1, 2) for own in seen]
    straight = [cv2.undistortImagePoints(own, lens.K, lens.distortion) for own, lens in zip(flat, lenses, strict=True)]
    pixels = np.stack([own.reshape(seen.shape[1:]) for own in straight], 2)
    solved = found.sum(-1) >= 2
    corners = linear(np.stack([lens.projection for lens in lenses]), pixels, found.astype(float))
    errors = []
    for view, lens in enumerate(lenses):
        if (used := solved & found[..., view]).any():
            drawn = cv2.projectPoints(
                corners[used], lens.pose[:3, :3].copy(), lens.pose[:3, 3], lens.K, lens.distortion
            )
            errors.append(drawn[0].reshape(-1, 2) - seen[view][used])
    a, b = np.nonzero(np.triu(squareform(pdist(points) < 1.01 * pdist(points).min())))
    sides = 1000 * np.linalg.norm(corners[:, a] - corners[:, b], axis=-1)[solved[:, a] & solved[:, b]]
    error = np.sqrt(np.square(np.vstack(errors)).sum(1).mean())
    return {"error_px": float(error), "square_mm": float(sides.mean()), "square_spread_mm": float(sides.std())}
