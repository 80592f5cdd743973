"""Random numbers that belong to samples, and so do not depend on how a batch is shared between ranks."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor


class Chance:
    """Each seed yields the rows of `group` pictures. They are drawn on `device`, or on the CPU and moved there."""

    def __init__(self, seeds: Iterable[int], group: int, device: torch.device, portable: bool = False) -> None:
        self.group, self.device = group, device
        self.generators = [torch.Generator("cpu" if portable else device).manual_seed(seed) for seed in seeds]

    def _rows(self, draw: Callable[..., Tensor], shape: tuple[int, ...]) -> Tensor:
        rows = [draw(self.group, *shape, generator=own, device=own.device) for own in self.generators]
        return torch.cat(rows).to(self.device)

    def normal(self, *shape: int) -> Tensor:
        return self._rows(torch.randn, shape)

    def uniform(self, *shape: int) -> Tensor:
        return self._rows(torch.rand, shape)
