"""Rendering through gsplat."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from mvh_models.geometry.camera import Camera
from mvh_models.geometry.gaussians import Gaussians
from mvh_models.geometry.surfels import Surfels
from mvh_models.render.gsplat_build import load


def splat(gaussians: Gaussians, camera: Camera) -> tuple[Tensor, Tensor]:
    """(scenes, h, w, channels + 1) with weighted depth last, and (scenes, h, w) alpha."""
    load()
    from gsplat import rasterization

    image, alpha, _ = rasterization(
        means=gaussians.means,
        quats=gaussians.rotations,
        scales=gaussians.scales,
        opacities=gaussians.opacities,
        colors=gaussians.colours,
        viewmats=camera.world_to_camera[:, None],
        Ks=camera.K[:, None],
        width=camera.width,
        height=camera.height,
        packed=False,
        render_mode="RGB+D",
    )
    return image[:, 0], alpha[:, 0, ..., 0]


def splat_surfels(surfels: Surfels, channels: Tensor, camera: Camera) -> tuple[Tensor, Tensor]:
    """(views, h, w, channels + 1) with the centres' weighted depth last, and (views, h, w) alpha."""
    load()
    from gsplat import rasterization_2dgs

    channels = torch.cat([channels, camera.project(surfels.means)[1][..., None]], -1)
    count = channels.shape[-1]
    image, alpha, *_ = rasterization_2dgs(
        means=surfels.means,
        quats=surfels.rotations,
        scales=pad(surfels.scales, (0, 1), value=1),
        opacities=surfels.opacities,
        # gsplat would pad to a power of two with uninitialised memory, whose NaNs reach the gradients.
        colors=pad(channels, (0, (1 << (count - 1).bit_length()) - count)),
        viewmats=camera.world_to_camera,
        Ks=camera.K,
        width=camera.width,
        height=camera.height,
    )
    return image[..., :count], alpha[..., 0]
