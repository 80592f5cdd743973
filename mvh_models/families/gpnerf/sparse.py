"""Sparse 3D convolutions in plain PyTorch. Weights have `conv3d`'s layout."""

from dataclasses import dataclass
from functools import cached_property

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, group_norm, pad

from mvh_models.geometry.precision import full_precision
from mvh_models.nn.cells import around, block, convolve

BORDER = 2
"""Empty voxels round the table, so that no look-up leaves it."""


@dataclass(frozen=True)
class Voxels:
    """The occupied voxels of a grid, and a table in which to find them."""

    places: Int[Tensor, "n 3"]
    """None is negative."""
    table: Int[Tensor, "x y z"]
    """Each voxel's row, or `n`."""

    @classmethod
    def at(cls, places: Int[Tensor, "any 3"]) -> "Voxels":
        """A place may be given more than once."""
        shape = (places.amax(0) + 1 + 2 * BORDER).tolist()
        numbers = ((places + BORDER) * places.new_tensor([shape[1] * shape[2], shape[2], 1])).sum(1).unique()
        table = torch.full(shape, len(numbers), dtype=torch.int32, device=places.device)
        table.view(-1)[numbers] = torch.arange(len(numbers), dtype=torch.int32, device=places.device)
        columns = numbers // (shape[1] * shape[2]), numbers // shape[2] % shape[1], numbers % shape[2]
        return cls(torch.stack(columns, 1) - BORDER, table)

    def rows(self, places: Int[Tensor, "m 3"], side: int = 1) -> Int[Tensor, "m block"]:
        """Of the blocks of `side` cubed voxels that start at these places."""
        strides = places.new_tensor(self.table.stride())
        numbers = ((places + BORDER) * strides).sum(1, keepdim=True) + (block(side, places.device) * strides).sum(1)
        return self.table.view(-1).index_select(0, numbers.flatten()).view_as(numbers)

    @cached_property
    def neighbours(self) -> Int[Tensor, "n 27"]:
        return self.rows(self.places - 1, 3)

    def halved(self) -> tuple["Voxels", Int[Tensor, "coarse 27"]]:
        """Where a convolution of kernel 3, stride 2 and padding 1 has any input, and the rows of its inputs."""
        coarse = Voxels.at(((self.places[:, None] + block(2, self.places.device)) // 2).flatten(0, 1))
        return coarse, self.rows(2 * coarse.places - 1, 3)

    @full_precision
    def interpolate(self, values: Float[Tensor, "n+1 c"], points: Float[Tensor, "3 m"]) -> Float[Tensor, "m c"]:
        """Trilinearly, at points given in voxels. The last row of `values` is zero."""
        points = points.clamp_min(-1).minimum(points.new_tensor(self.table.shape)[:, None] - 2 * BORDER)
        low = points.floor()
        x, y, z = torch.stack([1 - (points - low), points - low], 1)
        weights = (x[:, None, None] * y[:, None] * z).flatten(0, 2).T.contiguous()
        return embedding_bag(self.rows(low.long().T, 2), values, mode="sum", per_sample_weights=weights)


class Convolution(nn.Module):
    """Then normalised over the person's voxels, which is what BatchNorm does to the published batches of one."""

    def __init__(self, width: int, strided: bool = False) -> None:
        super().__init__()
        self.strided = strided
        self.weight = nn.Parameter(nn.init.kaiming_uniform_(torch.empty(width, width, 3, 3, 3), 5**0.5))
        self.gain, self.shift = nn.Parameter(torch.ones(width)), nn.Parameter(torch.zeros(width))

    def forward(self, x: Float[Tensor, "n c"], inputs: Int[Tensor, "m 27"]) -> Float[Tensor, "m c"]:
        if self.strided:
            x = around(x, inputs) @ self.weight.movedim(1, -1).flatten(1).T
        else:
            x = convolve(x, self.weight, inputs)
        return group_norm(x.float().T[None], len(self.gain), self.gain, self.shift, 1e-3)[0].T.relu().contiguous()


def with_zero_row(values: Float[Tensor, "n c"]) -> Float[Tensor, "n+1 c"]:
    return pad(values, (0, 0, 0, 1))
