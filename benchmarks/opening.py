"""Time and peak memory of opening 9,000 outfits for training, with few frames and with ten times as many.

python benchmarks/opening.py [OUTFITS]
"""

import json
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from mvh_models.config import DataSettings
from mvh_models.engine.datasets import open_splits
from mvh_models.families.eva_gaussian.dataset import TrainingViews
from mvh_models.families.eva_gaussian.settings import EvaSettings

FRAMES = (2, 20)


def touch(folder: Path, names: list[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        (folder / name).touch()


def plus_plus(root: Path, number: int, stems: list[str]) -> None:
    """With a sidecar, which is the only file that opening reads."""
    outfit = root / "main_data" / ("test" if number % 10 == 0 else "train") / str(number)
    touch(outfit / "cameras/cam_00", ["camera.npz"])
    touch(outfit / "images/cam_00", [f"{stem}.jpg" for stem in stems])
    touch(root / "absdepth" / str(number) / "depths/cam_00", [f"{stem}.exr" for stem in stems])
    frames = {stem: {"action": "wave", "clip": "00", "clip_frame": 0} for stem in stems}
    (outfit / "labels.json").write_text(json.dumps({"format_version": 1, "person": f"p{number}", "frames": frames}))


def first_release(root: Path, number: int, stems: list[str]) -> None:
    touch(root / str(number), ["camera_extrinsics.json"])
    touch(root / str(number) / "images_lr/CC32871A059", [f"{stem}_img.jpg" for stem in stems])


def measure(root: Path) -> str:
    started, worked = time.perf_counter(), time.process_time()
    TrainingViews(open_splits(DataSettings(root=str(root))).train, EvaSettings())
    seconds, cpu = time.perf_counter() - started, time.process_time() - worked
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        10**6 if sys.platform == "darwin" else 10**6 / 1024
    )
    return f"{seconds:.2f} s ({cpu:.2f} s of CPU), {megabytes:.0f} MB for the whole process"


def main(outfits: int) -> None:
    layouts: dict[str, Callable[[Path, int, list[str]], None]] = {
        "MVHumanNet++": plus_plus,
        "MVHumanNet": first_release,
    }
    for name, write in layouts.items():
        with tempfile.TemporaryDirectory() as scratch:
            for frames in FRAMES:
                for number in range(100_000, 100_000 + outfits):
                    write(Path(scratch, "data"), number, [f"{25 * (frame + 1):04d}" for frame in range(frames)])
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                    result = fresh.submit(measure, Path(scratch, "data")).result()
                print(f"{name:<13}{outfits} outfits of {frames:>2} frames: {result}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 9000)
