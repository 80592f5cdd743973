"""The clips of captures, labelled by a table, by their frames, or as the whole takes that `mvh synth` writes."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import groupby
from pathlib import Path
from typing import NoReturn

import numpy as np
from torch import Tensor

from mvh_models.action.clip import Clip, Skeletons, confident, projected
from mvh_models.action.settings import VIEWS
from mvh_models.body.clip import turn_to_y_up
from mvh_models.data.action_labels import Span, outfit_key, read_outfit_actions
from mvh_models.data.capture import Capture
from mvh_models.data.openpose import CONFIDENT
from mvh_models.data.views import spread
from mvh_models.errors import DataError, UserError
from mvh_models.io.arrays import read_arrays, reading

MOST_FRAMES, KEPT = 128, 32_768
"""Frames that are read of a clip, and views of clips that stay in memory."""


def ring_of(capture: Capture) -> list[int]:
    """The cameras nearest to eight directions 45 degrees apart, from the first camera on. Small rigs repeat some."""
    x, _, z = turn_to_y_up(capture.up.numpy()).apply(capture.poses[:, 2, :3].numpy().copy()).T
    azimuths = np.arctan2(x, z)
    wanted = azimuths[0] + np.arange(VIEWS) * 2 * np.pi / VIEWS
    return np.cos(wanted[:, None] - azimuths).argmax(1).tolist()


def _from_world(capture: Capture, points: Skeletons, dimensions: int, view: int) -> Skeletons:
    if dimensions == 2:
        return projected(points, capture.poses[ring_of(capture)[view]].numpy())
    return points @ turn_to_y_up(capture.up.numpy()).as_matrix().astype(np.float32).T


def _gathered(read: Callable[[str], Tensor | None], frames: Sequence[str]) -> Skeletons | None:
    found = [read(frame) for frame in frames]
    if (example := next((points for points in found if points is not None), None)) is None:
        return None
    return confident(np.stack([(0 * example if points is None else points).numpy() for points in found]), CONFIDENT)


@lru_cache(KEPT)
def _from_frames(capture: Capture, frames: tuple[str, ...], dimensions: int, view: int) -> Skeletons:
    """In 2D, what a detector found; failing that, the 3D keypoints as the camera would see them."""

    def detected(frame: str) -> Tensor | None:
        return capture.keypoints2d(frame, camera) if capture.image_file(frame, camera) else None

    if dimensions == 2:
        camera = capture.cameras[ring_of(capture)[view]]
        if (points := _gathered(detected, frames)) is not None:
            return points
    if (points := _gathered(capture.keypoints3d, frames)) is None:
        raise DataError(
            f"{capture.folder} has no keypoints from frame {frames[0]} to {frames[-1]}. "
            "MVHumanNet's first release has them and MVHumanNet++'s are not read; `mvh annotate` makes them."
        )
    return _from_world(capture, points, dimensions, view)


@lru_cache(KEPT)
def _from_take(capture: Capture, path: Path, dimensions: int, view: int) -> Skeletons:
    with reading(path):
        points = read_arrays(path, ["keypoints3d"])["keypoints3d"].astype(np.float32).reshape(-1, 25, 3)
    return _from_world(capture, points, dimensions, view)


def _in_span(capture: Capture, span: Span) -> list[str]:
    """Frames go by the number in their name. Those of the A-pose are counted apart."""
    numbers = ((frame, re.findall(r"\d+", frame)) for frame in capture.frames if not frame.startswith("A-"))
    return [frame for frame, found in numbers if found and span[0] <= int(found[-1]) <= span[1]]


def _clips_of(capture: Capture, spans: Sequence[Span] | None, dimensions: int) -> list[Clip]:
    clips, views = [], VIEWS if dimensions == 2 else 1
    if spans is not None:
        runs = [(span[2], _in_span(capture, span)) for span in spans]
    elif takes := sorted(capture.folder.glob("clips/[!.]*.npz")):
        for path in takes:
            with reading(path):
                action = str(read_arrays(path, ["action"])["action"])
            load = partial(_from_take, capture, path, dimensions)
            clips.append(Clip(f"{capture.name}/{path.stem}", action, load, views))
        return clips
    else:
        runs = [(action, list(frames)) for action, frames in groupby(capture.frames, capture.action) if action]
    for action, frames in runs:
        if frames:
            load = partial(_from_frames, capture, tuple(spread(frames, MOST_FRAMES)), dimensions)
            clips.append(Clip(f"{capture.name}/{frames[0]}", action, load, views))
    return clips


def captured_clips(captures: Sequence[Capture], labels: str | None, dimensions: int) -> list[Clip]:
    first = captures[0]
    if len(captures) == 1 and first.frames != type(first)(first.folder, first.options).frames:
        raise UserError(
            f"{first.folder} alone would be trained and tested on the same clips. Give two or more outfits."
        )
    table = read_outfit_actions(Path(labels), "model.labels") if labels else None
    clips = []
    for capture in captures:
        spans = None if table is None else table.get(outfit_key(capture.name), [])
        clips += _clips_of(capture, spans, dimensions)
    return clips


def refuse_unlabelled(captures: Sequence[Capture], labels: str | None) -> NoReturn:
    problem = f"model.labels={labels} covers no frame" if labels else "No action is labelled in any frame"
    raise DataError(
        f"{problem} of {captures[0].name}{' and the other outfits of its split' * (len(captures) > 1)}. "
        f"Give model.labels= a CSV file with rows like {captures[0].name},5,300,wave"
    )
