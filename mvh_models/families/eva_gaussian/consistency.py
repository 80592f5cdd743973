"""Learning depth without depth maps: a surface point has its colour, and lies inside the mask, in other views."""

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import avg_pool2d, normalize

from mvh_models.data.crop import Crops
from mvh_models.families.eva_gaussian.depth import DepthEstimate, relief
from mvh_models.families.eva_gaussian.epipolar import look_along
from mvh_models.families.eva_gaussian.losses import masked_mean
from mvh_models.families.eva_gaussian.samples import TrainingSample, flatten_views
from mvh_models.geometry.batch import map_tensors
from mvh_models.geometry.precision import full_precision
from mvh_models.nn.pixels import Pixels

WORST_COLOUR = 0.25
"""A larger difference means that the point is hidden, and counts no further."""
COLOUR_ANGLE = 0.25
"""Cosine of the widest angle across which colours are compared."""


def _balanced(crops: Crops, shrink: int) -> Float[Tensor, "views 4 h w"]:
    """Smaller RGBA maps in which the person's mean colour is grey, to cancel unequal exposure and colour balance."""
    mean = crops.image.sum((-2, -1), keepdim=True) / crops.mask.sum((-2, -1))[:, None, None, None].clamp_min(1)
    return avg_pool2d(torch.cat([crops.image * 0.5 / (mean + 0.1), crops.mask[:, None]], 1), shrink)


def _witnesses(batch: TrainingSample) -> list[Crops]:
    """The views that check each source, flattened as the sources are."""
    crops, views = batch.sources.crops, batch.sources.crops.mask.shape[1]
    witnesses = [map_tensors(crops, lambda x, by=shift: x.roll(by, 1)) for shift in range(1, views)]  # type: ignore[misc]
    if batch.others is not None:
        witnesses += [batch.others[:, [index] * views] for index in range(batch.others.mask.shape[1])]
    return [flatten_views(witness) for witness in witnesses]


def _mismatch(own: Crops, witnesses: list[Crops], rays: Pixels, depths: Tensor) -> Float[Tensor, "views n d"]:
    shrink = own.camera.width // rays.width
    rgba = rays.gather(_balanced(own, shrink)).mT[..., None]
    colour = rgba[:, :3] / rgba[:, 3:].clamp_min(0.05)
    outside, differences, weights = [], [], []
    for witness in witnesses:
        seen, _ = look_along(_balanced(witness, shrink), witness.camera, own.camera, rays, depths)
        outside.append((1 - 2 * seen[:, 3]).clamp_min(0))
        difference = (seen[:, :3] / seen[:, 3:].clamp_min(0.05) - colour).abs().mean(1)
        differences.append(difference.clamp_max(WORST_COLOUR))
        weights.append(((witness.camera.forward * own.camera.forward).sum(-1) - COLOUR_ANGLE).clamp_min(0))
    share = normalize(torch.stack(weights), p=1, dim=0)[..., None, None]
    return (share * torch.stack(differences)).sum(0) / WORST_COLOUR + 0.5 * torch.stack(outside).sum(0)


@full_precision
def consistency_terms(estimate: DepthEstimate, batch: TrainingSample, chosen: Tensor) -> dict[str, Tensor]:
    """`chosen` marks the flattened views that are to learn this way."""
    own, witnesses = flatten_views(batch.sources.crops), _witnesses(batch)
    # The whole ray is judged, since gradients at the estimate alone reach only a pixel or two.
    attention = estimate.log_attention.exp()
    wide = (attention * _mismatch(own, witnesses, estimate.rays, estimate.tried)).sum(-1)
    spread = (attention * (estimate.tried - (attention * estimate.tried).sum(-1, keepdim=True)).abs()).sum(-1)

    person = own.mask >= 0.5
    pixels = Pixels.where(person)
    narrow = _mismatch(own, witnesses, pixels, pixels.gather(estimate.depth[:, None]))[..., 0]
    slopes = relief(estimate.depth[:, None], person[:, None], estimate.footprint)
    terms = {
        "ray_match": masked_mean(wide + spread, estimate.rays.valid),
        "surface_match": masked_mean(narrow, pixels.valid),
        "smoothness": 0.03 * masked_mean(slopes.abs().sum(1), person),
    }
    return {name: (term * chosen).mean() for name, term in terms.items()}
