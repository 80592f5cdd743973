"""People on a white ground, as the generators see and make them."""

from jaxtyping import Bool, Float, UInt8
from torch import Tensor

from mvh_models.data.crop import Crops

WHITE = 0.94
"""A pixel with every channel above this is ground."""


def on_white(crops: Crops) -> UInt8[Tensor, "3 h w"]:
    return ((crops.image + 1 - crops.mask).clamp(0, 1) * 255).round().byte()


def silhouette(picture: Float[Tensor, "3 *shape"]) -> Bool[Tensor, "*shape"]:
    return picture.amin(0) < WHITE


def overlap(first: Bool[Tensor, "*shape"], second: Bool[Tensor, "*shape"]) -> float:
    return float((first & second).sum() / (first | second).sum().clamp_min(1))
