"""Reading a recording to label, and writing down what was found in it."""

import csv
import io
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import Float
from torch import Tensor

from mvh_models.action.clip import Skeletons, confident
from mvh_models.action.layouts import Layout
from mvh_models.data.action_labels import Span
from mvh_models.data.capture import list_names
from mvh_models.data.openpose import CONFIDENT, PROBES, People, extent, find_skeleton, numbered_files, read_people
from mvh_models.data.views import spread
from mvh_models.errors import UserError
from mvh_models.io.images import to_tensor

MOST_FRAMES = 100_000
FEWEST_JOINTS = 6
REACH, REACH_PER_FRAME = 0.25, 0.02
"""How far a person's joints may lie from where they were last found, as shares of the person's size."""
SIDE, POSES = 160, 6


def _followed(frames: Sequence[People]) -> Skeletons:
    """The person who is largest over the whole recording. Each joins the nearest track within reach."""
    tracks: list[dict[int, np.ndarray]] = []
    for frame, found in enumerate(frames):
        people = [person for person in found if (person[:, 2] > CONFIDENT).sum() >= FEWEST_JOINTS]
        matches = []
        for track in tracks:
            last = next(reversed(track))
            reach = extent(track[last]) * (REACH + REACH_PER_FRAME * (frame - last))
            for index, person in enumerate(people):
                both = np.minimum(person[:, 2], track[last][:, 2]) > CONFIDENT
                gaps = np.linalg.norm((person - track[last])[both, :2], axis=1)
                if both.any() and gaps.mean() <= reach:
                    matches.append((gaps.mean(), index, track))
        free = dict(enumerate(people))
        for _, index, track in sorted(matches, key=lambda match: match[0]):
            if index in free and frame not in track:
                track[frame] = free.pop(index)
        tracks += [{frame: person} for person in free.values()]
    keypoints = np.zeros((len(frames), 25, 3))
    for frame, person in max(tracks, key=lambda track: sum(map(extent, track.values())), default={}).items():
        keypoints[frame] = person
    return confident(keypoints, CONFIDENT)


def read_recording(folder: Path, skeleton: str | None) -> tuple[Skeletons, int]:
    """One person's BODY_25 in a folder of OpenPose files, and the number of the first frame."""
    names = list_names(folder)
    if names and all((folder / name).is_dir() for name in names):
        raise UserError(f"input={folder} holds only folders. Name that of one camera, such as {folder / names[0]}.")
    files = numbered_files(folder)
    frames = range(min(files), max(files) + 1)
    if len(frames) > MOST_FRAMES:
        raise UserError(f"input={folder} spans {len(frames)} frames. Label at most {MOST_FRAMES} at once.")
    skeleton = find_skeleton(spread(list(files.values()), PROBES), skeleton, f"input={folder}")
    return _followed([read_people(files.get(frame), skeleton) for frame in frames]), frames[0]


def stretches(points: Skeletons, window: int | None) -> list[range]:
    """Of about equal length, without those that show nobody."""
    count = max(round(len(points) / (window or len(points))), 1)
    every = [range(*ends) for ends in pairwise(len(points) * index // count for index in range(count + 1))]
    return [frames for frames in every if np.isfinite(points[frames]).all(2).any()]


def as_table(spans: Sequence[Span]) -> str:
    """As `mvh annotate` reads it. Neighbours with one action are joined."""
    joined: list[Span] = []
    for first, last, action in spans:
        continues = joined and joined[-1][1:] == (first - 1, action)
        joined.append((joined.pop()[0] if continues else first, last, action))
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([("first frame", "last frame", "action"), *joined])
    return text.getvalue()


def strip(points: Skeletons, layout: Layout, caption: str) -> Float[Tensor, "3 h w"]:
    """A few poses of a prepared clip, side by side."""
    picture = np.full((SIDE + 24, SIDE * POSES, 3), 255, np.uint8)
    flat = points[..., :2] * [1, -1 if points.shape[2] == 3 else 1]
    for column, pose in enumerate(flat[np.linspace(0, len(flat) - 1, POSES).round().astype(int)]):
        pixels = ((0.46 * pose + [column + 0.5, 0.5]) * SIDE + [0, 22]).round().astype(int).tolist()
        for joint, (parent, twin) in enumerate(zip(layout.parents, layout.mirrored, strict=True)):
            colour = (
                (60, 60, 60) if twin == joint else (220, 90, 40) if (joint, twin) in layout.sides else (40, 110, 210)
            )
            cv2.line(picture, pixels[joint], pixels[parent], colour, 2, cv2.LINE_AA)
    cv2.putText(picture, caption, (6, 16), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (0, 0, 0), 1, cv2.LINE_AA)
    return to_tensor(picture)
