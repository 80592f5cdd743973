"""What the benchmarks share."""

import resource
import statistics
import time
from collections.abc import Callable

import torch
from torch import Tensor, nn

LATE = 10_000
"""A step from which every loss counts."""


def median_seconds(work: Callable[[], object], repeats: int, warm_up: int = 1) -> float:
    times = []
    for _ in range(warm_up + repeats):
        started = time.perf_counter()
        work()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - started)
    return round(statistics.median(times[warm_up:]), 5)


def peak_gb(device: torch.device) -> float:
    """What PyTorch has held of a GPU, or what this process has held of a Linux machine."""
    resident = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return round((torch.cuda.max_memory_allocated(device) if device.type == "cuda" else resident) / 1e9, 2)


def seconds_per_step(loss: Callable[[], Tensor], optimizer: torch.optim.Optimizer, steps: int) -> float:
    """The median after one step of warming up."""
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]

    def step() -> None:
        optimizer.zero_grad()
        loss().backward()
        norm = nn.utils.clip_grad_norm_(parameters, 1.0)
        optimizer.step()
        assert norm.isfinite()

    return median_seconds(step, steps)
