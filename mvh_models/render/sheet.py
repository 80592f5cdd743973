"""Laying pictures out for people to look at."""

from collections.abc import Sequence

import cv2
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import interpolate, pad

from mvh_models.io.images import to_tensor


def depth_colours(depth: Float[Tensor, "h w"], middle: float, reach: float = 0.5) -> Float[Tensor, "3 h w"]:
    """Red is near and blue far; black where there is no depth."""
    levels = ((middle - depth) / (2 * reach) + 0.5).clamp(0, 1).mul(255).byte().cpu().numpy()
    colours = to_tensor(cv2.cvtColor(cv2.applyColorMap(levels, cv2.COLORMAP_TURBO), cv2.COLOR_BGR2RGB))
    return colours.to(depth.device) * (depth > 0)


def side_by_side(pictures: Sequence[Float[Tensor, "3 _h _w"]], height: int) -> Float[Tensor, "3 height width"]:
    sizes = [(height, max(round(picture.shape[2] * height / picture.shape[1]), 1)) for picture in pictures]
    scaled = [
        interpolate(p[None], size, mode="bilinear", antialias=True)[0] for p, size in zip(pictures, sizes, strict=True)
    ]
    return torch.cat(scaled, -1)


def one_above_another(rows: Sequence[Float[Tensor, "3 _h _w"]]) -> Float[Tensor, "3 height width"]:
    width = max(row.shape[2] for row in rows)
    return torch.cat([pad(row, (0, width - row.shape[2])) for row in rows], 1)


def in_rows(pictures: Sequence[Float[Tensor, "3 _h _w"]], columns: int = 8) -> Float[Tensor, "3 height width"]:
    """The first four rows."""
    starts = range(0, min(len(pictures), 4 * columns), columns)
    return one_above_another([side_by_side(pictures[start : start + columns], 256) for start in starts])
