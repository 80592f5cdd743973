"""What the benchmarks share."""

import resource
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mvh_models.config import DataSettings, PeopleSettings, build
from mvh_models.data.capture import Capture
from mvh_models.engine.datasets import open_splits
from mvh_models.engine.machine import keep_freed_memory
from mvh_models.engine.recipe import preset_values, run_settings_type
from mvh_models.family import Family
from mvh_models.geometry.batch import stack
from mvh_models.zoo.registry import build_family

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
    times, parameters = [], [parameter for group in optimizer.param_groups for parameter in group["params"]]
    for _ in range(steps + 1):
        started = time.perf_counter()
        optimizer.zero_grad()
        loss().backward()
        norm = nn.utils.clip_grad_norm_(parameters, 1.0)
        optimizer.step()
        assert norm.isfinite()
        times.append(time.perf_counter() - started)
    return statistics.median(times[1:])


def paper_family(name: str) -> Family:
    """With random weights."""
    torch.manual_seed(0)
    return build_family(build(run_settings_type(name), preset_values(name, "paper", finetune=False)).model)


def person() -> Capture:
    return open_splits(DataSettings(people=PeopleSettings(held_out=1, size=768)), wanted=["test"]).test[0]


def one_sample(family: Family) -> Any:
    return stack([family.training_set([person()]).draw(0, np.random.default_rng(0), "")[1]])


def our_step(family: Family, bf16: bool, steps: int) -> float:
    (stage,), batch = family.stages(steps), one_sample(family)
    keep_freed_memory()  # As training does.

    def loss() -> Tensor:
        with torch.autocast("cpu", torch.bfloat16, bf16):
            return torch.stack([term.float() for term in stage.phases[0].loss(batch, LATE).terms.values()]).sum()

    return seconds_per_step(loss, stage.optimizers()["main"], steps)
