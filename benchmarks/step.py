"""A family's training step through Python, with random weights and without reading files.

    python -m benchmarks.step model=NAME [preset=demo] [key=value ...] [--steps 3] [--infer]

It takes the words of `mvh train`, or model=all or a list, and prints a line of JSON for each model.
 A step is what the engine runs: every phase that is due,
clipping, the optimiser and the average. Each stage is timed late in training, over whole cycles of its lazy phases.
Under `paper` a step is one micro-batch, unless `train.batch_size` is given. `--infer` times a prediction too.
"""

import argparse
import gc
import json
import math
import traceback
from typing import Any

import torch

from benchmarks.stand_ins import without_downloads
from benchmarks.timing import LATE, median_seconds, peak_gb
from mvh_models.config import RunSettings, build, parse_words
from mvh_models.engine.datasets import open_splits
from mvh_models.engine.ema import Average
from mvh_models.engine.loader import Loader
from mvh_models.engine.optimization import StageOptimizer
from mvh_models.engine.recipe import preset_values, run_settings_type
from mvh_models.engine.runtime import Runtime, start_runtime
from mvh_models.family import Family, Stage
from mvh_models.zoo.registry import FAMILIES, build_family

FEW_PEOPLE = {"data.people.outfits": 2, "data.people.held_out": 1}
MOST_FRAMES = 4


def settings_for(name: str, typed: dict[str, str]) -> RunSettings:
    preset = typed.get("preset", "demo")
    kind, values = run_settings_type(name), preset_values(name, preset, finetune=False) | FEW_PEOPLE
    settings = build(kind, values | typed)
    values["data.people.frames"] = min(settings.data.people.frames, MOST_FRAMES)
    if preset == "paper":
        values["train.batch_size"] = settings.train.micro_batch or settings.train.batch_size
    return build(kind, values | without_downloads(settings) | typed)


def stage_seconds(family: Family, stage: Stage, loader: Loader, optimizer: StageOptimizer, steps: int) -> float:
    average, cycle = Average(family, optimizer.settings.train.ema), math.lcm(*(phase.every for phase in stage.phases))
    cycles = math.ceil(steps / cycle)
    batches = enumerate(list(loader.batches(range(LATE, LATE + 1 + cycles * cycle), stage.name)), LATE)

    def take(count: int) -> None:
        for _ in range(count):
            step, drawn = next(batches)
            optimizer.step(step, 0.999, drawn)  # At a low rate, which random weights survive.
            average.update(step)

    take(1)  # Every phase is due in this step, and warms up.
    return median_seconds(lambda: take(cycle), cycles, warm_up=0) / cycle


def measure(settings: RunSettings, runtime: Runtime, steps: int, infer: bool) -> dict[str, Any]:
    torch.manual_seed(settings.seed)
    family, size = build_family(settings.model).to(runtime.device), settings.train.batch_size
    family.prepare()
    splits = open_splits(settings.data, wanted=["train"], per_subject=settings.model.per_subject)
    dataset = family.training_set(splits.train)
    family.initialise(dataset)
    loader, found = Loader(dataset, settings.seed, size, range(size), 0), {}
    for stage in family.stages(settings.train.steps):
        if stage.steps:
            found[stage.name] = stage_seconds(family, stage, loader, StageOptimizer(stage, runtime, settings), steps)
            runtime.accelerator.free_memory()
    result = {"on": runtime.describe(), "batch": size, "step_seconds": found, "peak_gb": peak_gb(runtime.device)}
    if infer:
        family.zero_grad()
        model, request = family.placed(runtime.device), family.example(splits.train[0])
        result["predict_seconds"] = median_seconds(lambda: model.predict(request), 1)
    return result


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="+")
    parser.add_argument("--steps", type=int, default=3)
    parser.add_argument("--infer", action="store_true")
    options = parser.parse_args()
    typed, status = parse_words(options.words), 0
    chosen = typed.pop("model", "all")
    for name in FAMILIES if chosen == "all" else chosen.split(","):
        try:
            settings = settings_for(name, typed)
            with start_runtime(settings.train.precision, settings.train.threads) as runtime:
                result = measure(settings, runtime, options.steps, options.infer)
        except Exception as error:  # The other families are still worth timing.
            traceback.print_exc()
            result, status = {"error": str(error)[:200]}, 1
        print(json.dumps({"model": name} | result), flush=True)
        gc.collect()
        if torch.cuda.is_initialized():
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()
    return status


if __name__ == "__main__":
    raise SystemExit(main())
