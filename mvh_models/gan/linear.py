"""Fixed linear maps that penalties can differentiate twice. PyTorch's own second derivatives of them are slow."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import conv2d, conv_transpose2d, grid_sample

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


def _filtered(convolve: Callable[..., Tensor], stride: int, padding: int, gain: float, x: Tensor) -> Tensor:
    taps = x.new_tensor([1, 3, 3, 1])
    kernel = (taps.outer(taps) * (gain / 64)).repeat(x.shape[1], 1, 1, 1)
    return convolve(x.contiguous(memory_format=torch.channels_last), kernel, None, stride, padding, groups=x.shape[1])


def blur(x: Maps, padding: int, gain: float = 1) -> Maps:
    """By [1, 3, 3, 1] each way."""
    return _Linear.apply(x, *(partial(_filtered, conv2d, 1, border, gain) for border in (padding, 3 - padding)))


def halved(x: Maps) -> Maps:
    return _Linear.apply(x, *(partial(_filtered, convolve, 2, 1, 1) for convolve in (conv2d, conv_transpose2d)))


def doubled(x: Maps) -> Maps:
    return _Linear.apply(x, *(partial(_filtered, convolve, 2, 1, 4) for convolve in (conv_transpose2d, conv2d)))


def warped(x: Maps, grid: Float[Tensor, "n h w 2"]) -> Maps:
    """Bilinear, with the picture mirrored at its edges. The grid has the picture's size."""

    def adjoint(gradient: Tensor) -> Tensor:
        return torch.ops.aten.grid_sampler_2d_backward(gradient, gradient, grid, 0, 2, False, [True, False])[0]

    return _Linear.apply(x, partial(grid_sample, grid=grid, padding_mode="reflection", align_corners=False), adjoint)
