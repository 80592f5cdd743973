"""The baseline that a reconstruction must beat: a source picture on a flat card at the person's depth."""

import torch
from jaxtyping import Float
from torch import Tensor

from mvh_models.families.eva_gaussian.attributes import GEOMETRY_OUTPUTS, pixel_gaussians
from mvh_models.families.eva_gaussian.samples import Sources
from mvh_models.geometry.camera import Camera
from mvh_models.geometry.gaussians import Gaussians
from mvh_models.nn.pixels import Pixels


def card_depths(sources: Sources) -> Float[Tensor, "views"]:
    """The median of each source's true depth, or without one the depth of the person's centre."""
    true = sources.crops.depth.flatten(1)
    median = true.masked_fill(true <= 0, torch.nan).nanmedian(1).values
    return torch.where(median.isnan(), sources.crops.camera.depth_of(sources.centre), median)


def flat_card(sources: Sources, target: Camera) -> Gaussians:
    """The card of the source that faces most nearly as `target` does."""
    nearest = (sources.crops.camera.forward @ target.forward).argmax()[None]
    crops = (sources.detail or sources.crops)[nearest]
    pixels = Pixels.where(crops.mask >= 0.5)
    depth = card_depths(sources)[nearest, None, None].expand_as(crops.mask)
    return pixel_gaussians(crops, depth, pixels, depth.new_zeros(*pixels.index.shape, GEOMETRY_OUTPUTS), views=1)[0]
