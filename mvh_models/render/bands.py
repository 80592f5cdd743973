"""Which splats touch each band of a picture's rows, nearest first."""

import numba
import numpy as np

from mvh_models.render.compiling import kernel, serial
from mvh_models.render.lanes import LANES

BAND = LANES
"""Rows. A column of a band is blended at once."""


@serial
def _enter(
    boxes: np.ndarray, depth_bits: np.ndarray, first: int, last: int, places: np.ndarray, entries: np.ndarray
) -> None:
    """Move each band's place on by its splats from `first` to `last`, and write them there if there are `entries`."""
    writing = len(entries) > 0
    for i in range(first, last):
        if boxes[i, 0] < boxes[i, 1] and boxes[i, 2] < boxes[i, 3]:
            for band in range(boxes[i, 2] // BAND, (boxes[i, 3] - 1) // BAND + 1):
                if writing:
                    entries[places[band]] = np.int64(depth_bits[i, 5]) << 32 | i
                places[band] += 1


@serial
def _sort_by_depth(listed: np.ndarray) -> None:
    """A stable radix sort by the upper 32 bits, which it then clears."""
    source, target, places = listed, np.empty_like(listed), np.empty(257, np.uint32)
    for shift in range(32, 64, 8):
        places[:] = 0
        for entry in source:
            places[(entry >> shift & 255) + 1] += 1
        for digit in range(256):
            places[digit + 1] += places[digit]
        for entry in source:
            target[places[entry >> shift & 255]] = entry
            places[entry >> shift & 255] += 1
        source, target = target, source
    for i in range(len(listed)):
        listed[i] &= 0xFFFFFFFF


@kernel
def _enter_all(boxes: np.ndarray, depth_bits: np.ndarray, places: np.ndarray, entries: np.ndarray) -> None:
    scenes, threads, _ = places.shape
    count = boxes.shape[1]
    for task in numba.prange(scenes * threads):
        scene, part = divmod(np.int64(task), threads)
        first, last = part * count // threads, (part + 1) * count // threads
        _enter(boxes[scene], depth_bits[scene], first, last, places[scene, part], entries)


@kernel
def _sort_all(starts: np.ndarray, entries: np.ndarray, jobs: np.ndarray) -> None:
    for turn in numba.prange(len(jobs)):
        _sort_by_depth(entries[starts[jobs[turn]] : starts[jobs[turn] + 1]])


def sort_into_bands(splats: np.ndarray, boxes: np.ndarray, height: int, threads: int) -> tuple[np.ndarray, ...]:
    """Where each band's list starts, the lists with the nearest splat first, and the bands dealt out to threads."""
    depth_bits = splats.view(np.int32)  # Ordered as positive floats are.
    counts = np.zeros((len(boxes), threads, -(-height // BAND)), np.int64)
    _enter_all(boxes, depth_bits, counts, np.empty(0, np.int64))
    loads = counts.sum(1, keepdims=True)
    starts = np.append(0, loads.cumsum())
    entries = np.empty(starts[-1], np.int64)
    _enter_all(boxes, depth_bits, starts[:-1].reshape(loads.shape) + counts.cumsum(1) - counts, entries)
    by_load = np.argsort(loads.ravel())
    jobs = np.concatenate([by_load[thread::threads] for thread in range(threads)])
    _sort_all(starts, entries, jobs)
    return starts, entries, jobs
