"""`mvh calibrate`, from the videos to the files."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from mvh_models.annotate.calibration.board import Board, best_board
from mvh_models.annotate.calibration.bundle import solve
from mvh_models.annotate.calibration.world import checked, grounded
from mvh_models.annotate.rig import FORMAT_VERSION, easymocap_files
from mvh_models.annotate.settings import CalibrateSettings
from mvh_models.annotate.videos import Recording, open_recordings, shared_span
from mvh_models.data.views import spread
from mvh_models.engine.machine import usable_cores
from mvh_models.errors import UserError
from mvh_models.io.outputs import write_outputs

TRIED_FRAMES = 12
POOR = 3.0
"""Pixels of error from which the user is warned."""


def _grey(recording: Recording, numbers: list[int]) -> Iterator[np.ndarray]:
    return (cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY) for _, picture in recording.read(numbers))


def _sights(board: Board, recording: Recording, numbers: list[int]) -> np.ndarray:
    own = replace(board)  # A detector serves one thread.
    return np.stack([own.find(picture) for picture in _grey(recording, numbers)])


def calibrate(settings: CalibrateSettings) -> None:
    recordings = open_recordings(settings.videos)
    starts, length = shared_span(recordings, settings.offsets)
    if (settings.floor or 0) >= length:
        raise UserError(f"floor={settings.floor} is beyond the {length} frames that the videos share.")
    moments = sorted({*spread(range(length), settings.frames), *([] if settings.floor is None else [settings.floor])})
    numbers = [[start + moment for moment in moments] for start in starts]
    pairs = zip(recordings, numbers, strict=True)
    board = best_board(settings.board, (p for one, own in pairs for p in _grey(one, spread(own, TRIED_FRAMES))))
    print(f"The board has {board.describe()}.")
    with ThreadPoolExecutor(usable_cores()) as pool:
        seen = np.stack([*pool.map(_sights, [board] * len(recordings), recordings, numbers)])
    solution = solve([r.name for r in recordings], [r.size for r in recordings], board.points, seen)
    floor = None if settings.floor is None else moments.index(settings.floor)
    if floor is not None and floor not in solution.boards:
        raise UserError(f"No camera sees the board well in frame floor={settings.floor}. Choose another.")
    lenses, floor = grounded(solution, board.points, floor)
    scores = checked(lenses, board.points, seen)

    cameras = {
        lens.name: lens.entry() | {"error_px": error} for lens, error in zip(lenses, solution.errors, strict=True)
    }
    printed = settings.board.model_dump() | {"legacy": board.legacy, "inverted": board.inverted, "turned": board.turned}
    content = {"format_version": FORMAT_VERSION, "cameras": cameras, "board": printed, **scores}
    content["floor_frame"] = None if floor is None else moments[floor]
    path, *_ = write_outputs(Path(settings.out), {"calibration.json": content, **easymocap_files(lenses)})
    for lens, error in zip(lenses, solution.errors, strict=True):
        print(f"{lens.name}: {error:.2f} px from the rigid board, focal length {lens.K[0, 0]:.0f} px")
    print(
        "Triangulated corners: {error_px:.2f} px, squares of {square_mm:.2f} ± {square_spread_mm:.2f} mm".format(
            **scores
        )
    )
    if max(solution.errors) > POOR:
        print("That error is large. Move the board slowly, keep it flat, and give offsets= if the videos start apart.")
    if floor is None:
        print("The board never lay flat, so up is guessed from the cameras, and z=0 is its lowest corner. See floor=.")
    else:
        print(f"z is up from the board in frame {moments[floor]}, where it seems to lie on the floor.")
    print(path)
