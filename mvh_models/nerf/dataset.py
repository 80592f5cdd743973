"""Training samples: a scene, and rays of other views that pass through its visual hull."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from mvh_models.data.around import draw_around
from mvh_models.data.capture import Capture
from mvh_models.data.splits import without_depth
from mvh_models.geometry.batch import map_tensors
from mvh_models.geometry.camera import Camera
from mvh_models.nerf.rays import Rays
from mvh_models.nerf.scene import Anchors, Scene, build_scene
from mvh_models.nerf.settings import NerfSettings


@dataclass(frozen=True)
class Bodies:
    """Where a family gets the body of a frame, in the capture's world."""

    of: Callable[[Capture, str], Anchors | None] = lambda *_: None
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class TrainingSample:
    scene: Scene
    rays: Rays
    colours: Float[Tensor, "*batch 3 rays"]
    coverage: Float[Tensor, "*batch rays"]
    depth: Float[Tensor, "*batch rays"]
    """In cubes; 0 off the person and where unknown."""
    jitter: Float[Tensor, "*batch rays samples"]


def _pixels_near(
    points: Tensor, camera: Camera, side: int, count: int, rng: np.random.Generator
) -> Int[Tensor, "count"]:
    """Drawn evenly from those squares of a `side` by `side` grid over the picture that hold a point."""
    column, row = camera.resized(side, side).project(points)[0].clamp(0, side - 1).long().numpy().T
    squares = np.divmod(rng.choice(np.flatnonzero(np.bincount(row * side + column)), count), side)
    rows, columns = ((np.stack(squares) + rng.random((2, count))) * camera.width / side).astype(np.int64)
    return torch.from_numpy(rows * camera.width + columns)


class RaysAround:
    def __init__(self, captures: Sequence[Capture], settings: NerfSettings, bodies: Bodies, samples: int) -> None:
        self.captures = captures if settings.solid else without_depth(captures)
        self.settings, self.bodies, self.samples, self.notes = settings, bodies, samples, bodies.notes

    def __len__(self) -> int:
        return len(self.captures)

    def draw(self, index: int, rng: np.random.Generator, stage: str) -> tuple[str, TrainingSample]:
        capture, settings = self.captures[index], self.settings
        drawn = draw_around(
            capture, settings.views, settings.angles, settings.targets, settings.net.size, settings.faults, rng
        )
        scene = build_scene(drawn.name, drawn.sources, self.bodies.of(capture, drawn.frame), settings)
        targets, centres = drawn.truth[: settings.targets], scene.centres()
        pixels = torch.stack(
            [
                _pixels_near(centres, targets.camera[target], settings.net.cells, settings.rays, rng)
                for target in range(settings.targets)
            ]
        )

        def picked(maps: Float[Tensor, "targets h w"]) -> Tensor:
            return maps.flatten(1).gather(1, pixels).flatten()

        return drawn.name, TrainingSample(
            scene,
            map_tensors(Rays.through(targets.camera, pixels), lambda rows: rows.flatten(0, 1)),
            torch.stack([picked(plane) for plane in targets.image.unbind(1)]),
            picked(targets.mask),
            picked(targets.depth) / scene.sources.cube.side,
            torch.from_numpy(rng.random((pixels.numel(), self.samples), np.float32)),
        )
