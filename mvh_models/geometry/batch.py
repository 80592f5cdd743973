"""Stacking, indexing and moving dataclasses of tensors."""

from collections.abc import Callable, Sequence
from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

T = TypeVar("T")


def map_tensors(value: T, function: Callable[[Tensor], Tensor]) -> T:
    """A copy of a tensor, or of nested dataclasses, with `function` applied to every tensor."""
    if isinstance(value, Tensor):
        return cast(T, function(value))
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **{f.name: map_tensors(getattr(value, f.name), function) for f in fields(value)})
    return value


def to_device(value: T, device: torch.device | str) -> T:
    return map_tensors(value, lambda tensor: tensor.to(device))


def stack(values: Sequence[T]) -> T:
    """Join tensors, or nested dataclasses of them, along a new first axis. Other fields must be equal."""
    first: Any = values[0]
    if isinstance(first, Tensor):
        return cast(T, torch.stack(cast(list[Tensor], list(values))))
    if is_dataclass(first) and not isinstance(first, type):
        return cast(T, replace(first, **{f.name: stack([getattr(v, f.name) for v in values]) for f in fields(first)}))
    if any(value != first for value in values[1:]):
        raise ValueError(f"cannot stack unequal values: {values}")
    return first
