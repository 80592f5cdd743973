"""A picture with its points drawn on it."""

import cv2
import numpy as np
from jaxtyping import Float, UInt8
from torch import Tensor

from mvh_models.body.keypoints import KEYPOINTS, PARENTS, RIGHT
from mvh_models.families.landmarks.points import Points
from mvh_models.io.images import to_tensor

ORANGE, BLUE, WHITE = (255, 150, 30), (60, 170, 255), (255, 255, 255)
FRACTION_BITS = 4


def overlay(pixels: UInt8[np.ndarray, "h w 3"], points: Points, side: int) -> Float[Tensor, "3 height width"]:
    """Landmarks from green (sure) to red; the person's right limbs in orange; rings of one standard deviation."""
    scale = side / max(pixels.shape)
    size = [max(round(own * scale), 1) for own in points.picture]
    picture = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)
    unit, confidences = 2**FRACTION_BITS, points.confidences
    places = (unit * ((points.clipped + 0.5) * scale - 0.5)).round().astype(int).tolist()
    pen = max(round(np.ptp(points.clipped, axis=0).max() * scale / 300), 1)
    for place, sure in zip(places[KEYPOINTS:], confidences[KEYPOINTS:], strict=True):
        if sure:
            colour = (255 * min(2 - 2 * sure, 1), 255 * min(2 * sure, 1), 0)
            cv2.circle(picture, place, unit * pen, colour, -1, cv2.LINE_AA, FRACTION_BITS)
    for joint, parent in enumerate(PARENTS):
        if confidences[joint] and confidences[parent]:
            limb, radius = ORANGE if joint in RIGHT else BLUE, round(unit * scale * points.deviations[joint])
            cv2.line(picture, places[joint], places[parent], limb, pen + 1, cv2.LINE_AA, FRACTION_BITS)
            cv2.circle(picture, places[joint], radius, WHITE, 1, cv2.LINE_AA, FRACTION_BITS)
    return to_tensor(picture)
