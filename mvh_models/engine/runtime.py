"""The processes and devices of a job."""

import atexit
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, InitProcessGroupKwargs
from accelerate.utils import gather_object

from mvh_models.engine.machine import best_device, keep_freed_memory, usable_cores
from mvh_models.errors import UserError
from mvh_models.geometry.precision import is_good_at_bf16

MOST_THREADS = 16
T = TypeVar("T")


@dataclass(frozen=True)
class Runtime:
    accelerator: Accelerator
    cores: int
    """This process's share of the machine."""

    @property
    def device(self) -> torch.device:
        device = self.accelerator.device
        return torch.device("cpu") if device.type == "cpu" else device

    @property
    def rank(self) -> int:
        return self.accelerator.process_index

    @property
    def ranks(self) -> int:
        return self.accelerator.num_processes

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def say(self, text: str) -> None:
        if self.is_main and text:
            print(text, flush=True)

    def share(self, items: Sequence[T]) -> Sequence[T]:
        """This process's run of consecutive items."""
        return items[len(items) * self.rank // self.ranks : len(items) * (self.rank + 1) // self.ranks]

    def gather(self, items: list[Any]) -> list[Any]:
        """The items of all ranks, in the order of the ranks."""
        return gather_object(items)

    def greatest(self, numbers: list[int]) -> list[int]:
        """Of each over the ranks. A lone rank does not wait for its GPU."""
        if self.ranks == 1:
            return numbers
        return self.accelerator.gather(torch.tensor([numbers], dtype=torch.int64, device=self.device)).amax(0).tolist()

    def describe(self) -> str:
        name = torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else "CPU"
        precision = "bf16" if self.accelerator.mixed_precision == "bf16" else "fp32"
        return f"{self.ranks} x {name}, {precision}, {torch.get_num_threads()} threads each"


@atexit.register
def _leave() -> None:
    """Not at the end of a job, since the same processes may go on to the next of a series."""
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()


@contextmanager
def start_runtime(precision: str, threads: int | None = None, patient: bool = False) -> Iterator[Runtime]:
    """`patient` processes wait for days, for work that one of them does alone."""
    device = torch.device("cpu") if os.environ.get("ACCELERATE_USE_CPU", "").lower() == "true" else best_device()
    bf16 = precision == "bf16" or (precision == "auto" and is_good_at_bf16(device))
    backend, expected = "gloo" if device.type == "cpu" else "nccl", int(os.environ.get("WORLD_SIZE", 1))
    waiting = [InitProcessGroupKwargs(backend, timeout=timedelta(days=7))] if patient and expected > 1 else []
    accelerator = Accelerator(
        cpu=device.type == "cpu",
        mixed_precision="bf16" if bf16 else "no",
        # Ranks may accumulate different numbers of micro-batches, so a forward pass must not communicate.
        kwargs_handlers=[DistributedDataParallelKwargs(broadcast_buffers=False), *waiting],
    )
    if expected != accelerator.num_processes:
        raise UserError(f"WORLD_SIZE is {expected}, but {accelerator.num_processes} joined. Use `accelerate launch`.")
    cores = max(usable_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", 1)), 1)
    torch.set_num_threads(threads or min(cores, MOST_THREADS))  # `accelerate launch` would leave one.
    if device.type == "cpu":
        keep_freed_memory()
    try:
        yield Runtime(accelerator, cores)
        accelerator.wait_for_everyone()
    finally:
        # Accelerate's state is global, and would refuse another precision for the next job in this process.
        accelerator.state._reset_state(reset_partial_state=True)
