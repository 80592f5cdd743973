"""The tube that cloth forms round a part of the body: convex across, and narrowing only slowly as it hangs."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from scipy.ndimage import gaussian_filter1d, map_coordinates

from mvh_models.synthetic.figure import Points

SIDES = 32
ANGLES = np.linspace(-np.pi, np.pi, SIDES, endpoint=False)
SPACING = 0.015
"""Metres between cross-sections."""
STEEPEST = 1.2
"""The slope at which cloth rises to meet a bulge below it."""


def _across(axis: int) -> list[int]:
    return [1 - axis, 2]


@dataclass(frozen=True)
class Hull:
    """About the x axis (0) or the y axis (1). Angle 0 faces forward."""

    axis: int
    start: float
    centres: Float[np.ndarray, "levels 2"]
    radii: Float[np.ndarray, "levels sides"]

    @classmethod
    def around(cls, points: Points, taper: float, axis: int = 1, hangs: int = -1, beyond: float = 0) -> "Hull":
        """`taper` is the most it narrows per metre in the direction `hangs`, where it goes `beyond` the points."""
        along = points[:, axis]
        start = along.min() - beyond * (hangs < 0)
        levels = np.arange(start, along.max() + beyond * (hangs > 0) + SPACING, SPACING)
        directions = np.stack([np.sin(ANGLES), np.cos(ANGLES)], -1)
        reach = np.full((len(levels), SIDES), -9.0)
        np.maximum.at(reach, np.rint((along - start) / SPACING).astype(int), points[:, _across(axis)] @ directions.T)
        downstream = hangs * (levels[:, None] - levels)
        slack = np.where(downstream > 0, taper * downstream, -STEEPEST * downstream)
        reach = gaussian_filter1d((reach - slack[..., None]).max(1), 0.8, axis=0, mode="nearest")
        centres = reach @ directions * (2 / SIDES)
        cosines = np.cos(ANGLES[:, None] - ANGLES)
        distances = (reach - centres @ directions.T).clip(0.002)[:, None] / cosines.clip(1e-3)
        return cls(axis, start, centres, distances.min(-1))

    def _centres_at(self, along: np.ndarray) -> np.ndarray:
        rows = (along - self.start) / SPACING
        return np.stack([np.interp(rows, range(len(self.centres)), column) for column in self.centres.T], -1)

    def at(self, along: np.ndarray, angle: np.ndarray, ease: np.ndarray | float = 0) -> Float[np.ndarray, "... 3"]:
        """Points `ease` outside the tube."""
        along, angle = np.broadcast_arrays(along, angle)
        rows = ((along - self.start) / SPACING).clip(0, len(self.radii) - 1)
        radii = map_coordinates(self.radii, [rows, (angle + np.pi) * (SIDES / 2 / np.pi)], order=1, mode="grid-wrap")
        points = np.zeros((*along.shape, 3), np.float32)
        points[..., self.axis] = along
        outward = np.stack([np.sin(angle), np.cos(angle)], -1)
        points[..., _across(self.axis)] = self._centres_at(along) + outward * (radii + ease)[..., None]
        return points

    def pull(self, points: Points, shares: Float[np.ndarray, "n"]) -> Points:
        """Offsets that take each point its share of the way to the tube."""
        near = points[shares > 0]
        sideways, forward = (near[:, _across(self.axis)] - self._centres_at(near[:, self.axis])).T
        offsets = np.zeros_like(points)
        offsets[shares > 0] = self.at(near[:, self.axis], np.arctan2(sideways, forward)) - near
        return offsets * shares[:, None]
