"""A residual U-Net for pictures or volumes. It has no normalisation, so samples never affect each other."""

from collections.abc import Sequence
from itertools import pairwise

from einops import rearrange
from torch import Tensor, nn
from torch.nn.functional import linear, silu

_CONVOLUTIONS = {2: (nn.Conv2d, nn.ConvTranspose2d), 3: (nn.Conv3d, nn.ConvTranspose3d)}
_PATCHES = {
    2: ("n (h i) (w j) c", "n h w (i j c)", {"i": 2, "j": 2}),
    3: ("n (h i) (w j) (d k) c", "n h w d (i j k c)", {"i": 2, "j": 2, "k": 2}),
}


class Residual(nn.Module):
    def __init__(self, width: int, dims: int = 2) -> None:
        super().__init__()
        self.first, self.second = (_CONVOLUTIONS[dims][0](width, width, 3, padding=1) for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        return self.second(silu(self.first(x))).add_(x)


class Halve(nn.Module):
    """A convolution of size and stride two, as a matrix product: its backward pass is several times quicker."""

    def __init__(self, inputs: int, outputs: int, dims: int = 2) -> None:
        super().__init__()
        self.weight, self.bias = _CONVOLUTIONS[dims][0](inputs, outputs, 2).parameters()

    def forward(self, x: Tensor) -> Tensor:
        maps, patches, sides = _PATCHES[x.ndim - 2]
        rows = rearrange(x.movedim(1, -1), f"{maps} -> {patches}", **sides)
        return linear(rows, self.weight.movedim(1, -1).flatten(1), self.bias).movedim(-1, 1)


class Double(nn.Module):
    """The transposed convolution, likewise."""

    def __init__(self, inputs: int, outputs: int, dims: int = 2) -> None:
        super().__init__()
        self.weight, self.bias = _CONVOLUTIONS[dims][1](inputs, outputs, 2).parameters()

    def forward(self, x: Tensor) -> Tensor:
        maps, patches, sides = _PATCHES[x.ndim - 2]
        rows = linear(x.movedim(1, -1), self.weight.movedim(1, -1).flatten(1).T, self.bias.repeat(2 ** len(sides)))
        return rearrange(rows, f"{patches} -> {maps}", **sides).movedim(-1, 1)


class UNet(nn.Module):
    """Takes and returns `widths[0]` channels; each further width is a level of half the size."""

    def __init__(self, widths: Sequence[int], dims: int = 2) -> None:
        super().__init__()
        self.encoders = nn.ModuleList(Residual(width, dims) for width in widths)
        self.decoders = nn.ModuleList(Residual(width, dims) for width in widths[:-1])
        self.downs = nn.ModuleList(Halve(fine, coarse, dims) for fine, coarse in pairwise(widths))
        self.ups = nn.ModuleList(Double(coarse, fine, dims) for fine, coarse in pairwise(widths))

    def forward(self, x: Tensor, level: int = 0) -> Tensor:
        x = self.encoders[level](x)
        if level == len(self.downs):
            return x
        return self.decoders[level](x + self.ups[level](self.forward(self.downs[level](x), level + 1)))
