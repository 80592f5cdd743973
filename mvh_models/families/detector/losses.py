"""DETR's set loss, for people alone.

transformers' own losses divide by the boxes of the whole batch and talk to other ranks, so they cannot be accumulated.
"""

import torch
from jaxtyping import Bool, Float
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch.nn.functional import softplus

from mvh_models.geometry.boxes import Boxes, from_middles, generalised_iou, to_middles
from mvh_models.geometry.precision import full_precision
from mvh_models.nn.detection import Guesses

L1, GIOU, EMPTY = 5, 2, 0.1
"""The weights of Carion et al. (2020)."""
FOCAL, ALPHA = 2, 0.25
"""Those of Deformable DETR, for detectors with sigmoids."""


def _class_costs(logits: Float[Tensor, "queries"], exclusive: bool) -> tuple[Tensor, Tensor]:
    """Each query's loss if it is a person, and if it is not."""
    present, absent, chance = softplus(-logits), softplus(logits), logits.sigmoid()
    if exclusive:
        return present, EMPTY * absent
    return FOCAL * ALPHA * (1 - chance).square() * present, FOCAL * (1 - ALPHA) * chance.square() * absent


def _picture_loss(boxes: Boxes, logits: Float[Tensor, "queries"], people: Boxes, exclusive: bool) -> Float[Tensor, "3"]:
    present, absent = _class_costs(logits, exclusive)
    l1 = L1 * (boxes[:, None] - to_middles(people)).abs().sum(-1)
    giou = GIOU * (1 - generalised_iou(from_middles(boxes), people))
    costs = l1 + giou + (-logits.sigmoid() if exclusive else present - absent)[:, None]
    # What is not finite passes on to the loss, where the engine reports it.
    pairs = linear_sum_assignment(costs.detach().nan_to_num(0, 0, 0).cpu().numpy())
    queries, persons = (torch.from_numpy(indices).to(boxes.device) for indices in pairs)
    count = max(len(queries), 1)
    weight = len(queries) + EMPTY * (len(logits) - len(queries)) if exclusive else count
    classes = (absent.sum() + (present - absent)[queries].sum()) / weight
    return torch.stack([classes, l1[queries, persons].sum() / count, giou[queries, persons].sum() / count])


@full_precision
def set_loss(
    guesses: Guesses, people: Float[Tensor, "pictures most 4"], present: Bool[Tensor, "pictures most"]
) -> dict[str, Tensor]:
    """`people` are corners, as shares of the pictures' sides."""
    each = zip(guesses.boxes, guesses.logits, people, present, strict=True)
    losses = [_picture_loss(boxes, logits, true[kept], guesses.exclusive) for boxes, logits, true, kept in each]
    return dict(zip(("classes", "l1", "giou"), torch.stack(losses).mean(0), strict=True))
