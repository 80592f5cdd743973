"""What the sources show of points along rays."""

from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import grid_sample, interpolate, max_pool2d

from mvh_models.geometry.camera import Camera
from mvh_models.geometry.precision import full_precision
from mvh_models.nerf.rays import Rays
from mvh_models.nerf.scene import AGREED, Scene
from mvh_models.nerf.settings import FieldSettings

HINTS = 8
REACH = 0.015
"""The share of the cube over which a distance from an outline or a surface is told apart."""
FRONT_SIDE = 48


def channels(net: FieldSettings) -> int:
    """Of `Seen.values`."""
    return 3 + net.features + HINTS * net.hints


@dataclass(frozen=True)
class Seen:
    values: Float[Tensor, "views c n"]
    """Colour, the encoder's features, and any hints."""
    turn: Float[Tensor, "views 4 n"]
    """From the source's ray to the target's: their unit difference, and their cosine."""
    valid: Float[Tensor, "views 1 n"]
    """1 where the point is in the picture."""


def _unit(vectors: Float[Tensor, "views 3 n"]) -> Float[Tensor, "views 3 n"]:
    return vectors / (vectors * vectors).sum(1, keepdim=True).sqrt_().clamp_min_(1e-6)


def _front(points: Float[Tensor, "n 3"], camera: Camera, side: int) -> Float[Tensor, "views 1 h w"]:
    """A coarse depth map of the nearest points, drawn out a little past their outline."""
    pixels, z = camera.resized(side, side).project(points)
    column, row = pixels.clamp(0, side - 1).long().unbind(-1)
    far = camera.position.norm(dim=1)[:, None] + 0.5
    front = far.expand(-1, side * side).scatter_reduce(1, row * side + column, z, "amin").view(-1, 1, side, side)
    front = front.where(front < far[..., None, None], -max_pool2d(-front, 3, 1, 1))
    return interpolate(front, (camera.height, camera.width), mode="bilinear")


@dataclass(frozen=True)
class Sight:
    maps: Float[Tensor, "views c h w"]
    """The person over black; for hints also their coverage, the clearance, and the depth of a rough surface."""
    camera: Camera

    @classmethod
    @full_precision
    def of(cls, scene: Scene, hints: bool) -> "Sight":
        sources = scene.sources
        coverage = sources.coverage[:, None]
        maps = [sources.pictures - (1 - coverage)]
        if hints:
            surface = scene.centres(AGREED) if scene.body is None else scene.body.points
            clearance = (sources.clearance[:, None] + 0.5 - coverage) / sources.camera.width
            maps += [coverage, clearance, _front(surface, sources.camera, min(FRONT_SIDE, len(scene.occupied)))]
        return cls(torch.cat(maps, 1), sources.camera)

    @property
    def pictures(self) -> Float[Tensor, "views 3 h w"]:
        return self.maps[:, :3]

    @full_precision
    def place(self, points: Float[Tensor, "3 n"]) -> tuple[Float[Tensor, "views 2 n"], Float[Tensor, "views 1 n"]]:
        """From -1 to 1 between the centres of the outermost pixels, which the published models use for all maps."""
        camera = self.camera
        projection = camera.K @ camera.world_to_camera[:, :3]
        projected = torch.baddbmm(projection[..., 3:], projection[..., :3], points.expand(len(projection), -1, -1))
        z, sides = projected[:, 2:], points.new_tensor([[camera.width], [camera.height]])
        return (2 * projected[:, :2] / z.clamp_min(1e-4) - sides) / (sides - 1), z

    @full_precision
    def __call__(
        self, features: Float[Tensor, "views c _h _w"], rays: Rays, points: Float[Tensor, "3 rays samples"]
    ) -> Seen:
        flat = points.flatten(1)
        places, z = self.place(flat)
        valid = ((places.abs().amax(1, keepdim=True) <= 1) & (z > 0)).float()
        backwards = _unit(-rays.directions.T[None]).repeat_interleave(points.shape[2], 2)
        to_source = _unit(self.camera.position[..., None] - flat)
        turn = torch.cat([_unit(backwards - to_source), (backwards * to_source).sum(1, keepdim=True)], 1)
        found = read(self.maps, places)
        colours, *hints = _with_hints(found, z) if found.shape[1] > 3 else [found]
        return Seen(torch.cat([colours, read(features, places), *hints], 1), turn, valid)


@full_precision
def read(maps: Float[Tensor, "views c h w"], places: Float[Tensor, "views 2 n"]) -> Float[Tensor, "views c n"]:
    return grid_sample(maps.float(), places.mT[:, None], align_corners=True)[:, :, 0]


def _with_hints(found: Float[Tensor, "views 6 n"], z: Float[Tensor, "views 1 n"]) -> list[Tensor]:
    """The person's own colour, free of the black around them, and then the hints."""
    coverage, clearance, front = found[:, 3:].split(1, 1)
    colours, behind = found[:, :3] / coverage.clamp_min(0.02), (z - front) / REACH
    trust = coverage * (2 - behind / 2).sigmoid() + 1e-4
    strays = (colours - (colours * trust).sum(0) / trust.sum(0)).abs().sum(1, keepdim=True)
    outside = clearance / REACH
    worst = outside.amax(0, keepdim=True).expand_as(outside)
    distances = torch.cat([outside / 2, 2 * worst, worst / 2, behind / 2, behind / 6], 1)
    return [colours, 2 * coverage - 1, 3 * strays, trust / trust.sum(0), distances.tanh_()]
