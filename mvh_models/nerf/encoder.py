"""The picture encoder of IBRNet and GP-NeRF: three ResNet stages, and two steps back up."""

from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import interpolate


def _normalised(inputs: int, outputs: int, kernel: int, stride: int = 1, bias: bool = False) -> nn.Sequential:
    convolution = nn.Conv2d(
        inputs, outputs, kernel, stride, kernel // 2, bias=bias, padding_mode="reflect" if kernel > 1 else "zeros"
    )
    return nn.Sequential(convolution, nn.InstanceNorm2d(outputs, affine=True))


class Block(nn.Module):
    def __init__(self, inputs: int, width: int, halves: bool) -> None:
        super().__init__()
        self.first, self.second = _normalised(inputs, width, 3, 1 + halves), _normalised(width, width, 3)
        self.shortcut = _normalised(inputs, width, 1) if halves else None

    def forward(self, x: Tensor) -> Tensor:
        # Sliced, as oneDNN's backward pass of a narrow, strided 1x1 convolution writes out of bounds.
        kept = x if self.shortcut is None else self.shortcut(x[..., ::2, ::2])
        return (self.second(self.first(x).relu_()) + kept).relu_()


class Rise(nn.Module):
    def __init__(self, inputs: int, width: int, outputs: int) -> None:
        super().__init__()
        self.up = _normalised(inputs, width, 3, bias=True).append(nn.ELU(inplace=True))
        self.join = _normalised(2 * width, outputs, 3, bias=True).append(nn.ELU(inplace=True))

    def forward(self, x: Tensor, skipped: Tensor) -> Tensor:
        x = self.up(interpolate(x, scale_factor=2, mode="bilinear", align_corners=True))
        return self.join(torch.cat([x, skipped], 1))


class Encoder(nn.Module):
    def __init__(self, widths: Sequence[int], depths: Sequence[int], outputs: int) -> None:
        super().__init__()
        self.stem = _normalised(3, widths[0], 7, 2).append(nn.ReLU(inplace=True))
        self.stages = nn.ModuleList(
            nn.Sequential(Block(inputs, width, True), *(Block(width, width, False) for _ in range(depth - 1)))
            for inputs, width, depth in zip([widths[0], *widths], widths, depths, strict=False)
        )
        self.rises = nn.ModuleList([Rise(widths[2], widths[1], widths[1]), Rise(widths[1], widths[0], outputs)])
        self.out = nn.Conv2d(outputs, outputs, 1)

    def forward(self, pictures: Float[Tensor, "views 3 h w"]) -> Float[Tensor, "views c h/4 w/4"]:
        levels = [self.stem(pictures.contiguous())]
        for stage in self.stages:
            levels.append(stage(levels[-1]))
        x = levels.pop()
        for rise in self.rises:
            x = rise(x, levels.pop())
        return self.out(x)
