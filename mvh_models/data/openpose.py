"""OpenPose's files, in any of the usual skeletons, as BODY_25."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float

from mvh_models.data.capture import list_names
from mvh_models.errors import UserError
from mvh_models.io.arrays import read_value, reading

People = Float[np.ndarray, "people keypoints 3"]
CONFIDENT = 0.3
NECK, HIPS, SHOULDERS, THIGHS, FACE = 1, 8, [2, 5], [9, 12], [0, 15, 16, 17, 18]
TRUNK = [*SHOULDERS, *THIGHS]
_COCO = [0, 16, 15, 18, 17, 5, 2, 6, 3, 7, 4, 12, 9, 13, 10, 14, 11]
PLACES = {
    "body_25": [*range(25)],
    "body_25b": [*_COCO, -1, -1, 19, 20, 21, 22, 23, 24],
    "halpe_26": [*_COCO, -1, -1, -1, 19, 22, 20, 23, 21, 24],
    "coco_17": _COCO,
    "coco_18": [*range(8), *range(9, 19)],
}
"""Where each keypoint goes in BODY_25; -1 for nowhere."""
PROBES, CLEARLY = 30, 2
"""Files per camera that tell the skeleton, and how many times wider the face must be in the wrong one."""


def as_body_25(people: People, skeleton: str) -> People:
    result = np.zeros((len(people), 26, 3))
    result[:, PLACES[skeleton]] = people
    for middle, pair in ((NECK, SHOULDERS), (HIPS, THIGHS)):
        if middle not in PLACES[skeleton]:
            result[:, middle] = np.c_[result[:, pair, :2].mean(1), result[:, pair, 2].min(1)]
    return result[:, :25] * (result[:, :25, 2:] > 0)


def extent(person: Float[np.ndarray, "keypoints 3"]) -> float:
    """The diagonal of the box of the confident keypoints."""
    points = person[person[:, 2] > CONFIDENT, :2]
    return float(np.linalg.norm(np.ptp(points, axis=0))) if len(points) else 0


def numbered_files(folder: Path) -> dict[int, Path]:
    """By frame, which is the last number in a file's name."""
    paths = [folder / name for name in list_names(folder)]
    numbered = [(re.findall(r"\d+", path.stem), path) for path in paths if path.suffix.lower() == ".json"]
    files = {int(numbers[-1]): path for numbers, path in numbered if numbers}
    if not files or len(files) < len(numbered):
        raise UserError(f"{folder} needs one JSON file a frame, with its number last.")
    return files


def _read(path: Path) -> list[np.ndarray]:
    content = read_value(path)
    with reading(path):
        listed = (person["pose_keypoints_2d"] for person in content["people"])
        return [np.nan_to_num(np.array(values, float).reshape(-1, 3)) for values in listed if len(values)]


def find_skeleton(probes: Sequence[Path], given: str | None, setting: str) -> str:
    """Two kinds have 25 keypoints. Read as the wrong one, a person's face is scattered over their body."""
    people = [person for path in probes for person in _read(path)]
    counts = {len(person) for person in people}
    if not (fitting := [name for name, places in PLACES.items() if {len(places)} == counts]):
        found = f"people with {' and '.join(map(str, counts))} keypoints" if counts else "nobody"
        raise UserError(f"{setting} holds {found}. It takes {', '.join(PLACES)}.")
    widths = {}
    for name in fitting:
        read = as_body_25(np.stack(people), name)
        shares = [extent(person[FACE]) / extent(person) for person in read if extent(person[FACE])]
        widths[name] = float(np.median(shares)) if shares else 1
    fitting = [name for name in fitting if widths[name] <= CLEARLY * min(widths.values())]
    if given and given not in fitting:
        raise UserError(f"{setting} holds {fitting[0]} and not {given}. Use skeleton={fitting[0]}.")
    if not given and len(fitting) > 1:
        raise UserError(f"Say which kind {setting} holds, with skeleton={' or '.join(fitting)}.")
    return given or fitting[0]


def read_people(path: Path | None, skeleton: str) -> People:
    """As BODY_25. A frame without a file shows nobody."""
    people, count = _read(path) if path else [], len(PLACES[skeleton])
    if any(len(person) != count for person in people):
        raise UserError(f"{path} does not have the {count} keypoints of the other files.")
    return as_body_25(np.reshape(people, (-1, count, 3)), skeleton)
