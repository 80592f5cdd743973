"""Filling the cache of close-ups, and telling what it holds."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import product

from filelock import FileLock

from mvh_models.data.capture import Capture, list_names
from mvh_models.data.closeup_files import crops_folder, outfit_folder
from mvh_models.data.views import spread
from mvh_models.errors import UserError
from mvh_models.io.atomic import remove_partials
from mvh_models.io.progress import progress

PROBES = 20


@dataclass
class Tally:
    written: int = 0
    kept: int = 0
    problems: list[str] = field(default_factory=list)
    """Why each of the other views could not be used."""


def _prepare_view(capture: Capture, size: int, view: tuple[str, str]) -> bool | UserError:
    try:
        return capture.prepare(*view, size)
    except UserError as error:
        return error


def _prepare_outfit(capture: Capture, size: int, pool: ThreadPoolExecutor, tally: Tally) -> None:
    views = list(product(capture.frames, capture.cameras))
    folder = outfit_folder(capture.folder) / str(size)
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        for camera in capture.cameras:
            remove_partials(folder / camera)
        for result in pool.map(partial(_prepare_view, capture, size), views):
            if isinstance(result, UserError):
                tally.problems.append(str(result))
            else:
                tally.written += result
                tally.kept += not result


def prepare_closeups(captures: Sequence[Capture], size: int, workers: int) -> Tally:
    """Write the close-ups that are missing or out of date. Decoding and encoding release the GIL."""
    tally, pool = Tally(), ThreadPoolExecutor(workers)
    try:
        for capture in progress(captures, "preparing", unit="outfit"):
            try:
                _prepare_outfit(capture, size, pool, tally)
            except UserError as error:
                tally.problems.append(str(error))
    finally:
        pool.shutdown(cancel_futures=True)
    return tally


def describe_prepared(captures: Sequence[Capture], size: int) -> str | None:
    """What a training run should say about the cache, from a sample of its outfits."""
    sizes = {name for capture in spread(captures, PROBES) for name in list_names(outfit_folder(capture.folder))}
    if str(size) in sizes:
        return f"Reading prepared crops from {crops_folder()} wherever they are up to date."
    if sizes:
        return (
            f"The crops prepared at size={min(sizes)} are not used. For this model, run mvh prepare with size={size}."
        )
    return None
