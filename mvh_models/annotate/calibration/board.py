"""Finding a ChArUco board's corners, however it was printed."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from mvh_models.annotate.settings import BoardSettings
from mvh_models.errors import UserError

ENOUGH = 3
"""Boards' worth of corners that settle how it was printed."""
Picture = UInt8[np.ndarray, "h w"]
Corners = Float[np.ndarray, "corners 2"]
"""NaN where one was not found."""


@dataclass(frozen=True)
class Board:
    settings: BoardSettings
    legacy: bool
    """The layout of OpenCV before 4.6, which differs for an even number of rows."""
    inverted: bool
    turned: bool
    """Columns and rows are the other way round."""

    @cached_property
    def _detector(self) -> cv2.aruco.CharucoDetector:
        given = self.settings
        name = "DICT_" + given.dictionary.upper().removeprefix("DICT_")
        if not hasattr(cv2.aruco, name):
            raise UserError(f"OpenCV has no board.dictionary={given.dictionary}. It has 4X4_50, 5X5_100 and the like.")
        markers = cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, name))
        if given.columns * given.rows // 2 > len(markers.bytesList):
            raise UserError(f"board.dictionary={given.dictionary} has too few markers for a board of this size.")
        size = (given.rows, given.columns) if self.turned else (given.columns, given.rows)
        board = cv2.aruco.CharucoBoard(size, given.square, given.square * given.marker, markers)
        board.setLegacyPattern(self.legacy)
        return cv2.aruco.CharucoDetector(board)

    @cached_property
    def points(self) -> Float[np.ndarray, "corners 3"]:
        return np.array(self._detector.getBoard().getChessboardCorners(), float)

    def find(self, picture: Picture) -> Corners:
        """A board with its mirror image on the back, for cameras that face each other, is found from either side."""
        corners, picture = np.full((len(self.points), 2), np.nan), 255 - picture if self.inverted else picture
        for mirrored in (False, True):
            found, numbers, *_ = self._detector.detectBoard(cv2.flip(picture, 1) if mirrored else picture)
            if numbers is not None and len(numbers):
                found = found.reshape(-1, 2)
                corners[numbers.ravel().astype(int)] = (
                    found * (-1, 1) + (picture.shape[1] - 1, 0) if mirrored else found
                )
                break
        return corners

    def describe(self) -> str:
        notes = {"the layout before OpenCV 4.6": self.legacy, "inverted colours": self.inverted}
        notes["columns and rows swapped"] = self.turned
        return ", ".join(note for note, holds in notes.items() if holds) or "the usual layout"


def best_board(settings: BoardSettings, pictures: Iterable[Picture]) -> Board:
    boards = [
        Board(settings, legacy, inverted, turned)
        for turned, inverted, legacy in product((False, True), repeat=3)
        if not (legacy and (settings.columns if turned else settings.rows) % 2)
    ]
    counts = np.zeros(len(boards), int)
    for picture in pictures:
        counts += [np.isfinite(board.find(picture)[:, 0]).sum() for board in boards]
        if counts.max() >= ENOUGH * len(boards[0].points):
            break
    if not max(counts):
        raise UserError(
            "No board was found. Check board.columns and board.rows, which count squares, and the dictionary."
        )
    return boards[int(np.argmax(counts))]
