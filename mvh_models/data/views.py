"""Choosing views by where the cameras stand, whatever they are called."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, TypeVar

import numpy as np
from jaxtyping import Float
from torch import Tensor

from mvh_models.config import EvalSettings
from mvh_models.data.capture import Capture, View
from mvh_models.data.crop import Subject, locate
from mvh_models.errors import DataError, UserError

ANGLE_TOLERANCE = 3.0
"""Pairs this many degrees worse than the best still count as a match."""
SMALLEST_ANGLE = 3.0
DEPTH_PROBES = 200
"""Outfits that are searched for depth maps; on a network disk, searching all would take minutes."""
T = TypeVar("T")


@dataclass(frozen=True)
class Located:
    views: list[View]
    subject: Subject


@dataclass(frozen=True)
class ViewChoice:
    """Which views of a frame go in, and which one is to be predicted."""

    capture: Capture
    frame: str
    sources: tuple[str, ...]
    target: str
    problem: str | None = None
    """Why nothing could be chosen from this capture."""

    @property
    def name(self) -> str:
        return f"{self.capture.name}/{self.frame}/{self.target}".rstrip("/")

    def load(self) -> tuple[Located, View]:
        """The sources and the target. What raises here is left out of the scores of every method alike."""
        if self.problem:
            raise DataError(self.problem)
        *sources, target = (self.capture.view(self.frame, name) for name in (*self.sources, self.target))
        located = Located(sources, locate(sources))
        target.person()
        return located, target

    def details(self) -> dict[str, Any]:
        return {"outfit": self.capture.name, "frame": self.frame, "sources": self.sources, "target": self.target}


def angles_between(directions: Float[Tensor, "n 3"]) -> np.ndarray:
    """Degrees between every two unit vectors."""
    vectors = directions.numpy().astype(np.float64)
    return np.degrees(np.arccos((vectors @ vectors.T).clip(-1, 1)))


def _pick(rng: np.random.Generator, misfit: np.ndarray) -> int:
    return int(rng.choice(np.flatnonzero(misfit <= misfit.min() + ANGLE_TOLERANCE)))


def choose_views(
    capture: Capture, frame: str, count: int, angles: tuple[float, float], rng: np.random.Generator
) -> ViewChoice:
    """`count` sources whose neighbours are within `angles` of each other, or as near that as the rig allows.

    The target lies between two sources where a camera does, and else nearest to them; with no camera to spare it is
    a source.
    """
    if len(capture.cameras) < count:
        raise DataError(
            f"{capture.folder} has {len(capture.cameras)} cameras, and {count} source views are needed "
            "(model.views and eval.views set their number)."
        )
    between = angles_between(capture.poses[:, 2, :3])
    misfit = np.maximum(angles[0] - between, between - angles[1]).clip(0) + 360 * (between < SMALLEST_ANGLE)
    misfit += 360 * np.eye(len(between))
    sources = list(divmod(_pick(rng, misfit), len(between)))
    while len(sources) < count:
        nearest_source = np.array(sources)[between[sources].argmin(0)]
        sources.append(_pick(rng, misfit[nearest_source, range(len(between))]))
    # The way from one source to another is no longer through a camera that lies between them.
    pairs = [(a, b) for i, a in enumerate(sources) for b in sources[:i] if a == sources[1] or between[a, b] < 120]
    detour = np.min([between[a] + between[b] - between[a, b] for a, b in pairs], axis=0)
    detour[sources] = 1000
    names = capture.cameras
    return ViewChoice(capture, frame, tuple(names[index] for index in sources), names[_pick(rng, detour / 3)])


def random_frame(capture: Capture, rng: np.random.Generator) -> str:
    if not capture.frames:
        raise DataError(f"{capture.folder} has no pictures.")
    return capture.frames[int(rng.integers(len(capture.frames)))]


def spread(items: Sequence[T], most: int) -> list[T]:
    """Up to `most` items, evenly spaced."""
    count = min(len(items), most)
    return [items[int((index + 0.5) * len(items) / count)] for index in range(count)]


def count_without_depth(captures: Sequence[Capture]) -> tuple[int, int]:
    """How many outfits have no depth maps, and how many were looked at."""
    probed = spread(captures, DEPTH_PROBES)
    return sum(capture.depth_folder is None for capture in probed), len(probed)


def held_out_views(captures: Sequence[Capture], settings: EvalSettings, limit: int) -> list[ViewChoice]:
    """The views to score. They depend on the data and the protocol, never on a model or a run's seed."""
    outfits = spread(captures, limit)
    choices: dict[str, ViewChoice] = {}
    for capture in outfits:
        share = limit // len(outfits)
        try:
            if not capture.frames:
                raise DataError(f"{capture.folder} has no pictures.")
            frames = spread(capture.frames, share)
            for frame, repeat in product(frames, range(share // len(frames))):
                rng = np.random.default_rng([repeat, *f"{capture.name}/{frame}".encode()])
                angles = settings.angle, max(settings.widest or 0, settings.angle)
                choice = choose_views(capture, frame, settings.views, angles, rng)
                choices.setdefault(choice.name, choice)
        except UserError as error:
            choices[capture.name] = ViewChoice(capture, "", (), "", problem=str(error))
    return list(choices.values())
