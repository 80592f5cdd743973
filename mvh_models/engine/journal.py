"""What a run tells its user as it goes: the progress bar, `metrics.jsonl`, TensorBoard and wandb."""

import hashlib
import importlib.util
import time
from collections.abc import Iterator
from typing import TypeVar

import torch
from accelerate.tracking import GeneralTracker, TensorBoardTracker, WandBTracker
from torch import Tensor

from mvh_models.config import LoopSettings
from mvh_models.engine.run_folder import RunFolder
from mvh_models.errors import UserError
from mvh_models.io.atomic import atomic
from mvh_models.io.images import to_pixels, write_image
from mvh_models.io.progress import progress

SHOWN_SKIPS = 5
T = TypeVar("T")


def check_trackers(settings: LoopSettings) -> None:
    if settings.wandb and importlib.util.find_spec("wandb") is None:
        raise UserError("train.wandb needs the wandb package: pip install wandb")


class Journal:
    """Kept by the main rank."""

    def __init__(self, folder: RunFolder, settings: LoopSettings, step: int) -> None:
        self.folder, self.skips = folder, 0
        folder.rewind(step)
        self.trackers: list[GeneralTracker] = [TensorBoardTracker("tensorboard", folder.path, purge_step=step + 1)]
        if settings.wandb:
            run = hashlib.sha256(bytes(folder.path.resolve())).hexdigest()[:16]
            self.trackers.append(WandBTracker(settings.wandb, id=run, resume="allow", dir=folder.path))
        for tracker in self.trackers:
            tracker.start()
        self.bar = progress(None, "training", total=settings.steps, initial=step, unit="step", smoothing=0.05)
        self.last, self.waited = (step, time.monotonic()), 0.0

    def timed(self, batches: Iterator[T]) -> Iterator[T]:
        """Counts the time for which each is awaited."""
        asked = time.monotonic()
        for batch in batches:
            self.waited += time.monotonic() - asked
            yield batch
            asked = time.monotonic()

    def log(self, step: int, stage: str, values: dict[str, float], device: torch.device) -> None:
        now = (step, time.monotonic())
        steps, seconds = max(step - self.last[0], 1), max(now[1] - self.last[1], 1e-9)
        values = values | {"seconds_per_step": seconds / steps, "data_wait": self.waited / seconds}
        self.last, self.waited = now, 0.0
        if device.type == "cuda":
            values["peak_memory_gb"] = torch.cuda.max_memory_allocated(device) / 1e9
        self.folder.append("metrics.jsonl", {"step": step, "stage": stage, **values})
        for tracker in self.trackers:
            tracker.log(values, step=step)
        self.bar.set_description(stage, refresh=False)
        self.bar.set_postfix({key: value for key, value in values.items() if key.endswith("loss")}, refresh=False)

    def preview(self, step: int, picture: Tensor) -> None:
        with atomic(self.folder.previews / f"step-{step:07d}.jpg", durable=False) as path:
            write_image(path, picture)
        for tracker in self.trackers:
            options = {"dataformats": "NHWC"} if isinstance(tracker, TensorBoardTracker) else {}
            tracker.log_images({"preview": to_pixels(picture)[None]}, step=step, **options)

    def skipped(self, step: int, reason: str) -> None:
        self.folder.append("skipped.jsonl", {"step": step, "reason": reason})
        self.skips += 1
        if self.skips <= SHOWN_SKIPS:
            self.bar.write(f"Skipped a sample: {reason}")

    def close(self) -> None:
        self.bar.close()
        if self.skips:
            print(f"{self.skips} unusable samples were replaced; see {self.folder.path / 'skipped.jsonl'}")
        for tracker in self.trackers:
            tracker.finish()
