"""Losses against depth maps and against the novel view. Each is a mean within a sample, and then over samples."""

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import pixel_unshuffle

from mvh_models.data.crop import Crops
from mvh_models.families.eva_gaussian.depth import DepthEstimate
from mvh_models.geometry.gaussians import Gaussians
from mvh_models.metrics.image import ssim


def masked_mean(values: Tensor, weights: Tensor) -> Float[Tensor, "rows"]:
    """One mean per row of the first axis; zero where nothing has weight."""
    return (values * weights).flatten(1).sum(1) / weights.flatten(1).sum(1).clamp_min(1)


def depth_error(depth: Float[Tensor, "views h w"], crops: Crops) -> Float[Tensor, "views"]:
    """Mean absolute error in metres over the person's pixels that have a true depth."""
    return masked_mean((depth - crops.depth).abs(), (crops.depth > 0) & (crops.mask >= 0.5))


def depth_terms(estimate: DepthEstimate, crops: Crops) -> dict[str, Tensor]:
    """Views without a depth map add nothing."""
    truth = crops.person_depth
    # Every true depth within a ray's pixel pulls attention to the two samples around it.
    within = estimate.rays.gather(pixel_unshuffle(truth[:, None], 4))
    count = estimate.tried.shape[-1]
    near, far = estimate.tried[..., :1], estimate.tried[..., -1:]
    position = ((within - near) / (far - near) * (count - 1)).nan_to_num().clamp(0, count - 1.001)
    below, above = (estimate.log_attention.gather(-1, position.long() + shift) for shift in (0, 1))
    surprise = masked_mean(-torch.lerp(below, above, position.frac()), (within > 0) & estimate.rays.valid[..., None])

    quarters = pixel_unshuffle(truth[:, None], 2)
    first_error = masked_mean((estimate.half[:, None] - quarters).abs(), quarters > 0)
    return {
        "depth": 10 * depth_error(estimate.depth, crops).mean(),
        "first_depth": 3 * first_error.mean(),
        "attention": 0.1 * surprise.mean(),
    }


def picture_loss(picture: Float[Tensor, "n 3 h w"], truth: Float[Tensor, "n 3 h w"]) -> Tensor:
    return 0.8 * (picture - truth).square().mean() + 0.2 * (1 - ssim(picture, truth).mean())


def translucency(gaussians: Gaussians) -> Tensor:
    """A source pixel shows a solid surface. Unopposed, the picture losses fade every outline to hide their blur."""
    opacities = gaussians.opacities
    return masked_mean((1 - opacities).square(), opacities > 0).mean()
