"""A cache in memory that stops growing at a size."""

import hashlib
from collections.abc import Callable, Hashable
from typing import Any, Self, TypeVar

import torch
from jaxtyping import Int
from torch import Tensor

from mvh_models.geometry.batch import map_tensors

T = TypeVar("T")


class Memo:
    """Nothing is evicted: epochs visit samples in random order, so no entry is likelier to be wanted than another."""

    def __init__(self, gigabytes: float) -> None:
        self.room = gigabytes * 1e9
        self.entries: dict[Hashable, Any] = {}

    def __deepcopy__(self, _: Any) -> Self:
        return type(self)(0)

    def _kept(self, tensor: Tensor) -> Tensor:
        self.room -= tensor.nbytes
        return tensor.cpu()

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        """`make` gives a tensor or a dataclass of them. What comes back may be on the CPU."""
        if key in self.entries:
            return self.entries[key]
        value = make()
        if self.room > 0:
            self.entries[key] = map_tensors(value, self._kept)
        return value


def key_of(*names: object) -> Int[Tensor, ""]:
    """A number that stands for its arguments on any machine."""
    return torch.tensor(int.from_bytes(hashlib.sha256(repr(names).encode()).digest()[:7]), device="cpu")
