"""Procedural people, made on first use and kept in the cache."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Collection
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import torch
from filelock import FileLock

from mvh_models.config import PeopleSettings
from mvh_models.io.atomic import remove_partials
from mvh_models.io.progress import progress
from mvh_models.paths import cache_folder
from mvh_models.synthetic.writer import write_outfit

VERSION = 1
"""Raised whenever the same outfit number would look different."""
TREES = ("main_data/train", "main_data/test", "absdepth", "normal")
FEW = 16
"""Up to this many outfits are made sooner than worker processes start."""


def outfit_folders(settings: PeopleSettings) -> dict[str, list[Path]]:
    """Each split has its own range of numbers, so no setting moves a person from one to another."""
    root = cache_folder() / "people" / f"v{VERSION}-{settings.rig}-{settings.size}px-{settings.frames}f" / "main_data"
    return {
        "train": [root / "train" / str(100_000 + i) for i in range(settings.outfits)],
        "validation": [root / "train" / str(500_000 + i) for i in range(max(settings.held_out // 4, 1))],
        "test": [root / "test" / str(700_000 + i) for i in range(settings.held_out)],
    }


def _start_worker() -> None:
    torch.set_num_threads(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def make_outfits(folders: Collection[Path], settings: PeopleSettings, cores: int) -> None:
    """Write those of `folders` that are missing. Of several processes one writes while the others wait."""
    if all(folder.is_dir() for folder in folders):
        return
    root = next(iter(folders)).parents[2]
    root.mkdir(parents=True, exist_ok=True)
    with FileLock(root / ".lock"):
        missing = [folder for folder in folders if not folder.is_dir()]
        for tree in TREES:
            remove_partials(root / tree)
        write = partial(write_outfit, settings=settings)
        if len(missing) <= FEW:
            for folder in missing:
                write(folder)
            return
        print(f"Making {len(missing)} procedural outfits in {root}", flush=True)
        workers = min(cores, 2 * len(missing) // FEW, 32)
        pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _start_worker)
        try:
            for _ in progress(pool.map(write, missing), "people", total=len(missing), unit="outfit"):
                pass
        finally:
            pool.shutdown(cancel_futures=True)
