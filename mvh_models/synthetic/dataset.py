"""A folder of procedural outfits, written by every core and continued after an interruption."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Collection, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import cv2
import torch
from filelock import FileLock
from threadpoolctl import threadpool_limits

from mvh_models.io.atomic import remove_partials
from mvh_models.io.progress import progress
from mvh_models.synthetic.settings import SynthSettings

VERSION = 2
"""Raised whenever the same outfit number would look different."""
TREES = ("main_data/train", "main_data/test", "absdepth", "normal")
FEW = 20_000_000
"""Up to this many pixels, counting 16 views a frame, are made sooner than worker processes start."""


def outfit_folders(root: Path, settings: SynthSettings) -> dict[str, list[Path]]:
    """Each split has its own range of numbers, so no setting moves a person from one to another."""
    main = root / "main_data"
    return {
        "train": [main / "train" / str(100_000 + i) for i in range(settings.outfits)],
        "validation": [main / "train" / str(500_000 + i) for i in range(max(settings.held_out // 4, 1))],
        "test": [main / "test" / str(700_000 + i) for i in range(settings.held_out)],
    }


@contextmanager
def _one_thread() -> Iterator[None]:
    """Sums split between threads round differently, so the files would depend on the number of cores."""
    torch_threads, cv2_threads = torch.get_num_threads(), cv2.getNumThreads()
    try:
        with threadpool_limits(1):
            torch.set_num_threads(1)
            cv2.setNumThreads(1)
            yield
    finally:
        torch.set_num_threads(torch_threads)
        cv2.setNumThreads(cv2_threads)


def _write(folder: Path, settings: SynthSettings) -> None:
    from mvh_models.synthetic.writer import write_outfit  # Half a second, which finished people need not cost.

    with _one_thread():
        write_outfit(folder, settings)


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def make_outfits(folders: Collection[Path], settings: SynthSettings, cores: int) -> int:
    """Write and count the missing `folders`. Of several processes one writes while the others wait."""
    if all(folder.is_dir() for folder in folders):
        return 0
    root = next(iter(folders)).parents[2]
    root.mkdir(parents=True, exist_ok=True)
    with FileLock(root / ".lock"):
        missing = [folder for folder in folders if not folder.is_dir()]
        for tree in TREES:
            remove_partials(root / tree)
        write = partial(_write, settings=settings)
        pixels = len(missing) * (settings.frames + settings.a_pose) * 16 * max(settings.size, 256) ** 2
        workers = min(cores, len(missing), 1 + pixels // FEW)
        if workers <= 1:
            for folder in progress(missing, "people", unit="outfit"):
                write(folder)
            return len(missing)
        print(f"Making {len(missing)} procedural outfits in {root}", flush=True)
        pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _start_worker)
        try:
            for _ in progress(pool.map(write, missing), "people", total=len(missing), unit="outfit"):
                pass
        finally:
            pool.shutdown(cancel_futures=True)
    return len(missing)
