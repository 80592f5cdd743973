"""Independent parts of a job on threads of their own. On small tensors, that beats sharing out each operation."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

MOST_WORKERS = 4
"""More would wait for the interpreter's lock."""
T = TypeVar("T")
R = TypeVar("R")


def workers_on(device: torch.device) -> int:
    return min(torch.get_num_threads(), MOST_WORKERS) if device.type == "cpu" else 1


def shared_out(work: Callable[[T], R], parts: Iterable[T], workers: int) -> list[R]:
    """Without gradients. The workers divide PyTorch's threads between them."""
    work, threads = torch.inference_mode()(work), torch.get_num_threads()
    if workers == 1:
        return [*map(work, parts)]
    try:
        with ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(threads // workers,)) as pool:
            return [*pool.map(work, parts)]
    finally:
        torch.set_num_threads(threads)  # Threads that start later would take the workers' number.
