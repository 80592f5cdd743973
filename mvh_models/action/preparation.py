"""From clips of any length, place and size to what a network takes."""

from collections.abc import Sequence

import numpy as np
import torch
from jaxtyping import Float
from scipy.spatial.transform import Rotation
from torch import Tensor

from mvh_models.action.clip import Skeletons
from mvh_models.action.layouts import Layout
from mvh_models.action.settings import Augmentation, GraphNet, Stream
from mvh_models.errors import DataError

Clips = Float[Tensor, "*groups clips frames joints dimensions"]


def completed(points: Skeletons, layout: Layout, name: str) -> Skeletons:
    """Across a gap a joint moves with its parent. One that is never found sits on it, or as the root amid the rest."""
    if (found := np.isfinite(points).all(2)).all():
        return points
    if not found.any():
        raise DataError(f"{name} has no keypoints in any frame.")
    points, times = points.copy(), np.arange(len(points))
    for joint in sorted(np.flatnonzero(~found.all(0)).tolist(), key=layout.depth):
        known, parent = found[:, joint], layout.parents[joint]
        if parent == joint and not known.any():
            known = found.any(1)
            points[known, joint] = np.nanmean(points[known], 1)
        origin = np.zeros_like(points[:, 0]) if parent == joint else points[:, parent]
        bones = (points[:, joint] - origin)[known]
        points[:, joint] = origin
        if known.any():
            points[:, joint] += np.transpose([np.interp(times, times[known], axis) for axis in bones.T])
    return points


def _sampled(clips: Sequence[Skeletons], times: Float[np.ndarray, "clips frames"]) -> np.ndarray:
    """`times` go from 0 to 1."""
    lengths = np.array([len(clip) for clip in clips])[:, None]
    places, starts, frames = times * (lengths - 1), lengths.cumsum(0) - lengths, np.concatenate(clips)
    before = places.astype(int)
    first, second = frames[starts + before], frames[starts + np.minimum(before + 1, lengths - 1)]
    return first + (second - first) * (places - before).astype(np.float32)[..., None, None]


def _fitted(points: np.ndarray, net: GraphNet) -> np.ndarray:
    by_axis = np.ascontiguousarray(points.reshape(len(points), -1, net.dimensions).mT)
    low, high = by_axis.min(2)[:, None, None], by_axis.max(2)[:, None, None]
    span = high - low if net.scaling == "axes" else (high - low).max(3, keepdims=True)
    return ((2 * points - low - high) / span.clip(1e-6)).astype(np.float32)


def prepared(clips: Sequence[Skeletons], net: GraphNet) -> Clips:
    return torch.from_numpy(_fitted(_sampled(clips, np.linspace(0, 1, net.frames)[None]), net))


def augmented(clips: Sequence[Skeletons], net: GraphNet, augment: Augmentation, rng: np.random.Generator) -> Clips:
    count, layout = len(clips), net.tree
    even, uneven = np.linspace(0, 1, net.frames), np.sort(rng.random((count, net.frames)))
    share = rng.uniform(augment.shortest, 1, (count, 1))
    points = _sampled(clips, rng.uniform(0, 1 - share) + share * (even + augment.uneven * (uneven - even)))

    angles = rng.uniform(-1, 1, (count, 2)) * [augment.turn, augment.tilt]
    axes, angles = ("yx", angles) if net.dimensions == 3 else ("z", angles[:, 1:])
    turns = Rotation.from_euler(axes, angles, degrees=True).as_matrix()[:, : net.dimensions, : net.dimensions]
    points = (points.reshape(count, -1, net.dimensions) @ turns.mT.astype(np.float32)).reshape(points.shape)
    if augment.mirror:
        chosen = rng.random(count) < 0.5
        points[chosen] = points[chosen][:, :, layout.mirrored]
        points[chosen, ..., 0] *= -1
    if augment.noise:
        points = _fitted(points, net)
        points += rng.uniform(0, augment.noise, (count, 1, 1, 1)) * rng.standard_normal(points.shape, np.float32)
    for part in layout.optional:
        chosen = rng.random(count) < augment.missing
        for joint in part:
            points[chosen, :, joint] = points[chosen, :, layout.parents[joint]]
    return torch.from_numpy(_fitted(points, net))


def as_stream(points: Clips, stream: Stream, layout: Layout) -> Clips:
    if stream.startswith("bone"):
        points = points - points.index_select(-2, torch.tensor(layout.parents, device=points.device))
    return points.diff(dim=-3, append=points[..., -1:, :, :]) if stream.endswith("motion") else points
