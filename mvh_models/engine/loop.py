"""The one training loop."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from copy import deepcopy
from itertools import accumulate
from math import ceil

from torch import Tensor

from mvh_models.config import RunSettings
from mvh_models.engine.ema import Average
from mvh_models.engine.evaluation import evaluate_family
from mvh_models.engine.journal import Journal
from mvh_models.engine.loader import Loader
from mvh_models.engine.optimization import StageOptimizer
from mvh_models.engine.run_folder import RunFolder
from mvh_models.engine.runtime import Runtime
from mvh_models.engine.state import State, optimizer_tensors, restore_optimizers, save_state
from mvh_models.engine.stopping import deferred_signals
from mvh_models.family import Case, Family, Stage, TrainingSet
from mvh_models.metrics.scorer import ImageScorer

MOST_WORKERS = 8


class Trainer:
    def __init__(
        self,
        family: Family,
        settings: RunSettings,
        runtime: Runtime,
        folder: RunFolder,
        resumed: State | None,
        export: Callable[[int, dict[str, Tensor]], None],
    ) -> None:
        """`export` is given the step and the weights to publish at each checkpoint."""
        self.family, self.settings, self.runtime, self.folder = family, settings, runtime, folder
        self.resumed, self.export = resumed, export
        self.stages = family.stages(settings.train.steps)
        self.ends = list(accumulate(stage.steps for stage in self.stages))
        self.average = Average(family, settings.train.ema)
        self.step, self.signal = 0, 0
        self.journal: Journal | None = None
        if resumed:
            self.step = resumed.step
            family.load_state_dict(resumed.model)
            self.average.restore(resumed.ema)
            # When a run is lengthened, the stages that it has left stay as they were.
            for index, end in enumerate(resumed.stage_ends[:-1]):
                self.ends[index] = end if end <= resumed.step else self.ends[index]

    def averaged(self) -> Family:
        """A copy of the model with the weights that are scored and exported."""
        model = deepcopy(self.family, {id(parameter): parameter for parameter in self.family.borrowed().values()})
        model.load_state_dict(self.average.weights())
        return model.eval()

    def train(self, dataset: TrainingSet, validation: Sequence[Case], deadline: float) -> bool:
        """Returns whether the last step was reached, and not a signal or `deadline` on the monotonic clock."""
        loop, runtime = self.settings.train, self.runtime
        first, last = (ceil(loop.batch_size * rank / runtime.ranks) for rank in (runtime.rank, runtime.rank + 1))
        workers = min(runtime.cores, MOST_WORKERS) if runtime.device.type == "cuda" else 1
        workers = workers if loop.workers is None else loop.workers
        loader = Loader(dataset, self.settings.seed, loop.batch_size, range(first, last), workers)
        self.validation, self.deadline, self.saved_at = validation, deadline, time.monotonic()
        self.journal = Journal(self.folder, loop, self.step) if runtime.is_main else None
        try:
            with deferred_signals() as self.stop_request:
                for stage, start, end in zip(self.stages, [0, *self.ends], self.ends, strict=False):
                    if self.step < end and not self._train_stage(stage, start, end, loader):
                        break
                    runtime.accelerator.free_memory()  # The stage's DDP hooks go with its wrappers.
        finally:
            if self.journal:
                self.journal.close()
        return self.step == loop.steps and not self.signal

    def _train_stage(self, stage: Stage, start: int, end: int, loader: Loader) -> bool:
        optimizer = StageOptimizer(stage, self.runtime, self.settings)
        if self.resumed and self.resumed.stage == stage.name:
            restore_optimizers(optimizer.optimizers, self.resumed.optimizers)
        self.resumed = None
        with closing(loader.batches(range(self.step, end), stage.name)) as batches:
            for drawn in self.journal.timed(batches) if self.journal else batches:
                values = optimizer.step(self.step, (self.step - start + 0.5) / (end - start), drawn)
                self.step += 1
                self.average.update(self.step)
                if self._after_step(optimizer, values, [reason for sample in drawn for reason in sample.skipped]):
                    return False
        return True

    def _after_step(self, optimizer: StageOptimizer, values: dict[str, Tensor], skipped: list[str]) -> bool:
        """Log, validate and save as due. Returns whether to stop. Ranks vote, so that all act at one step."""
        loop, now = self.settings.train, time.monotonic()
        votes = [
            self.stop_request.signal,
            now > self.deadline,
            now > self.saved_at + 60 * loop.save_minutes,
            len(skipped),
        ]
        self.signal, late, overdue, any_skipped = self.runtime.greatest(votes)
        stop, finished = bool(self.signal or late), self.step == loop.steps

        for reason in self.runtime.gather(skipped) if any_skipped else ():
            if self.journal:
                self.journal.skipped(self.step, reason)
        validate = self.step % loop.validate_every == 0 and not stop
        if validate or finished or self.step % loop.log_every == 0:
            self._log(optimizer, values, validate)
        if self.journal:
            self.journal.bar.update()
        if stop or finished or overdue or (loop.save_every and self.step % loop.save_every == 0):
            self._save(optimizer)
        return stop

    def _log(self, optimizer: StageOptimizer, values: dict[str, Tensor], validate: bool) -> None:
        row: dict[str, float] = {}
        for shares in self.runtime.gather([{key: float(value) for key, value in values.items() if not value.ndim}]):
            row |= {key: row.get(key, 0) + value for key, value in shares.items()}
        row["learning_rate"] = next(iter(optimizer.optimizers.values())).param_groups[0]["lr"]
        if validate and self.validation:
            report = evaluate_family(self.runtime, self.validation, self.averaged(), ImageScorer(lpips=False))
            row |= {f"validation/{key}": value for key, value in report.means().items() if value is not None}
            if self.journal and report.preview is not None:
                self.journal.preview(self.step, report.preview)
        if self.journal:
            self.journal.log(self.step, optimizer.stage.name, row, self.runtime.device)

    def _save(self, optimizer: StageOptimizer) -> None:
        if self.runtime.is_main:
            parts = (self.family.state_dict(), self.average.tensors, optimizer_tensors(optimizer.optimizers))
            save_state(self.folder.state, State(self.step, optimizer.stage.name, self.ends, *parts))
            self.export(self.step, self.average.weights())
        self.runtime.accelerator.wait_for_everyone()
        self.saved_at = time.monotonic()
