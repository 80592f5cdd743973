"""2D convolutions that take Winograd's method where it is quicker than oneDNN's, and agree with it to about 1e-6."""

from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d

WINOGRAD = torch.backends.cpu.get_cpu_capability() == "AVX2"
"""The processors on which it has been timed."""
FEWEST_PIXELS, LEAST_WORK = 1024, 2**25
"""Below these, transforming the filters or starting the kernels costs more than is saved."""
M = TypeVar("M", bound=nn.Module)


def _pays(x: Tensor, weight: Tensor) -> bool:
    if not (WINOGRAD and x.is_cpu and x.dtype == torch.float32) or torch.is_autocast_enabled("cpu"):
        return False
    if x.ndim != 4 or weight.shape[1:] != (x.shape[1], 3, 3):
        return False
    pixels, narrowest = x.numel() // x.shape[1], 32 if weight.requires_grad and torch.is_grad_enabled() else 64
    return min(weight.shape[:2]) >= narrowest and pixels >= FEWEST_PIXELS and x.numel() * len(weight) >= LEAST_WORK


def convolved(x: Tensor, weight: Tensor, bias: Tensor | None, padding: int) -> Tensor:
    """`conv2d` with a stride of one."""
    if padding > 1 or not _pays(x, weight):
        return conv2d(x, weight, bias, 1, padding)
    from mvh_models.nn.winograd import Winograd  # Numba is slow to import, and small models do without.

    y = Winograd.apply(x, weight, bias, padding)
    return y.contiguous() if x.is_contiguous() and weight.is_contiguous() else y


class Conv2d(nn.Conv2d):
    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        plain = self.stride == self.dilation == (1, 1) and self.padding in ((0, 0), (1, 1))
        if not (plain and _pays(input, weight)):
            return super()._conv_forward(input, weight, bias)
        if self.padding_mode == "zeros":
            return convolved(input, weight, bias, int(self.padding[0]))
        return convolved(
            nn.functional.pad(input, self._reversed_padding_repeated_twice, self.padding_mode), weight, bias, 0
        )


def quickened(network: M) -> M:
    """Its stock convolutions become ours, in place, also within other libraries' layers."""
    for module in network.modules():
        if type(module) is nn.Conv2d:
            module.__class__ = Conv2d
    return network
