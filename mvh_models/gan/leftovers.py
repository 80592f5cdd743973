"""Handing the generator's fakes on to the discriminator's phase of the same step."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor


class Leftovers:
    def __init__(self) -> None:
        self.kept: dict[int, tuple[object, list[Tensor]]] = {}

    def keep(self, batch: object, fakes: Sequence[Tensor]) -> None:
        self.kept[id(batch)] = batch, [pictures.detach() for pictures in fakes]  # Held, so that its id stays its own.

    @torch.no_grad()
    def take(self, batch: object, make: Callable[[], Sequence[Tensor]]) -> Sequence[Tensor]:
        return self.kept.pop(id(batch))[1] if id(batch) in self.kept else make()
