"""One optimiser step: phases, accumulation, and gradients averaged over the ranks by DDP."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from mvh_models.config import RunSettings
from mvh_models.engine.loader import Drawn
from mvh_models.engine.runtime import Runtime
from mvh_models.errors import DivergedError
from mvh_models.family import Losses, Phase, Stage
from mvh_models.geometry.batch import stack, to_device


class _Trainable(nn.Module):
    """What DDP wraps: one optimiser's parameters, and a forward pass that is a phase's loss."""

    def __init__(self, optimizer: Optimizer) -> None:
        super().__init__()
        self.owned = nn.ParameterList(parameter for group in optimizer.param_groups for parameter in group["params"])

    def forward(self, loss: Callable[[], Losses]) -> tuple[Tensor, dict[str, Tensor]]:
        losses = loss()
        total = torch.stack([term.float() for term in losses.terms.values()]).sum()
        return total, {key: value.detach() for key, value in {"loss": total, **losses.terms, **losses.logged}.items()}


class StageOptimizer:
    def __init__(self, stage: Stage, runtime: Runtime, settings: RunSettings) -> None:
        self.stage, self.runtime, self.settings = stage, runtime, settings
        self.optimizers = stage.optimizers()
        self.peak_rates = [group["lr"] for o in self.optimizers.values() for group in o.param_groups]
        self.wrappers = {name: runtime.accelerator.prepare(_Trainable(o)) for name, o in self.optimizers.items()}

    def step(self, step: int, progress: float, drawn: Sequence[Drawn]) -> dict[str, Tensor]:
        """Returns this rank's share of each logged mean. `step` counts the steps already taken."""
        groups = [group for optimizer in self.optimizers.values() for group in optimizer.param_groups]
        for group, peak in zip(groups, self.peak_rates, strict=True):
            group["lr"] = peak * self.stage.rate(progress)
        seed = np.random.SeedSequence([self.settings.seed, 2, step, self.runtime.rank]).generate_state(1)[0]
        torch.default_generator.manual_seed(int(seed))
        if self.runtime.device.type == "cuda":
            torch.cuda.manual_seed(int(seed))
        size = self.settings.train.micro_batch or len(drawn)
        parts = [drawn[start : start + size] for start in range(0, len(drawn), size)]
        batches = [(len(part), to_device(stack([d.sample for d in part]), self.runtime.device)) for part in parts]
        values: dict[str, Tensor] = {}
        for phase in self.stage.phases:
            if step % phase.every == 0:
                prefix = f"{phase.name}/" if len(self.stage.phases) > 1 else ""
                values |= {prefix + key: value for key, value in self._run(phase, step, batches, drawn).items()}
        return values

    def _run(
        self, phase: Phase, step: int, batches: list[tuple[int, Any]], drawn: Sequence[Drawn]
    ) -> dict[str, Tensor]:
        accelerator, wrapper = self.runtime.accelerator, self.wrappers[phase.optimizer]
        optimizer = self.optimizers[phase.optimizer]
        optimizer.zero_grad()
        sums: dict[str, Tensor] = {}
        for index, (count, batch) in enumerate(batches):
            share = count / self.settings.train.batch_size
            with accelerator.no_sync(wrapper) if index < len(batches) - 1 else nullcontext():
                total, values = wrapper(partial(phase.loss, batch, step))
                (total * (share * self.runtime.ranks)).backward()  # DDP divides by the number of ranks.
            for key, value in values.items():
                sums[key] = sums.get(key, 0) + value * share

        parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
        norm = nn.utils.get_total_norm([p.grad for p in parameters if p.grad is not None], foreach=True)
        if self.settings.train.clip:
            nn.utils.clip_grads_with_norm_(parameters, self.settings.train.clip, norm, foreach=True)
        if not accelerator.reduce(sums["loss"] + norm).isfinite():
            suspects = self.runtime.gather([] if sums["loss"].isfinite() else [d.name for d in drawn])
            what, names = ("loss", suspects) if suspects else ("gradient", self.runtime.gather([d.name for d in drawn]))
            raise DivergedError(f"The {phase.name} {what} is not finite at step {step + 1}, on {', '.join(names)}.")
        optimizer.step()
        if phase.after:
            phase.after(accelerator.reduce(sums), self.settings.train.batch_size)
        return sums | {"gradient_norm": norm / self.runtime.ranks}
