"""Upright rectangles as left, top, right and bottom. A picture's corner is at 0, so no pixel is added to a side."""

import torch
from jaxtyping import Float
from torch import Tensor

Boxes = Float[Tensor, "*boxes 4"]
Pairs = Float[Tensor, "first second"]
TINY = 1e-12


def from_middles(boxes: Boxes) -> Boxes:
    """From the middle, the width and the height."""
    middles, sides = boxes.chunk(2, -1)
    return torch.cat([middles - sides / 2, middles + sides / 2], -1)


def to_middles(boxes: Boxes) -> Boxes:
    low, high = boxes.chunk(2, -1)
    return torch.cat([(low + high) / 2, high - low], -1)


def areas(boxes: Boxes) -> Float[Tensor, "*boxes"]:
    sides = (boxes[..., 2:] - boxes[..., :2]).clamp_min(0)
    return sides[..., 0] * sides[..., 1]


def clipped(boxes: Boxes, width: float, height: float) -> Boxes:
    return boxes.clamp_min(0).minimum(boxes.new_tensor([width, height, width, height]))


def intersections(first: Boxes, second: Boxes) -> Pairs:
    low, high = first[:, None, :2].maximum(second[:, :2]), first[:, None, 2:].minimum(second[:, 2:])
    return areas(torch.cat([low, high], -1))


def _unions(first: Boxes, second: Boxes) -> Pairs:
    return (areas(first)[:, None] + areas(second) - intersections(first, second)).clamp_min(TINY)


def iou(first: Boxes, second: Boxes) -> Pairs:
    return intersections(first, second) / _unions(first, second)


def generalised_iou(first: Boxes, second: Boxes) -> Pairs:
    """Rezatofighi et al. (2019): less the empty share of the box around both, so that it has a gradient when apart."""
    low, high = first[:, None, :2].minimum(second[:, :2]), first[:, None, 2:].maximum(second[:, 2:])
    return iou(first, second) - 1 + _unions(first, second) / areas(torch.cat([low, high], -1)).clamp_min(TINY)
