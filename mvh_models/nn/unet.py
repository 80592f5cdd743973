"""A residual U-Net for pictures or volumes. It has no normalisation, so samples never affect each other."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn
from torch.nn.functional import silu

_CONVOLUTIONS = {2: (nn.Conv2d, nn.ConvTranspose2d), 3: (nn.Conv3d, nn.ConvTranspose3d)}


class Residual(nn.Module):
    def __init__(self, width: int, dims: int = 2) -> None:
        super().__init__()
        self.first, self.second = (_CONVOLUTIONS[dims][0](width, width, 3, padding=1) for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.second(silu(self.first(x)))


class UNet(nn.Module):
    """Takes and returns `widths[0]` channels; each further width is a level of half the size."""

    def __init__(self, widths: Sequence[int], dims: int = 2) -> None:
        super().__init__()
        convolution, transposed = _CONVOLUTIONS[dims]
        self.encoders = nn.ModuleList(Residual(width, dims) for width in widths)
        self.decoders = nn.ModuleList(Residual(width, dims) for width in widths[:-1])
        self.downs = nn.ModuleList(convolution(fine, coarse, 2, stride=2) for fine, coarse in pairwise(widths))
        self.ups = nn.ModuleList(transposed(coarse, fine, 2, stride=2) for fine, coarse in pairwise(widths))

    def forward(self, x: Tensor, level: int = 0) -> Tensor:
        x = self.encoders[level](x)
        if level == len(self.downs):
            return x
        return self.decoders[level](x + self.ups[level](self.forward(self.downs[level](x), level + 1)))
