"""Pictures with boxes around their people, wherever they come from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, get_args

import numpy as np
import torch
from jaxtyping import Bool, UInt8

from mvh_models.geometry.boxes import Boxes

Pose = Literal["bent", "kneeling", "lying", "occlusion", "sitting", "upright"]
POSES: tuple[Pose, ...] = get_args(Pose)
"""MPHB's classes. They are of whole pictures."""
Split = Literal["train", "validation", "test"]


def as_boxes(rows: Sequence[Sequence[float]] = ()) -> Boxes:
    return torch.tensor(rows, dtype=torch.float32, device="cpu").view(len(rows), 4)


def box_of(mask: Bool[np.ndarray, "h w"]) -> list[float]:
    rows, columns = np.flatnonzero(mask.any(1)), np.flatnonzero(mask.any(0))
    return [columns[0], rows[0], columns[-1] + 1, rows[-1] + 1]


@dataclass(frozen=True)
class Labelled:
    pixels: UInt8[np.ndarray, "h w 3"]
    people: Boxes
    crowds: Boxes = field(default_factory=as_boxes)
    """Where people are too many to have boxes of their own."""
    pose: Pose | None = None


@dataclass(frozen=True)
class Entry:
    name: str
    load: Callable[[], Labelled]
