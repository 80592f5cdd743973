"""Keypoints that a detector found in one picture, in EasyMocap's files or OpenPose's."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Float

from mvh_models.io.arrays import read_value, reading


@dataclass(frozen=True)
class Detection:
    points: Float[np.ndarray, "25 3"]
    """BODY_25 positions, with pixel centres at whole numbers, and confidences."""
    size: tuple[int, int] | None
    """Width and height of the picture that they were found in, where the file says."""


def read_detection(path: Path | None) -> Detection | None:
    """The most confident person of the file."""
    if path is None:
        return None
    content = read_value(path)
    with reading(path):
        group, key = ("people", "pose_keypoints_2d") if "people" in content else ("annots", "keypoints")
        people = [np.array(person[key], float).reshape(25, 3) for person in content[group] if person[key]]
        size = (content["width"], content["height"]) if content.get("width") and content.get("height") else None
    return Detection(max(people, key=lambda points: points[:, 2].sum()), size) if people else None
