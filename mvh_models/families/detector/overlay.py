"""Boxes drawn on a picture."""

import cv2
import numpy as np
from jaxtyping import Float, UInt8
from torch import Tensor

from mvh_models.geometry.boxes import Boxes
from mvh_models.io.images import to_tensor
from mvh_models.nn.detection import Found, resized

LONGEST = 1280
FOUND, TRUE = (255, 40, 40), (40, 230, 40)


def overlay(pixels: UInt8[np.ndarray, "h w 3"], found: Found, people: Boxes | None = None) -> Float[Tensor, "3 _h _w"]:
    """What was found in red with its score, and the true boxes in green. A large picture is shrunk."""
    scale = min(LONGEST / max(pixels.shape), 1)
    width, height = (max(round(side * scale), 1) for side in pixels.shape[1::-1])
    canvas, line = resized(pixels, (width, height)), max(width, height) // 500 + 1
    for box in [] if people is None else (people * scale).round().int().tolist():
        cv2.rectangle(canvas, box[:2], box[2:], TRUE, line)
    for box, score in zip((found.boxes * scale).round().int().tolist(), found.scores.tolist(), strict=True):
        cv2.rectangle(canvas, box[:2], box[2:], FOUND, line)
        corner = box[0], max(box[1] - 3 * line, 10 * line)
        cv2.putText(canvas, f"{score:.2f}", corner, cv2.FONT_HERSHEY_SIMPLEX, 0.4 * line, FOUND, line, cv2.LINE_AA)
    return to_tensor(canvas)
