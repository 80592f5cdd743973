"""Some cells of a grid over the cube from -0.5 to 0.5, and a convolution that visits only them."""

from dataclasses import dataclass
from typing import Any

import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn.functional import pad

from mvh_models.geometry.precision import lowered


def block(side: int, device: torch.device) -> Int[Tensor, "cells 3"]:
    return torch.cartesian_prod(*[torch.arange(side, device=device)] * 3)


@dataclass(frozen=True)
class Cells:
    places: Int[Tensor, "n 3"]
    side: int

    @classmethod
    def all(cls, side: int, device: torch.device) -> "Cells":
        return cls(block(side, device), side)

    def __getitem__(self, index: Tensor) -> "Cells":
        return Cells(self.places[index], self.side)

    @property
    def centres(self) -> Float[Tensor, "n 3"]:
        return (self.places + 0.5) / self.side - 0.5

    def split(self, parts: int) -> "Cells":
        """Each cell's `parts` cubed parts follow each other."""
        return Cells((parts * self.places[:, None] + block(parts, self.places.device)).flatten(0, 1), parts * self.side)

    def numbers(self, border: int = 0) -> Int[Tensor, "n"]:
        """Indices into the flattened grid, widened by `border` cells."""
        x, y, z = (self.places + border).unbind(-1)
        return (x * (self.side + 2 * border) + y) * (self.side + 2 * border) + z

    def neighbours(self) -> Int[Tensor, "n 27"]:
        """The rows of the cells around each; `n` where one is not among these."""
        count, device, numbers = len(self.places), self.places.device, self.numbers(1)
        rows = torch.full([(self.side + 2) ** 3], count, device=device)
        rows[numbers] = torch.arange(count, device=device)
        steps = Cells(block(3, device) - 1, self.side).numbers(1)
        return rows[numbers[:, None] + steps - steps[13]]


def around(x: Float[Tensor, "m c"], neighbours: Int[Tensor, "n 27"]) -> Float[Tensor, "n 27*c"]:
    """The neighbours' rows, side by side; row `m` is zero."""
    return pad(x, (0, 0, 0, 1)).index_select(0, neighbours.flatten()).view(len(neighbours), 27 * x.shape[1])


class _Convolution(torch.autograd.Function):
    """Neighbourhood is mutual, so the backward pass gathers too: it needs no atomic sums, and keeps only `x`."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, kernel: Tensor, neighbours: Tensor) -> Tensor:
        ctx.save_for_backward(x, kernel, neighbours)
        return around(x, neighbours) @ kernel.flatten(1).T

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        x, kernel, neighbours = ctx.saved_tensors
        gathered = around(gradient, neighbours.flip(1))
        d_kernel = (gathered.T @ x).unflatten(0, (27, -1)).transpose(0, 1)
        return gathered @ kernel.transpose(0, 1).flatten(0, 1), d_kernel, None


def convolve(x: Float[Tensor, "n c"], weight: Float[Tensor, "out c 3 3 3"], neighbours: Tensor) -> Tensor:
    """A 3D convolution of a volume that is zero outside the cells, read at the cells."""
    x = lowered(x)
    return _Convolution.apply(x, weight.movedim(1, -1).flatten(1, 3).to(x.dtype), neighbours)
