"""Average precision of boxes of one class, as Pascal VOC defines it."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from mvh_models.geometry.boxes import TINY, Boxes, areas, intersections, iou

OVERLAP = 0.5


@dataclass(frozen=True)
class Matches:
    """The detections of one picture that count, and how many people it has."""

    scores: Float[Tensor, "detections"]
    hits: Bool[Tensor, "detections"]
    people: int


def match(boxes: Boxes, scores: Float[Tensor, "detections"], people: Boxes, crowds: Boxes) -> Matches:
    """From the likeliest down, a box hits the person it overlaps most, if by over `OVERLAP` and they are not yet hit.

    As in COCO, a miss that lies mostly inside a crowd does not count.
    """
    scores, order = scores.cpu().sort(descending=True, stable=True)
    boxes, people, crowds = boxes.cpu().double()[order], people.cpu().double(), crowds.cpu().double()
    hits = torch.zeros_like(scores, dtype=torch.bool)
    if len(people):
        overlaps, nearest = iou(boxes, people).max(1)
        for person in range(len(people)):
            hits[((nearest == person) & (overlaps > OVERLAP)).nonzero()[:1]] = True
    in_crowd = (intersections(boxes, crowds) / areas(boxes)[:, None].clamp_min(TINY) > OVERLAP).any(1)
    counted = hits | ~in_crowd
    return Matches(scores[counted], hits[counted], len(people))


def _best_precisions(hits: Bool[Tensor, "ranked"], people: int) -> Float[Tensor, "people"]:
    """For each number of people from one up, the best precision with at least so many found."""
    ranks: Int[Tensor, "found"] = hits.nonzero()[:, 0] + 1
    precisions = torch.ones_like(ranks).cumsum(0).double() / ranks
    return torch.cat([precisions.flip(0).cummax(0).values.flip(0), precisions.new_zeros(people - len(ranks))])


def average_precision(pictures: Sequence[Matches], points: int | None = None) -> float | None:
    """The mean over so many recalls from 0 to 1 (11 in VOC 2007), or else the area (VOC 2010). None without people."""
    if not (people := sum(picture.people for picture in pictures)):
        return None
    order = torch.cat([picture.scores for picture in pictures]).argsort(descending=True, stable=True)
    precisions = _best_precisions(torch.cat([picture.hits for picture in pictures])[order], people)
    if points is None:
        return float(precisions.mean())
    # In whole numbers, since 3 * 0.1 is more than a recall of 3 / 10.
    needed = [max(-(-point * people // (points - 1)), 1) for point in range(points)]
    return float(precisions[[count - 1 for count in needed]].mean())
