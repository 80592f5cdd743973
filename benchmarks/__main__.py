"""Time and peak memory of everything that a user waits for, each in a process of its own.

    python -m benchmarks [PART ...] [--large] [--out results.json]

A part is a family, or start-up, synth, annotation, loader or renderer; by default, all. A family is timed from the
shell (a short run of `demo`, and `mvh infer`) and through Python (`benchmarks.step`). `--large` adds a step of `paper`,
which is reported as an error where it does not fit. Linux only; with a GPU, a step's memory is the GPU's.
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
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from mvh_models.zoo.registry import FAMILIES

Figures = dict[str, Any]
MVH = ["-c", "from mvh_models.cli import main; raise SystemExit(main())"]
SHORT = ["train.log_every=1", "data.people.outfits=4", "data.people.held_out=1", "eval.samples=1"]
SHORT += ["eval.lpips=false", "eval.frechet=false", "train.steps=8", "seed=7"]


def _python(*words: str) -> tuple[Figures, str]:
    """Its time and memory, and the last line that it printed."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as log:
        started, process = time.perf_counter(), subprocess.Popen([sys.executable, *words], stdout=out, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        cost = {"seconds": round(time.perf_counter() - started, 2), "peak_gb": round(usage.ru_maxrss * 1024 / 1e9, 2)}
        out.seek(0)
        log.seek(0)
        if status:
            return {"error": log.read()[-300:] or f"ended with {os.waitstatus_to_exitcode(status)}"}, ""
        return cost, out.read().strip().rpartition("\n")[2]


def command(*words: str) -> Figures:
    return _python(*MVH, *words)[0]


def script(name: str, *words: str) -> Figures:
    cost, line = _python("-m", f"benchmarks.{name}", *words)
    return json.loads(line) if line else cost


def _training(name: str, run: Path) -> Figures:
    if "error" in (cost := command("train", f"model={name}", "preset=demo", f"out={run}", *SHORT)):
        return cost
    rows = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()][1:]
    medians = {key: round(statistics.median(row[key] for row in rows), 3) for key in ("seconds_per_step", "data_wait")}
    return medians | {"peak_gb": rows[-1].get("peak_memory_gb", cost["peak_gb"])}


def family(name: str, large: bool, folder: Path) -> Figures:
    weights = name if FAMILIES[name].checkpoint() else folder / "run"
    figures = {
        "train": _training(name, folder / "run"),
        "infer": command("infer", f"checkpoint={weights}", f"out={folder / 'result'}"),
        "python": script("step", f"model={name}", "--infer"),
    }
    return figures | ({"paper": script("step", f"model={name}", "preset=paper", "--steps", "1")} if large else {})


def start_up(folder: Path) -> Figures:
    lines = ("--help", "train model=eva_gaussian --help", "infer model=pose_diffusion --help", "models")
    return {line: command(*line.split()) for line in lines}


def synth(folder: Path) -> Figures:
    sizes = {"small": ["outfits=24", "frames=1"], "large": ["outfits=2", "frames=1", "size=1024"]}
    return {" ".join(words): command("synth", f"out={folder / name}", *words) for name, words in sizes.items()}


def annotation(folder: Path) -> Figures:
    """Up to the body fits, from four videos and their keypoint files. Masks cost what their network does."""
    from benchmarks.studio import performance, ring, write_take

    points = performance("walk").keypoints
    words = write_take(folder / "take", ring(size=(720, 1280)), points, (0, 2, 1, 4))
    return {"frames": len(points)} | command("annotate", *words, "until=fit", f"out={folder / 'capture'}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--large", action="store_true")
    parser.add_argument("--out", type=Path, default=Path("results.json"))
    options = parser.parse_args()
    parts: dict[str, Callable[[Path], Figures]] = {
        "start-up": start_up,
        **{name: partial(family, name, options.large) for name in FAMILIES},
        "synth": synth,
        "loader": lambda _: script("loader"),
        "renderer": lambda _: script("renderer"),
        "annotation": annotation,  # Last, as a child's peak memory counts what this process then imports.
    }
    if unknown := set(options.parts) - set(parts):
        parser.error(f"there is no part {', '.join(unknown)}. Choose from {', '.join(parts)}.")
    results: Figures = {"machine": {"platform": platform.platform(), "cores": len(os.sched_getaffinity(0))}}
    for name in (name for name in parts if name in options.parts or not options.parts):
        with tempfile.TemporaryDirectory() as folder:
            results[name] = parts[name](Path(folder))
        print(name, json.dumps(results[name]), flush=True)
        options.out.write_text(json.dumps(results, indent=2) + "\n")


if __name__ == "__main__":
    main()
