"""Checking a dataset by a sample of its outfits and frames."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import UInt8

from mvh_models.body.model import Body
from mvh_models.data.capture import Capture
from mvh_models.data.check.inspection import Fault, Inspection, find_gaps
from mvh_models.data.views import spread
from mvh_models.io.progress import progress

MOST_TILES = 48
TILES_IN_TURN = 4


@dataclass(frozen=True)
class Survey:
    outfits: int
    frames: int
    """Those that were decoded."""
    faults: list[Fault]
    tiles: list[UInt8[np.ndarray, "side side 3"]]
    """Faulty views come first, then the first few of every frame."""


def survey(captures: Sequence[Capture], bodies: dict[str, Body], outfits: int, frames: int) -> Survey:
    """Up to `outfits` outfits and `frames` frames in all, spread evenly, with at least one frame of each outfit."""
    chosen, decoded = spread(captures, outfits), 0
    faults: list[Fault] = []
    ranked: list[tuple[bool, int, np.ndarray]] = []
    for capture in progress(chosen, "checking", unit="outfit", leave=False):
        faults += (gaps := find_gaps(capture))
        if any(fault.kind == "file" for fault in gaps):
            continue
        for frame in spread(capture.frames, max(frames // len(chosen), 1)):
            inspection = Inspection(capture, frame, bodies).run()
            faults += inspection.faults
            blamed = {fault.where for fault in inspection.faults}
            for index, (name, tile) in enumerate(inspection.tiles.items()):
                ranked.append((name not in blamed, index // TILES_IN_TURN, tile))
            ranked = sorted(ranked, key=lambda entry: entry[:2])[:MOST_TILES]
            decoded += 1
    return Survey(len(chosen), decoded, faults, [tile for *_, tile in ranked])
