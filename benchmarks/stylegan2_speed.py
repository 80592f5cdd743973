"""Sixteen StyleGAN2 steps with all their penalties, on the CPU: ours, or those of a clone of StyleGAN2-ADA.

    python -m benchmarks.stylegan2_speed [--clone FOLDER] [--size 64] [--channels 2048] [--widest 128] [--fp32]

Eight square pictures a step, with cameras, and without augmentation or reading files. On a CPU the published code
runs in fp32, and ours in bf16 unless --fp32 is given.
"""

import argparse
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch

from mvh_models.config import build
from mvh_models.engine.machine import keep_freed_memory
from mvh_models.families.stylegan2.settings import StyleGANSettings
from mvh_models.gan.family import Group
from mvh_models.zoo.registry import build_family

Phases = list[tuple[int, torch.optim.Optimizer, Callable[[], None]]]


def ours(batch: Group, options: argparse.Namespace) -> Phases:
    net = {"size": options.size, "shape": "square", "latent": 512, "mapping": 8}
    net |= {"channels": options.channels, "most_channels": options.widest}
    (stage,) = build_family(build(StyleGANSettings, {f"net.{key}": value for key, value in net.items()})).stages(1)
    optimizers = stage.optimizers()
    keep_freed_memory()  # As training does.

    def run(loss: Any) -> None:
        with torch.autocast("cpu", torch.bfloat16, not options.fp32):
            terms = loss(batch, 0).terms
        torch.stack(list(terms.values())).sum().backward()

    return [(phase.every, optimizers[phase.optimizer], partial(run, phase.loss)) for phase in stage.phases]


def theirs(batch: Group, options: argparse.Namespace) -> Phases:
    sys.path.insert(0, str(options.clone))
    from training.loss import StyleGAN2Loss
    from training.networks import Discriminator, Generator

    widths, labels = {"channel_base": options.channels, "channel_max": options.widest}, batch.labels.flatten(0, 1)
    networks = {
        "G": Generator(512, 25, 512, options.size, 3, synthesis_kwargs=widths),
        "D": Discriminator(25, options.size, 3, **widths),
    }
    loss = StyleGAN2Loss(torch.device("cpu"), networks["G"].mapping, networks["G"].synthesis, networks["D"])
    optimizers = {name: torch.optim.Adam(net.parameters(), 2e-3, (0.0, 0.99)) for name, net in networks.items()}

    def run(phase: str, every: int) -> None:
        for name, network in networks.items():
            network.requires_grad_(name == phase[0])
        loss.accumulate_gradients(phase, batch.real, labels, torch.randn(len(labels), 512), labels, True, every)

    schedule = {"Gmain": 1, "Greg": 4, "Dmain": 1, "Dreg": 16}
    return [(every, optimizers[phase[0]], partial(run, phase, every)) for phase, every in schedule.items()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clone", type=Path)
    parser.add_argument("--fp32", action="store_true")
    for name, default in (("size", 64), ("channels", 2048), ("widest", 128)):
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    pictures = torch.randint(256, (2, 4, 3, options.size, options.size), dtype=torch.uint8)
    phases = (theirs if options.clone else ours)(Group(pictures, torch.randn(2, 4, 25), torch.arange(2)), options)
    for step in (0, *range(1, 17)):
        if step == 1:  # The step before it warms every phase up.
            started = time.perf_counter()
        for every, optimizer, run in phases:
            if step % every == 0:
                optimizer.zero_grad()
                run()
                optimizer.step()
    print(f"{'published' if options.clone else 'ours'}: {time.perf_counter() - started:.1f} s a cycle")


if __name__ == "__main__":
    main()
