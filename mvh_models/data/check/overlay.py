"""The contact sheet: views with their mask, keypoints, body and faults drawn on."""

from collections.abc import Sequence

import cv2
import numpy as np
from torch import Tensor

from mvh_models.data.capture import View

TILE = 256
COLUMNS = 8
GREEN, BLUE, YELLOW, RED, WHITE = (0, 255, 0), (80, 160, 255), (255, 220, 0), (255, 0, 0), (255, 255, 255)


def overlay(view: View, joints: Tensor | None, skin: Tensor | None, marks: Tensor | None, faulty: bool) -> np.ndarray:
    """A square about the person: the mask's outline green, the body blue, keypoints yellow and faults red."""
    mask = np.zeros(view.pixels.shape[:2], np.uint8) if view.mask is None else view.mask.numpy().view(np.uint8)
    left, top, width, height = cv2.boundingRect(mask) if mask.any() else (0, 0, view.camera.width, view.camera.height)
    side = round(1.35 * max(width, height))
    corner = np.array([left + (width - side) // 2, top + (height - side) // 2])
    shift = np.column_stack([np.eye(2), -corner])
    tile, outline = (
        cv2.resize(cv2.warpAffine(picture, shift, (side, side)), (TILE, TILE), interpolation=cv2.INTER_AREA)
        for picture in (view.pixels, mask)
    )
    cv2.drawContours(tile, cv2.findContours(outline, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0], -1, GREEN)
    skin_pixels, joint_pixels = (
        None if points is None else view.camera.project(points)[0] for points in (skin, joints)
    )
    for pixels, colour, radius in ((skin_pixels, BLUE, 0), (marks, RED, 1), (joint_pixels, YELLOW, 2)):
        for point in () if pixels is None else ((pixels.numpy() - corner) * TILE / side).clip(-9, TILE + 9):
            cv2.circle(tile, point.astype(int).tolist(), radius, colour, -1)
    cv2.rectangle(tile, (0, 0), (TILE, 16), RED if faulty else (0, 0, 0), -1)
    cv2.putText(tile, view.name[-36:], (3, 12), cv2.FONT_HERSHEY_SIMPLEX, 0.4, WHITE, 1, cv2.LINE_AA)
    return tile


def contact_sheet(tiles: Sequence[np.ndarray]) -> np.ndarray:
    columns = min(COLUMNS, len(tiles))
    padded = [*tiles, *[np.zeros_like(tiles[0])] * (-len(tiles) % columns)]
    return np.vstack([np.hstack(padded[start : start + columns]) for start in range(0, len(padded), columns)])
