"""What a NeRF is given: the sources, the cells that their masks allow, and for some a body. All in the cube's frame."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from jaxtyping import Float, UInt8
from torch import Tensor

from mvh_models.data.crop import PERSON_SIZES
from mvh_models.data.cube import HALF_DIAGONAL, Cube, Sources
from mvh_models.errors import DataError
from mvh_models.nerf.settings import NerfSettings
from mvh_models.nn.cells import Cells

AGREED = 5
"""A cell that every mask allows gets this many times the samples of one to which a mask objects."""
STRAY_METRES = 0.2
"""A body that is mostly further than this from the masks belongs to another frame or world."""


@dataclass(frozen=True)
class Anchors:
    """Points on a fitted body."""

    points: Float[Tensor, "*batch n 3"]
    normals: Float[Tensor, "*batch n 3"]
    axes: Float[Tensor, "*batch 3 3"]
    """Turns the body's own directions into those of `points`."""

    def inside(self, cube: Cube) -> Self:
        points = (self.points - cube.centre) @ cube.axes / cube.side
        return replace(self, points=points, normals=self.normals @ cube.axes, axes=cube.axes.T @ self.axes)


@dataclass(frozen=True)
class Scene:
    sources: Sources
    occupied: UInt8[Tensor, "*batch cells cells cells"]
    """How densely each cell is sampled: 0, 1 or `AGREED`."""
    body: Anchors | None

    def centres(self, least: int = 1) -> Float[Tensor, "n 3"]:
        return Cells((self.occupied >= least).nonzero(), len(self.occupied)).centres


def _hull(sources: Sources, side: int, slack: float) -> UInt8[Tensor, "side side side"]:
    """Of four masks any one may be wrong, and one more for each further eight."""
    overruled, margin = (len(sources.pictures) + 4) // 8, slack / sources.cube.side
    cells = Cells.all(side // 4, sources.pictures.device)
    for _ in range(2):
        cells = cells[sources.gaps(cells.centres, overruled) <= HALF_DIAGONAL / cells.side + margin].split(2)
    grid = torch.zeros(side**3, dtype=torch.uint8, device=cells.places.device)
    for density, objections in ((1, overruled), (AGREED, 0)):
        cells = cells[sources.gaps(cells.centres, objections) <= 0.5 / side + margin]
        grid[cells.numbers()] = density
    return grid.view(side, side, side)


def build_scene(name: str, sources: Sources, body: Anchors | None, settings: NerfSettings) -> Scene:
    """`body` is in the capture's world."""
    occupied = _hull(sources, settings.net.cells, settings.slack)
    if occupied.max() < AGREED:
        raise DataError(f"The masks of {name} have no point in common. Check them and the cameras with `mvh check`.")
    if body is not None:
        body = body.inside(sources.cube)
        # Masks that cut the person off rule out little, so the body must also be within a person's size of them.
        beyond = float(body.points.norm(dim=1).max() * sources.cube.side) - PERSON_SIZES[1]
        if (miss := max(float(sources.gaps(body.points).median() * sources.cube.side), beyond)) > STRAY_METRES:
            raise DataError(
                f"The body fit of {name} misses the masks by {miss:.2f} m. It must be in the cameras' world, in metres."
            )
    return Scene(sources, occupied, body)
