"""Picture features gathered on the body, and spread into the space around it."""

from dataclasses import dataclass

import torch
from einops import rearrange
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import pad

from mvh_models.families.gpnerf.settings import NetSettings
from mvh_models.families.gpnerf.sparse import Convolution, Voxels, with_zero_row
from mvh_models.geometry.precision import full_precision
from mvh_models.nerf.layers import Dense
from mvh_models.nerf.scene import Anchors
from mvh_models.nn.cells import around

HEADS = 4
PLANE = 5
"""Sums over nearby vertices of the normal, of its product with the position, and of one."""
LEVEL_HINTS = 3


def level_channels(net: NetSettings) -> int:
    return net.volume_width + LEVEL_HINTS * net.hints


@dataclass(frozen=True)
class Grid:
    """From the cube's frame to the finest voxels, which are aligned with the body."""

    axes: Float[Tensor, "3 3"]
    scale: Float[Tensor, ""]
    corner: Float[Tensor, "3 1"]

    @classmethod
    @full_precision
    def around(cls, body: Anchors, scale: Tensor, margin: int) -> "Grid":
        return cls(body.axes, scale, (scale * body.points @ body.axes).amin(0)[:, None] - margin)

    @full_precision
    def turned(self, vectors: Float[Tensor, "3 n"]) -> Float[Tensor, "3 n"]:
        return self.axes.T @ vectors

    def __call__(self, points: Float[Tensor, "3 n"]) -> Float[Tensor, "3 n"]:
        return self.scale * self.turned(points) - self.corner


@dataclass(frozen=True)
class Volume:
    grid: Grid
    levels: list[tuple[Voxels, Tensor, Tensor | None]]
    """Each half as fine as the one before: its voxels, their features, and for hints their planes."""

    def __call__(self, points: Float[Tensor, "3 n"], directions: Float[Tensor, "3 n"]) -> Float[Tensor, "1 c n"]:
        """The hints are the distance from the body's surface, whether any is near, and how it faces `directions`."""
        points, directions, found = self.grid(points), self.grid.turned(directions), []
        for level, (voxels, features, planes) in enumerate(self.levels, 1):
            values = features if planes is None else torch.cat([features, planes], 1)
            values = voxels.interpolate(values, points / 2**level).T.contiguous()
            found.append(values[: features.shape[1]])
            if planes is not None:
                sums = values[-PLANE:].detach()
                plane = sums / (sums[4] + 0.01)
                distance = ((plane[:3] * points).sum(0) - plane[3]) / 2**level
                found.append(
                    torch.stack([(3 * distance).tanh(), (sums[4] / 4**level).tanh(), (plane[:3] * directions).sum(0)])
                )
        return torch.cat(found)[None]


class BodyVolume(nn.Module):
    def __init__(self, net: NetSettings) -> None:
        super().__init__()
        self.net, width = net, net.volume_width
        self.codes = nn.Parameter(torch.randn(net.vertices, width))
        self.query, self.out = (Dense(width, width, bias=False) for _ in range(2))
        self.key, self.value = (Dense(net.features, width, bias=False) for _ in range(2))
        self.first = nn.ModuleList(Convolution(width) for _ in range(2))
        self.levels = nn.ModuleList(
            nn.ModuleList(Convolution(width, strided) for strided in (True, False, False)) for _ in range(net.levels)
        )

    def attend(self, seen: Float[Tensor, "views c vertices"]) -> Float[Tensor, "vertices width"]:
        """Each vertex's code asks the views."""
        parts = self.query(self.codes.T[None]), self.key(seen), self.value(seen)
        query, key, value = (rearrange(part, "v (h c) n -> v h c n", h=HEADS) for part in parts)
        weights = ((query * key).sum(2, keepdim=True) / key.shape[2] ** 0.5).softmax(0)
        return self.out((weights * value).sum(0).flatten(0, 1)[None])[0].T

    def forward(self, body: Anchors, side: Tensor, seen: Float[Tensor, "views c vertices"]) -> Volume:
        """`side` is the cube's, in metres."""
        grid = Grid.around(body, side / self.net.voxel, margin=2**self.net.levels)
        points, normals = grid(body.points.T).T, grid.turned(body.normals.T).T
        places = points.round().long()
        voxels = Voxels.at(places)
        rows = voxels.rows(places)[:, 0].long()

        def summed(values: Tensor) -> Tensor:
            return values.new_zeros(len(voxels.places), values.shape[1]).index_add(0, rows, values)

        planes = summed(pad(torch.cat([normals, (normals * points).sum(1, keepdim=True)], 1), (0, 1), value=1))
        x = summed(self.attend(seen).float()) / planes[:, 4:]
        for convolution in self.first:
            x = convolution(x, voxels.neighbours)
        levels = []
        for level in self.levels:
            down, *others = level.children()
            voxels, inputs = voxels.halved()
            x = down(x, inputs)
            for convolution in others:
                x = convolution(x, voxels.neighbours)
            planes = around(planes, inputs).unflatten(1, (27, PLANE)).sum(1)
            levels.append((voxels, with_zero_row(x), with_zero_row(planes) if self.net.hints else None))
        return Volume(grid, levels)
