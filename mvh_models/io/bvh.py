"""Biovision hierarchy files."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from mvh_models.io.arrays import reading

MAX_BYTES = 200_000_000


@dataclass(frozen=True)
class Bvh:
    """In the file's own units and axes. Parents come before their children."""

    names: list[str]
    parents: list[int]
    rotations: Float[np.ndarray, "poses joints 3 3"]
    """In the world. Row 0 is the zero pose and the frames follow, as in `positions`."""
    positions: Float[np.ndarray, "poses joints 3"]
    fps: float


def _hierarchy(lines: list[list[str]]) -> tuple[list[str], list[int], np.ndarray, list[list[str]]]:
    names: list[str] = []
    parents: list[int] = []
    channels: list[list[str]] = []
    offsets, open_joints = [], [-1]
    for keyword, *words in lines:
        match keyword:
            case "root" | "joint" | "end":
                parents.append(open_joints[-1])
                open_joints.append(len(names))
                names.append("" if keyword == "end" else " ".join(words).strip("{ "))
                channels.append([])
            case "offset":
                offsets.append(words[:3])
            case "channels":
                channels[-1] = words[1:]
            case "}":
                open_joints.pop()
    return names, parents, np.array(offsets, float).reshape(len(names), 3), channels


def read_bvh(path: Path) -> Bvh:
    with reading(path):
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is over {MAX_BYTES // 10**6} MB")
        head, found, motion = path.read_text(encoding="utf-8-sig").lower().partition("frame time:")
        if not found:
            raise ValueError("it has no line `Frame Time:`")
        names, parents, offsets, channels = _hierarchy(list(filter(None, map(str.split, head.splitlines()))))
        seconds, *numbers = motion.split()
        width = sum(map(len, channels))
        if not numbers or not width or len(numbers) % width:
            raise ValueError(f"its {len(numbers)} numbers are not whole frames of {width} channels")
        frames = np.array(numbers, float).reshape(-1, width)
        if not np.isfinite(frames).all() or not 1e-4 < float(seconds) < 10:
            raise ValueError("its frame time or a channel is not a sensible number")

        count, columns = len(frames) + 1, iter(frames.T)
        rotations, positions = np.tile(np.eye(3), (count, len(names), 1, 1)), np.tile(offsets, (count, 1, 1))
        for joint, parent in enumerate(parents):
            for channel in channels[joint]:
                axis, values = "xyz".index(channel[0]), next(columns)
                if channel.endswith("position"):
                    positions[1:, joint, axis] = values
                else:
                    rotations[1:, joint] @= Rotation.from_rotvec(np.outer(values, np.eye(3)[axis]), True).as_matrix()
            if parent >= 0:
                positions[:, joint] = positions[:, parent] + np.matvec(rotations[:, parent], positions[:, joint])
                rotations[:, joint] = rotations[:, parent] @ rotations[:, joint]
        return Bvh(names, parents, rotations, positions, 1 / float(seconds))
