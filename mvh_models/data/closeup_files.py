"""Close-ups kept in the user's cache, one file a view, each with a fingerprint of what it was made from."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import UInt8
from safetensors import SafetensorError
from safetensors.numpy import load, save

from mvh_models.data.closeup import Closeup, person_in
from mvh_models.io.atomic import atomic
from mvh_models.paths import cache_folder

VERSION = 1
"""Raised whenever the same source would give another close-up."""
JPEG = (cv2.IMWRITE_JPEG_QUALITY, 95, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444)

JPEG_BLOCK = 8

Fingerprints = Callable[[int, int], dict[str, bytes]]
"""From a picture's width and height to the state of each source that is in use now."""


def crops_folder() -> Path:
    return cache_folder() / "crops" / f"v{VERSION}"


def outfit_folder(source: Path) -> Path:
    """Holds `SIZE/CAMERA/FRAME.safetensors`."""
    return crops_folder() / f"{source.name}-{hashlib.sha256(os.fsencode(source)).hexdigest()[:16]}"


def fingerprint(*sources: object) -> bytes:
    """Files count by their path, length and time of change, and anything else by its value."""

    def state(path: Path) -> tuple[str, int, int]:
        status = path.stat()
        return str(path), status.st_size, status.st_mtime_ns

    return hashlib.sha256(repr([state(s) if isinstance(s, Path) else s for s in sources]).encode()).digest()


def _runs(coverage: UInt8[np.ndarray, "h w"]) -> dict[str, np.ndarray]:
    flat = coverage.ravel()
    starts = np.flatnonzero(np.r_[True, flat[1:] != flat[:-1]])
    return {"run_values": flat[starts], "run_lengths": np.diff(starts, append=len(flat)).astype(np.int32)}


def _without_background(closeup: Closeup) -> UInt8[np.ndarray, "h w 3"]:
    """Black blocks cost nothing to store or decode, and whole ones cause no ringing in their neighbours."""
    height, width = closeup.coverage.shape
    blocks = closeup.coverage
    for axis, length in enumerate((height, width)):
        blocks = np.maximum.reduceat(blocks, range(0, length, JPEG_BLOCK), axis)
    kept = (blocks > 0).repeat(JPEG_BLOCK, 0).repeat(JPEG_BLOCK, 1)
    return closeup.pixels * kept[:height, :width, None]


def write_closeup(path: Path, closeup: Closeup, fingerprints: dict[str, bytes]) -> None:
    arrays = {
        "stored_size": np.array(closeup.stored_size),
        "window": np.array(closeup.window),
        "jpeg": cv2.imencode(".jpg", cv2.cvtColor(_without_background(closeup), cv2.COLOR_RGB2BGR), JPEG)[1],
        **_runs(closeup.coverage),
        **{f"{source}_source": np.frombuffer(value, np.uint8) for source, value in fingerprints.items()},
    }
    if closeup.depth is not None:
        arrays["depth"] = closeup.depth[person_in(closeup.coverage)]
    with atomic(path, durable=False) as partial:
        partial.write_bytes(save(arrays))


def read_closeup(path: Path, fingerprints: Fingerprints) -> Closeup | None:
    """None if the file is missing, damaged or out of date. Depth is left out unless it is among the sources."""
    try:
        arrays = load(path.read_bytes())
    except (OSError, SafetensorError):
        return None
    stored_size = tuple(arrays["stored_size"].tolist())
    sources = fingerprints(*stored_size)
    if any(bytes(arrays.get(f"{source}_source", b"")) != value for source, value in sources.items()):
        return None
    pixels = cv2.imdecode(arrays["jpeg"], cv2.IMREAD_COLOR_RGB)
    if pixels is None or arrays["run_lengths"].sum() != pixels.size // 3:
        return None
    coverage = arrays["run_values"].repeat(arrays["run_lengths"]).reshape(pixels.shape[:2])
    depth = None
    if "depth" in sources and "depth" in arrays:
        depth = np.zeros(coverage.shape, np.float32)
        depth[person_in(coverage)] = arrays["depth"]
    return Closeup(stored_size, tuple(arrays["window"].tolist()), pixels, coverage, depth)
