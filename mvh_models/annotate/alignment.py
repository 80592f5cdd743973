"""Aligning videos in time: at the right offset, keypoints in two views lie on each other's epipolar lines."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

from mvh_models.annotate.rig import Lens
from mvh_models.annotate.skeletons import People, extent
from mvh_models.annotate.triangulation import CONFIDENT, TOLERANCE
from mvh_models.errors import UserError

WINDOW = 6.0
"""Seconds compared at the start, and again at the end."""
CLEARLY = 0.75
"""An offset is believed if its error is below this share of another's."""
FEWEST = 40
"""Keypoints that must be seen in both views."""


@dataclass(frozen=True)
class Track:
    """The most prominent person in one view."""

    frames: Int[np.ndarray, "n"]
    rays: Float[np.ndarray, "n 25 3"]
    """In the world; NaN where not found."""
    position: Float[np.ndarray, "3"]

    @classmethod
    def of(cls, frames: Sequence[int], found: Sequence[People], lens: Lens) -> "Track":
        chosen = [max(people, key=lambda p: extent(p) * p[:, 2].sum(), default=np.zeros((25, 3))) for people in found]
        x, y, confidence = np.moveaxis(chosen, -1, 0)
        rays = np.stack([x, y, np.where(confidence > CONFIDENT, 1, np.nan)], -1) @ np.linalg.inv(lens.K).T
        return cls(np.array(frames), rays @ lens.pose[:3, :3], np.linalg.inv(lens.pose)[:3, 3])

    def at(self, frames: Int[np.ndarray, "m"]) -> Float[np.ndarray, "m 25 3"]:
        after = np.searchsorted(self.frames, frames).clip(1, len(self.frames) - 1)
        gaps = self.frames[after] - self.frames[after - 1]
        shares = (frames - self.frames[after - 1]) / gaps
        shares[(shares < 0) | (shares > 1) | (gaps > np.diff(self.frames).min())] = np.nan
        return self.rays[after - 1] + (self.rays[after] - self.rays[after - 1]) * shares[:, None, None]


def sampled_frames(length: int, fps: float, search: float, stride: int) -> list[int]:
    reach = (WINDOW + search) * fps
    return [frame for frame in range(0, length, stride) if min(frame, length - frame) < reach]


def _errors(first: Track, second: Track, lags: np.ndarray) -> Float[np.ndarray, "lags n 25"]:
    planes = np.cross(first.rays, second.position - first.position)
    planes /= np.linalg.norm(planes, axis=-1, keepdims=True)
    return np.stack([np.abs((second.at(first.frames + lag) * planes).sum(-1)) for lag in lags]).clip(max=3 * TOLERANCE)


def _ratios(errors: np.ndarray, rival: int) -> Float[np.ndarray, "lags"]:
    """Of each lag's error to the rival's, on the keypoints that both have."""
    shared = np.isfinite(errors) & np.isfinite(errors[rival])
    own, other = (np.where(shared, values, 0).sum((1, 2)) + 1e-9 for values in (errors, errors[rival]))
    counts = shared.sum((1, 2))
    return np.where(counts >= max(FEWEST, counts.max() / 2), own / other, 1)


def estimate_offsets(tracks: Sequence[Track], names: Sequence[str], reach: int) -> list[int]:
    """Each video's frame at the first one's frame 0. Without evidence, as when the person stands still, it is 0."""
    lags, offsets = np.arange(-reach, reach + 1), [0]
    if len(tracks[0].frames) < 2:
        return [0] * len(tracks)
    for track, name in zip(tracks[1:], names[1:], strict=True):
        errors = _errors(tracks[0], track, lags)
        halves = np.array_split(errors, 2, 1)
        early, late = (int(_ratios(half, reach).argmin()) for half in halves)
        gains = _ratios(halves[0], late)[early], _ratios(halves[1], early)[late]
        if abs(early - late) > 1 and max(gains) < CLEARLY:
            raise UserError(
                f"{name} drifts against {names[0]}: its offset is {lags[early]} frames at the start and "
                f"{lags[late]} at the end. Convert the videos to one constant rate, or cut shorter takes."
            )
        ratios = _ratios(errors, reach)
        offsets.append(int(lags[ratios.argmin()]) if ratios.min() < CLEARLY else 0)
    return offsets
