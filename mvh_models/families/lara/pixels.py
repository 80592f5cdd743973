"""What the sources' own pixels say of a point. A small encoder trained from scratch cannot carry such detail."""

from dataclasses import replace

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import normalize

from mvh_models.data.cube import Sources, sample_maps
from mvh_models.families.lara.settings import MOST_VIEWS
from mvh_models.geometry.precision import full_precision
from mvh_models.geometry.surfels import Surfels
from mvh_models.nn.transformer import mlp
from mvh_models.render.surfels import SurfelRendering

HINTS = 20
REACH = 0.02
"""The share of the cube over which a distance from an outline or a surface is told apart."""


def read_pixels(sources: Sources, points: Float[Tensor, "n 3"], *more: Tensor) -> tuple[Tensor, ...]:
    """The person's colour, their share of the pixel, and the values of `more` maps, each as (views, channels, n)."""
    coverage = sources.coverage[:, None]
    maps = [sources.pictures - (1 - coverage), coverage, *(extra[:, None] for extra in more)]
    found = sample_maps(torch.cat(maps, 1), sources.camera, points)
    return found[:, :3] / found[:, 3:4].clamp_min(0.02), *found[:, 3:].split(1, 1)


def _in_order(rows: Tensor) -> Tensor:
    """Four rows, sorted in each column. This is many times faster than `sort`."""
    a, b, c, d = rows
    a, b, c, d = a.minimum(b), a.maximum(b), c.minimum(d), c.maximum(d)
    low, high = a.maximum(c), b.minimum(d)
    return torch.cat([a.minimum(c), low.minimum(high), low.maximum(high), b.maximum(d)])


@torch.no_grad()
@full_precision
def hints(sources: Sources, points: Float[Tensor, "n 3"]) -> Float[Tensor, "n 20"]:
    """How far inside each outline the points are and how well the views agree on their colour, in no view's order."""
    repeated = torch.arange(MOST_VIEWS, device=points.device) % len(sources.pictures)
    colours, coverage, clearance = read_pixels(sources, points, sources.clearance)
    outside = (clearance + 0.5 - coverage)[repeated] / (REACH * sources.camera.width)
    mean = (colours * coverage).sum(0) / coverage.sum(0).clamp_min(0.02)
    strays = (colours - mean).abs().sum(1, keepdim=True)
    facing = sources.camera.forward.T @ (strays - strays.mean(0))[:, 0] * (MOST_VIEWS / len(strays))
    distances = _in_order(outside)
    parts = [distances.tanh(), (distances / 3).tanh(), 2 * _in_order(strays[repeated]), 4 * mean - 2, 2 * facing]
    return torch.cat([*parts, (3 * distances[2:]).tanh()]).T


class Blender(nn.Module):
    """Fine colours as a weighted mean of what the sources show and the coarse colour, as in IBRNet."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weigh, self.own = mlp(4, 16, 1, nn.ReLU), nn.Linear(width, 4)
        self.lean = nn.Parameter(torch.ones(()))
        for layer in (self.weigh.get_submodule("fc2"), self.own):
            for parameter in layer.parameters():
                nn.init.zeros_(parameter)

    @full_precision
    def forward(self, surfels: Surfels, features: Tensor, sources: Sources, drawn: SurfelRendering) -> Surfels:
        """`drawn` is the coarse surfels, from the sources' cameras."""
        points, camera = surfels.means.detach(), sources.camera
        colours, coverage, surface = read_pixels(sources, points, drawn.depth * sources.coverage)
        hidden = ((camera.project(points)[1][:, None] - surface / coverage.clamp_min(0.02)) / (2 * REACH)).clamp(-1, 4)
        rays = normalize(points.T - camera.position[..., None], dim=1)
        own = self.own(features.float()).T
        facing, strays = (rays * own[:3]).sum(1, keepdim=True), (colours - colours.mean(0)).abs().sum(1, keepdim=True)
        learned = self.weigh(torch.cat([hidden, coverage, facing, strays], 1).mT).mT
        logits = learned + facing - hidden.relu() + coverage.clamp_min(1e-6).log()
        weights = torch.cat([logits, own[None, 3:] - 4]).softmax(0)
        mean = (weights[:-1] * colours).sum(0) + weights[-1] * surfels.colours.T
        # Seen from near a source, a surfel leans towards that source's colour.
        sheen = self.lean * ((weights[:-1] * (colours - mean))[:, :, None] * rays[:, None]).sum(0)
        return replace(surfels, colours=mean.T, sheen=sheen.permute(2, 0, 1))
