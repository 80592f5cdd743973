"""The geometric and colour changes of adaptive augmentation (Karras et al., 2020), each made with one probability."""

from math import pi, sqrt

import roma
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import affine_grid

from mvh_models.gan.chance import Chance
from mvh_models.gan.linear import warped
from mvh_models.geometry.precision import full_precision

Pictures = Float[Tensor, "n 3 h w"]


def _sometimes(values: Float[Tensor, "n k"], chance: Chance, probability: float) -> Float[Tensor, "n k"]:
    return values * (chance.uniform(1) < probability)


def _turns(angles: Float[Tensor, "n 1"]) -> Float[Tensor, "n 2 2"]:
    return torch.cat([angles.cos(), -angles.sin(), angles.sin(), angles.cos()], 1).view(-1, 2, 2)


def _moved(pictures: Pictures, chance: Chance, p: float) -> Pictures:
    size = pictures.new_tensor(pictures.shape[:1:-1])
    mirror = 1 - 2 * _sometimes(chance.uniform(1).round(), chance, p)
    quarters = _sometimes((4 * chance.uniform(1)).floor(), chance, p)
    zoom, stretch = (_sometimes(0.2 * chance.normal(1), chance, p).exp2() for _ in range(2))
    # A turn before the stretch and one after it, so that either comes with the probability p.
    before, after = (_sometimes(2 * pi * chance.uniform(1), chance, 1 - sqrt(1 - p)) for _ in range(2))
    whole = _sometimes(((chance.uniform(2) - 0.5) * size / 4).round(), chance, p)
    shifts = whole + _sometimes(chance.normal(2) * size / 8, chance, p)
    scales = (zoom * torch.cat([mirror * stretch, 1 / stretch], 1)).diag_embed()
    matrices = _turns(before + quarters * pi / 2) @ scales @ _turns(after)
    affine = torch.cat([matrices * size, 2 * shifts[..., None]], 2) / size[:, None]
    return warped(pictures, affine_grid(affine, list(pictures.shape), align_corners=False))


def _recoloured(pictures: Pictures, chance: Chance, p: float) -> Pictures:
    grey = pictures.new_full([3], 3**-0.5)
    luma = grey.outer(grey)
    brightness = _sometimes(0.2 * chance.normal(1), chance, p)[..., None]
    contrast, saturation = (_sometimes(spread * chance.normal(1), chance, p).exp2()[..., None] for spread in (0.5, 1))
    negative = 1 - 2 * _sometimes(chance.uniform(1).round(), chance, p)[..., None]
    hue = roma.rotvec_to_rotmat(_sometimes(2 * pi * chance.uniform(1), chance, p) * grey)
    matrices = contrast * (negative * luma + saturation * (hue - luma))
    return (matrices @ (pictures.flatten(2) + brightness)).view_as(pictures)


@full_precision
def augmented(pictures: Pictures, chance: Chance, probability: float) -> Pictures:
    """Pictures are from -1 to 1. Masks, which have one channel, are only moved."""
    if not probability:
        return pictures
    moved = _moved(pictures, chance, probability)
    return _recoloured(moved, chance, probability) if pictures.shape[1] == 3 else moved
