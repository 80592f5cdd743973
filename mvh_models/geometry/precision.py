"""Where bf16 pays, and keeping geometry out of it."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

import torch
from torch import Tensor

from mvh_models.errors import DivergedError

P = ParamSpec("P")
R = TypeVar("R")


def is_good_at_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())


def lowered(x: Tensor) -> Tensor:
    """In autocast's type, if it is on. An operation on mixed types copies its operands, and gives fp32."""
    return x.to(torch.get_autocast_dtype(x.device.type)) if torch.is_autocast_enabled(x.device.type) else x


def full_precision(function: Callable[P, R]) -> Callable[P, R]:
    """Run `function` with autocast off: bf16 resolves only 16 mm at 3 m."""

    @wraps(function)
    def wrapped(*args: P.args, **kwargs: P.kwargs) -> R:
        for device in ("cpu", "cuda"):
            if torch.is_autocast_enabled(device):
                with torch.autocast(device, enabled=False):
                    return wrapped(*args, **kwargs)
        return function(*args, **kwargs)

    return wrapped


def require_finite(what: str, *tensors: Tensor, remedy: str = "Use other weights.") -> None:
    """Of a model's outputs, before they are written."""
    if not all(tensor.isfinite().all() for tensor in tensors):
        raise DivergedError(f"The model gave {what} with values that are not finite. {remedy}")
