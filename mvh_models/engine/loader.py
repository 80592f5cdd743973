"""Batches as a function of the seed and the step, so that neither resuming nor the number of ranks changes them."""

from collections import deque
from collections.abc import Generator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from mvh_models.errors import DataError, UserError
from mvh_models.family import TrainingSet

ATTEMPTS = 20
"""Unusable samples in a row that stop the run."""


@dataclass(frozen=True)
class Drawn:
    name: str
    sample: Any
    skipped: list[str]
    """Why the draws before this one could not be used."""


@lru_cache(maxsize=4)
def _epoch_order(seed: int, epoch: int, length: int) -> np.ndarray:
    return np.random.default_rng([seed, 0, epoch]).permutation(length)


@dataclass(frozen=True)
class Loader:
    dataset: TrainingSet
    seed: int
    batch_size: int
    slots: range
    """This rank's places in the global batch."""
    workers: int

    def _draw(self, step: int, slot: int, stage: str) -> Drawn:
        position = step * self.batch_size + slot
        epoch, offset = divmod(position, len(self.dataset))
        index = int(_epoch_order(self.seed, epoch, len(self.dataset))[offset])
        rng = np.random.default_rng([self.seed, 1, position])
        skipped: list[str] = []
        while len(skipped) < ATTEMPTS:
            try:
                return Drawn(*self.dataset.draw(index, rng, stage), skipped)
            except DataError as error:
                skipped.append(str(error))
                index = int(rng.integers(len(self.dataset)))
        raise UserError(f"{ATTEMPTS} training samples in a row could not be used. The last: {skipped[-1]}")

    def batches(self, steps: range, stage: str) -> Generator[list[Drawn], None, None]:
        """This rank's samples for each step. Decoding and warping release the GIL, so threads suffice."""
        if not self.workers:
            yield from ([self._draw(step, slot, stage) for slot in self.slots] for step in steps)
            return
        pool = ThreadPoolExecutor(self.workers)
        ahead: deque[list[Future[Drawn]]] = deque()
        try:
            for step in steps:
                ahead.append([pool.submit(self._draw, step, slot, stage) for slot in self.slots])
                if len(ahead) > max(2 * self.workers // len(self.slots), 1):
                    yield [future.result() for future in ahead.popleft()]
            while ahead:
                yield [future.result() for future in ahead.popleft()]
        finally:
            pool.shutdown(cancel_futures=True)
