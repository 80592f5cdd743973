"""Masks: SAM prompted by a box and keypoints, then MVHumanNet++'s Algorithm 1, with the body as its inspector."""

from functools import cached_property
from typing import Any

import cv2
import numpy as np
import torch
from jaxtyping import Float

from mvh_models.annotate.expectation import Expectation, Mask, Room
from mvh_models.annotate.networks import Pixels, Window, load_estimator
from mvh_models.annotate.settings import Estimators

CORE, CLOTHES, LOOSE = 0.035, 0.04, 0.2
"""Metres: so far inside the body's outline is surely person; so far beyond it reach the box, and usual clothes."""
SMALL_HOLE, MISSING, STRAY = 0.0004, 0.005, 0.02
"""Square metres: of a hole that is filled, of the core that a mask may lack, and of what it may have beyond LOOSE."""
WISP = 0.025
"""Metres: what is thinner than this, and outside the body, is cut off."""
LEANING = 1.0
"""Logits by which the body decides what SAM is unsure of."""
REMINDER, ROUNDS = 6.0, 2
"""Logits with which SAM is shown its own mask, and how often; that settles ragged outlines."""
SAPIENS_SIZE = 768, 1024


def largest_part(mask: Mask, small_hole: float) -> Mask:
    """With holes of fewer pixels filled."""
    count, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    if count > 1:
        mask = labels == 1 + stats[1:, cv2.CC_STAT_AREA].argmax()
    _, labels, stats, _ = cv2.connectedComponentsWithStats(
        np.pad(~mask, 1, constant_values=True).view(np.uint8), connectivity=4
    )
    return mask | (stats[:, cv2.CC_STAT_AREA] < small_hole)[np.asarray(labels[1:-1, 1:-1], np.int32)]


def _lacking(mask: Mask, body: Expectation) -> Mask:
    """The largest piece of the body's core that is not in the mask."""
    return largest_part((body.beyond < -CORE) & ~mask, 0)


def _tidied(mask: Mask, room: Mask, body: Expectation) -> Mask:
    mask, side = mask & ~room, max(round(WISP * body.scale), 1) | 1
    solid = cv2.morphologyEx(
        mask.view(np.uint8), cv2.MORPH_OPEN, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))
    )
    return largest_part(solid.view(bool) | (mask & (body.beyond < WISP)), SMALL_HOLE * body.scale**2)


class Segmenter:
    def __init__(self, settings: Estimators, device: torch.device) -> None:
        self.settings, self.device = settings, device

    @cached_property
    def sam(self) -> Any:
        return load_estimator("AutoModelForMaskGeneration", "segmenter", self.settings.segmenter, self.device)

    @cached_property
    def second(self) -> Any:
        location = self.settings.second_segmenter
        return location and load_estimator(
            "AutoModelForSemanticSegmentation", "second_segmenter", location, self.device
        )

    def _prompted(
        self,
        seen: Any,
        window: Window,
        body: Expectation,
        box: np.ndarray,
        inside: np.ndarray,
        earlier: Mask | None = None,
    ) -> list[Mask]:
        """SAM's three answers, or one that improves on `earlier`. The box is in the crop, the rest in the picture."""
        points = torch.tensor(window.inside(inside), dtype=torch.float32, device=self.device)
        labels = torch.ones(len(points), dtype=torch.long, device=self.device)
        prompts = {"input_points": points[None, None], "input_labels": labels[None, None]} if len(points) else {}
        if earlier is not None:
            shares = cv2.warpAffine(earlier.astype(np.float32), window.affine, window.size)
            shares = cv2.resize(shares, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
            prompts["input_masks"] = points.new_tensor(REMINDER * (2 * shares - 1))[None, None]
        boxes = points.new_tensor(box).view(1, 1, 4)
        found = self.sam(image_embeddings=seen, input_boxes=boxes, multimask_output=earlier is None, **prompts)
        logits = np.moveaxis(window.pasted(found.pred_masks[0, 0], body.beyond.shape[::-1], -10), 2, 0)
        if earlier is not None:
            return [*(logits > 0)]
        return [*(logits > np.interp(body.beyond, [-2 * CORE, -CORE, CLOTHES, 2 * CLOTHES], [-LEANING, 0, 0, LEANING]))]

    def __call__(self, pixels: Pixels, body: Expectation, room: Room) -> tuple[Mask, list[str]]:
        """The mask, and what a person should look at."""
        size, empty = (pixels.shape[1], pixels.shape[0]), room.shows(pixels, body)
        window = body.window((self.sam.config.prompt_encoder_config.image_size,) * 2)
        seen, core = self.sam.get_image_embeddings(window.cut(pixels).to(self.device)), body.beyond < -CORE
        far = body.beyond > LOOSE

        def box(points: np.ndarray, metres: float) -> np.ndarray:
            pad = metres * body.scale * np.linalg.norm(window.affine[0, :2])
            return np.r_[window.inside(points).min(0) - pad, window.inside(points).max(0) + pad]

        def fault(mask: Mask) -> float:
            return body.area(core & ~mask) + body.area(mask & empty) + body.area(mask & far) / 4

        whole = box(body.outline, CLOTHES)
        mask = min(self._prompted(seen, window, body, whole, body.points), key=fault)
        if body.area(gap := _lacking(_tidied(mask, empty, body), body)) > MISSING:
            if self.second:
                parts = self.second((wide := body.window(SAPIENS_SIZE)).cut(pixels).to(self.device)).logits[0]
                answers = [wide.pasted(parts[1:].amax(0, keepdim=True) - parts[:1], size, -10)[..., 0] > 0]
            else:
                about = box(np.argwhere(gap)[:, ::-1], 2 * CLOTHES)
                answers = self._prompted(seen, window, body, about, _deepest(gap))
            mask = min([mask, *(mask | part for part in answers)], key=fault)
        for _ in range(ROUNDS):
            (mask,) = self._prompted(seen, window, body, whole, body.points, _tidied(mask, empty, body))
        mask = _tidied(mask, empty, body)
        doubts = {"lacks a part of the body": body.area(_lacking(mask, body)) > MISSING}
        doubts["reaches far from the body"] = body.area(mask & far) > STRAY
        return mask, [doubt for doubt, holds in doubts.items() if holds]


def _deepest(mask: Mask) -> Float[np.ndarray, "1 2"]:
    return np.array([cv2.minMaxLoc(cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 3))[3]], float)
