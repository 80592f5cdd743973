"""Labels for which the layout of MVHumanNet++ has no place: `labels.json` and `labels/FRAME.npz` in an outfit."""

from dataclasses import dataclass
from pathlib import Path

import torch
from jaxtyping import Float
from torch import Tensor

from mvh_models.config import check_format
from mvh_models.data.captions import tidied
from mvh_models.io.arrays import read_arrays, read_value, reading

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Labels:
    person: str | None
    caption: str | None
    actions: dict[str, str | None]
    """By frame."""
    attributes: dict[str, str]
    up: list[float] | None = None


def read_labels(outfit: Path) -> Labels:
    """A file of that name without a format version is the user's own, and says nothing."""
    content = read_value(path) if (path := outfit / "labels.json").is_file() else None
    if not isinstance(content, dict) or "format_version" not in content:
        return Labels(None, None, {}, {})
    with reading(path):
        check_format(path, content.get("format_version"), FORMAT_VERSION)
        actions = {frame: entry.get("action") for frame, entry in content.get("frames", {}).items()}
        up = [float(value) for value in content.get("up") or ()] or None
        caption = tidied(content.get("caption") or "")
        return Labels(content.get("person"), caption, actions, dict(content.get("attributes", {})), up)


def read_keypoints3d(outfit: Path, frame: str) -> Float[Tensor, "25 4"] | None:
    if not (path := outfit / "labels" / f"{frame}.npz").is_file():
        return None
    with reading(path):
        return torch.from_numpy(read_arrays(path, ["keypoints3d"])["keypoints3d"]).float().view(25, 4)


def read_keypoints2d(outfit: Path, frame: str, camera: str) -> Float[Tensor, "25 3"] | None:
    if not (path := outfit / "labels" / f"{frame}.npz").is_file():
        return None
    arrays = read_arrays(path, ["cameras", "keypoints2d"])
    with reading(path):
        points = dict(zip(arrays["cameras"], arrays["keypoints2d"], strict=True)).get(camera)
        return None if points is None else torch.from_numpy(points).float().view(25, 3)
