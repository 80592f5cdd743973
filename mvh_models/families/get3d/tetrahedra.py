"""Marching tetrahedra on a regular grid whose cubes are each cut into six (Kuhn's cut)."""

from functools import cache
from itertools import permutations, product

import numpy as np
import torch
from jaxtyping import Bool, Int
from torch import Tensor

CORNERS = np.array(list(product((0, 1), repeat=3)))
"""Of a cube. Every edge runs from one corner to a later one, so their difference is again a corner's number."""


def _triangles(corners: list[int], code: int) -> list[list[tuple[int, int]]]:
    """In one tetrahedron, as edges, facing outwards. Bit N of `code` is set where corner N is inside."""
    inner, outer = ([corner for corner in corners if code >> corner & 1 == bit] for bit in (1, 0))
    edges = list(product(inner, outer))
    triangles = [edges] if len(edges) == 3 else [edges[:3], edges[1:]] if edges else []
    for triangle in triangles:
        a, b, c = (CORNERS[list(edge)].sum(0) for edge in triangle)
        if np.cross(b - a, c - a) @ (CORNERS[outer[0]] - CORNERS[inner[0]]) < 0:
            triangle.reverse()
    return [[(min(edge), max(edge) - min(edge)) for edge in triangle] for triangle in triangles]


@cache
def _tables(device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    """For each code: which edges from corner 0 are crossed, its first triangle, and for all triangles their edges."""
    tetrahedra = [[0, first, first + second, 7] for first, second, _ in permutations((1, 2, 4))]
    cubes = [[triangle for corners in tetrahedra for triangle in _triangles(corners, code)] for code in range(256)]
    crossed = [[(code ^ code >> corner) & 1 == 1 for corner in range(8)] for code in range(256)]
    firsts, edges = np.cumsum([0, *map(len, cubes)]), [triangle for cube in cubes for triangle in cube]
    return torch.tensor(crossed, device=device), torch.tensor(firsts, device=device), torch.tensor(edges, device=device)


def march(inside: Bool[Tensor, "x y z"]) -> tuple[Int[Tensor, "vertices 2"], Int[Tensor, "faces 3"]]:
    """The edges that cross the surface, by the flat index of their ends, and faces with a vertex on each such edge.

    The grid's outermost points must be outside. The surface is then closed.
    """
    crossed, firsts, edges = _tables(inside.device)
    steps = torch.tensor(CORNERS @ [inside[0].numel(), inside.shape[2], 1], device=inside.device)
    flat, span = inside.flatten().byte(), inside.numel() - int(steps[7])
    # A "cube" that wraps round a side has only outermost points.
    codes = flat[:span].clone()
    for corner, step in enumerate(steps.tolist()[1:], 1):
        codes.add_(flat[step : step + span], alpha=1 << corner)
    cubes = (codes + 1 > 1).nonzero()[:, 0]  # 255 wraps to 0.
    codes = codes[cubes].long()
    own, direction = crossed[codes].nonzero().unbind(1)
    ends = torch.stack([cubes[own], cubes[own] + steps[direction]], 1)
    numbers = own.new_empty(8 * inside.numel()).index_copy_(0, 8 * ends[:, 0] + direction, _counting(own))
    counts = firsts[codes + 1] - firsts[codes]
    cube = torch.repeat_interleave(counts)
    triangles = _counting(cube) + (firsts[codes + 1] - counts.cumsum(0))[cube]
    keys = (8 * steps[edges[..., 0]] + edges[..., 1]).index_select(0, triangles) + 8 * cubes[cube, None]
    return ends, numbers.index_select(0, keys.flatten()).view(-1, 3)


def _counting(like: Tensor) -> Tensor:
    return torch.arange(len(like), device=like.device)
