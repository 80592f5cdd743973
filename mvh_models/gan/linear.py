"""Fixed linear maps that penalties can differentiate twice. PyTorch's own second derivatives of them are slow."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import conv2d, grid_sample, interpolate

from mvh_models.geometry.precision import full_precision

Maps = Float[Tensor, "n c _h _w"]
Map = Callable[[Tensor], Tensor]


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, apply: Map, adjoint: Map) -> Tensor:
        ctx.maps = adjoint, apply
        return full_precision(apply)(x)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _Linear.apply(gradient, *ctx.maps), None, None


@cache
def _kernel(taps: tuple[int, ...], gain: float, channels: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    row = torch.tensor(taps, dtype=dtype, device=device)
    return (row.outer(row) * (gain / 64)).repeat(channels, 1, 1, 1)


def _filtered(stride: int, padding: int, gain: float, x: Maps, taps: tuple[int, ...] = (1, 3, 3, 1)) -> Maps:
    kernel = _kernel(taps, gain, x.shape[1], x.dtype, x.device)
    return conv2d(x.contiguous(memory_format=torch.channels_last), kernel, None, stride, padding, groups=x.shape[1])


def _enlarged(gain: float, x: Maps) -> Maps:
    """Repeating pixels is the factor [1, 1] of the filter. A transposed convolution by channel is far slower."""
    repeated = interpolate(x.contiguous(memory_format=torch.channels_last), scale_factor=2)
    return _filtered(1, 1, gain, repeated, (1, 2, 1))


def blur(x: Maps, padding: int, gain: float = 1) -> Maps:
    """By [1, 3, 3, 1] each way."""
    return _Linear.apply(x, partial(_filtered, 1, padding, gain), partial(_filtered, 1, 3 - padding, gain))


def halved(x: Maps) -> Maps:
    return _Linear.apply(x, partial(_filtered, 2, 1, 1), partial(_enlarged, 1))


def doubled(x: Maps) -> Maps:
    return _Linear.apply(x, partial(_enlarged, 4), partial(_filtered, 2, 1, 4))


def warped(x: Maps, grid: Float[Tensor, "n h w 2"]) -> Maps:
    """Bilinear, with the picture mirrored at its edges. The grid has the picture's size."""

    def adjoint(gradient: Tensor) -> Tensor:
        return torch.ops.aten.grid_sampler_2d_backward(gradient, gradient, grid, 0, 2, False, [True, False])[0]

    return _Linear.apply(x, partial(grid_sample, grid=grid, padding_mode="reflection", align_corners=False), adjoint)
