"""The published losses on the views of one person, and one on their depth maps."""

from dataclasses import replace

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import binary_cross_entropy

from mvh_models.data.crop import Crops
from mvh_models.geometry.camera import Camera, values_at
from mvh_models.geometry.precision import full_precision
from mvh_models.geometry.surfels import Surfels
from mvh_models.metrics.image import ms_ssim, psnr
from mvh_models.render.surfels import normals_of_depth, render_surfels

DISTORTION = 1000 * (0.2 / 1.7**2) ** 2
"""The published weight is on 0.2 / z, with cameras about 1.7 cubes away. This is the same on z itself."""
NORMALS = 0.2
SKIN = 0.003
"""The share of the cube over which a surfel should go from clear to opaque, just under the true surface."""


@full_precision
def solid_term(surfels: Surfels, depth: Float[Tensor, "views h w"], camera: Camera) -> Tensor:
    """A surfel that some view sees past should be clear, and any other opaque. Zero where no depth is known."""
    pixels, z = camera.project(surfels.means.detach().nan_to_num())
    ahead = (torch.stack([values_at(*pair) for pair in zip(depth, pixels, strict=True)]) - z).amax(0)
    return (
        binary_cross_entropy(surfels.opacities.nan_to_num(), (-ahead / SKIN).sigmoid()) * depth.flatten(1).any(1).all()
    )


@full_precision
def picture_terms(
    coarse: Surfels, fine: Surfels, targets: Crops, backgrounds: Float[Tensor, "views"]
) -> dict[str, Tensor]:
    """Both sets of colours are drawn in one pass, as they share their geometry."""
    colours, sheen = torch.cat([coarse.colours, fine.colours], 1), torch.cat([coarse.sheen, fine.sheen], 1)
    drawn = render_surfels(replace(coarse, colours=colours, sheen=sheen), targets.camera)
    grey = backgrounds[:, None, None, None]
    truth = targets.image + grey * (1 - targets.mask[:, None])
    pictures = dict(zip(("coarse", "fine"), (drawn.image + grey * (1 - drawn.alpha[:, None])).split(3, 1), strict=True))
    terms = {
        name: (picture - truth).square().mean() + 0.5 * (1 - ms_ssim(picture, truth).mean())
        for name, picture in pictures.items()
    }
    alpha = drawn.alpha.detach()
    agreement = (drawn.normals * normals_of_depth(drawn.depth, targets.camera)).sum(1)
    return terms | {
        "distortion": DISTORTION * drawn.distortion.mean(),
        "normals": NORMALS * ((1 - alpha * agreement) * alpha).mean(),
        "psnr": psnr(pictures["fine"].detach(), truth).mean(),
    }
