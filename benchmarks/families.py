"""The time and peak memory of a training step and of an inference, for every family, each in a process of its own.

    python -m benchmarks.families [NAME ...] [--preset demo] [--out results.json]

A few steps are trained on procedural people. Inference is `mvh infer` at its defaults, from the shell, with the bundled
weights or else those of that run. Linux only; with a GPU, the step's memory is the GPU's.
"""

import argparse
import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from mvh_models.zoo.registry import FAMILIES

MVH = [sys.executable, "-c", "from mvh_models.cli import main; raise SystemExit(main())"]
SHORT = ["train.log_every=1", "data.people.outfits=4", "data.people.held_out=1", "eval.samples=1"]
SHORT += ["eval.lpips=false", "eval.frechet=false"]


def measured(folder: str, *words: str) -> dict[str, float]:
    with tempfile.TemporaryFile("w+") as log:
        started, process = time.perf_counter(), subprocess.Popen([*MVH, *words], cwd=folder, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            log.seek(0)
            raise RuntimeError(f"mvh {' '.join(words)} failed: {log.read()[-300:]}")
    return {"seconds": round(time.perf_counter() - started, 1), "peak_gb": round(usage.ru_maxrss / 1e6, 2)}


def family(name: str, preset: str, steps: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        run = measured(folder, "train", f"model={name}", f"preset={preset}", f"train.steps={steps}", "out=run", *SHORT)
        rows = [json.loads(line) for line in Path(folder, "run/metrics.jsonl").read_text().splitlines()]
        weights = name if FAMILIES[name].checkpoint() else "run"
        return {
            "step_seconds": round(statistics.median(row["seconds_per_step"] for row in rows[1:]), 3),
            "training_peak_gb": rows[-1].get("peak_memory_gb", run["peak_gb"]),
            "inference": measured(folder, "infer", f"checkpoint={weights}"),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(FAMILIES))
    parser.add_argument("--preset", default="demo")
    parser.add_argument("--steps", type=int, default=8)
    parser.add_argument("--out", type=Path, default=Path("results.json"))
    options = parser.parse_args()
    machine = {"platform": platform.platform(), "cores": len(os.sched_getaffinity(0))}
    results: dict[str, Any] = {"machine": machine, "preset": options.preset, "help": measured(".", "--help")}
    for name in options.names:
        try:
            results[name] = family(name, options.preset, options.steps)
        except RuntimeError as error:
            results[name] = {"error": str(error)}
        print(name, results[name], flush=True)
        options.out.write_text(json.dumps(results, indent=2) + "\n")


if __name__ == "__main__":
    main()
