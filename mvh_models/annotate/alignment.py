"""Aligning videos in time: at the right offset, keypoints in two views lie on each other's epipolar lines."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from jaxtyping import Float, Int
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from mvh_models.annotate.rig import Lens
from mvh_models.annotate.triangulation import TOLERANCE
from mvh_models.data.openpose import CONFIDENT, People, extent
from mvh_models.errors import UserError

WINDOW = 6.0
"""Seconds compared at the start, in the middle and at the end."""
CLEARLY = 0.75
"""An offset is believed if its error is below this share of another's."""
FOLLOWED = 3
FEWEST = 40
"""Keypoints that must be seen in both views."""


@dataclass(frozen=True)
class Track:
    """One person in one view."""

    frames: Int[np.ndarray, "n"]
    rays: Float[np.ndarray, "n 25 3"]
    """In the world; NaN where not found."""
    position: Float[np.ndarray, "3"]

    def at(self, frames: Int[np.ndarray, "m"]) -> Float[np.ndarray, "m 25 3"]:
        after = np.searchsorted(self.frames, frames).clip(1, len(self.frames) - 1)
        gaps = self.frames[after] - self.frames[after - 1]
        shares = (frames - self.frames[after - 1]) / gaps
        shares[(shares < 0) | (shares > 1) | (gaps > np.diff(self.frames).min())] = np.nan
        return self.rays[after - 1] + (self.rays[after] - self.rays[after - 1]) * shares[:, None, None]


def sampled_frames(length: int, fps: float, search: float, stride: int) -> list[int]:
    reach = (WINDOW + search) * fps
    return [at for at in range(0, length, stride) if min(at, length - at, 2 * abs(at - length / 2)) < reach]


def _errors(first: Track, second: Track, lags: np.ndarray) -> Float[np.ndarray, "lags n 25"]:
    planes = np.cross(first.rays, second.position - first.position)
    planes /= np.linalg.norm(planes, axis=-1, keepdims=True)
    return np.stack([np.abs((second.at(first.frames + lag) * planes).sum(-1)) for lag in lags]).clip(max=3 * TOLERANCE)


def _ratios(errors: np.ndarray, rival: int) -> Float[np.ndarray, "lags"]:
    """Of each lag's error to the rival's, on the keypoints that both have."""
    shared = np.isfinite(errors) & np.isfinite(errors[rival])
    own, other = (np.where(shared, values, 0).sum((1, 2)) + 1e-9 for values in (errors, errors[rival]))
    counts = shared.sum((1, 2))
    return np.where(counts >= FEWEST, own / other, 1)


def view_tracks(frames: Sequence[int], found: Sequence[People], lens: Lens) -> list[Track]:
    """The largest few people, each followed to whoever is nearest in the next frame."""
    table, places = np.zeros((FOLLOWED, len(frames), 25, 3)), np.full((FOLLOWED, 2), 1e5)
    for index, people in enumerate(found):
        if largest := sorted(filter(extent, people), key=extent, reverse=True)[:FOLLOWED]:
            centres = np.array([np.median(person[person[:, 2] > CONFIDENT, :2], 0) for person in largest])
            own, slots = linear_sum_assignment(cdist(centres, places))
            table[slots, index], places[slots] = np.array(largest)[own], centres[own]
    x, y, confidence = np.moveaxis(table[table.any((1, 2, 3))], -1, 0)
    rays = np.stack([x, y, np.where(confidence > CONFIDENT, 1, np.nan)], -1) @ np.linalg.inv(lens.K).T
    return [Track(np.array(frames), own @ lens.pose[:3, :3], np.linalg.inv(lens.pose)[:3, 3]) for own in rays]


def _means(errors: np.ndarray) -> Float[np.ndarray, "lags"]:
    counts = np.isfinite(errors).sum((1, 2))
    return np.where(counts >= max(FEWEST, counts.max() / 2), np.nansum(errors, (1, 2)) / counts.clip(1), np.inf)


def _contrast(errors: np.ndarray) -> float:
    """How much the offset matters, if there is one at which two tracks are one person."""
    means = _means(errors)
    if means.min() > 2 * TOLERANCE or means.min() > CLEARLY * (worst := means[np.isfinite(means)].max()):
        return 0
    return float(worst - means.min()) if 0 < means.argmin() < len(means) - 1 else 0


def estimate_offsets(tracks: Sequence[Sequence[Track]], names: Sequence[str], reach: int) -> list[int | None]:
    """Each video's frame at the first one's frame 0; None without evidence, as when the person stands still."""
    lags, offsets = np.arange(-reach, reach + 1), list[int | None]([0])
    for own, name in zip(tracks[1:], names[1:], strict=True):
        pairs = (_errors(first, second, lags) for first, second in product(tracks[0], own) if len(first.frames) > 1)
        if (errors := max(pairs, key=_contrast, default=None)) is None or not _contrast(errors):
            offsets.append(None)
            continue
        best, halves = int(_means(errors).argmin()), np.array_split(errors, 2, 1)
        early, late = (int(_means(half).argmin()) for half in halves)
        gain = min(_ratios(half, best)[lag] for half, lag in zip(halves, (early, late), strict=True))
        if abs(early - late) > 1 and gain < CLEARLY and max(_means(half).min() for half in halves) < TOLERANCE:
            raise UserError(
                f"{name} drifts against {names[0]}: its offset is {lags[early]} frames at the start and "
                f"{lags[late]} at the end. Convert the videos to one constant rate, or cut shorter takes."
            )
        offsets.append(int(lags[best]) if _ratios(errors, reach)[best] < CLEARLY else 0)
    return offsets
