"""The Numba kernels as differentiable PyTorch operations."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn.functional import pad

from mvh_models.geometry.camera import Camera
from mvh_models.geometry.gaussians import Gaussians
from mvh_models.geometry.surfels import Surfels
from mvh_models.render import surfel_kernels
from mvh_models.render.bands import sort_into_bands
from mvh_models.render.blending_kernels import blend, blend_backward
from mvh_models.render.compiling import follow_torch_threads
from mvh_models.render.projection_kernels import project, project_backward


def _arrays(*tensors: Tensor) -> list[np.ndarray]:
    return [tensor.detach().float().contiguous().numpy() for tensor in tensors]


def _blend(ctx: Any, layers: tuple, width: int, height: int) -> tuple[Tensor, Tensor]:
    """`layers` are splats, planes, boxes, opacities and colours."""
    bands = sort_into_bands(layers[0], layers[2], height, torch.get_num_threads())
    image, clear, *by_band = blend(layers, *bands, width, height)
    ctx.blending = (layers, *bands, *by_band)
    return torch.from_numpy(image.reshape(*clear.shape, -1)), 1 - torch.from_numpy(clear)


def _blend_backward(ctx: Any, d_image: Tensor, d_alpha: Tensor) -> np.ndarray:
    return blend_backward(*ctx.blending, *_arrays(d_image.flatten(2), -d_alpha), torch.get_num_threads())


class _Splat(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, width: int, height: int, *tensors: Tensor) -> tuple[Tensor, Tensor]:
        follow_torch_threads()
        means, rotations, scales, opacities, colours, poses, Ks = _arrays(*tensors)
        inputs = (means, rotations, scales, opacities, poses, Ks, width, height)
        splats, boxes = project(inputs)
        ctx.projection = (inputs, splats)
        no_planes = np.empty((*opacities.shape, 0), np.float32)
        return _blend(ctx, (splats, no_planes, boxes, opacities, colours), width, height)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_image: Tensor, d_alpha: Tensor) -> tuple[Tensor | None, ...]:
        gradients = _blend_backward(ctx, d_image, d_alpha)
        geometry = np.split(project_backward(*ctx.projection, gradients), [3, 7], axis=-1)
        parts = (*geometry, gradients[..., 6], gradients[..., 7:])
        return None, None, *map(torch.from_numpy, parts), None, None


class _SplatSurfels(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, width: int, height: int, *tensors: Tensor) -> tuple[Tensor, Tensor]:
        follow_torch_threads()
        frames, opacities, channels = _arrays(*tensors)
        projected = surfel_kernels.project((frames.reshape(-1, 9), opacities.ravel(), width, height))
        ctx.projection = (frames.reshape(-1, 9), projected[0])
        by_view = [rows.reshape(*opacities.shape, rows.shape[1]) for rows in projected]
        return _blend(ctx, (*by_view, opacities, channels), width, height)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_image: Tensor, d_alpha: Tensor) -> tuple[Tensor | None, ...]:
        gradients = _blend_backward(ctx, d_image, d_alpha)
        d_frames = surfel_kernels.project_backward(*ctx.projection, gradients.reshape(-1, gradients.shape[2]))
        parts = d_frames.reshape(*gradients.shape[:2], 3, 3), gradients[..., 6], gradients[..., 7:-9]
        return None, None, *map(torch.from_numpy, parts)


def splat_surfels(surfels: Surfels, axes: Tensor, channels: Tensor, camera: Camera) -> tuple[Tensor, Tensor]:
    """(views, h, w, channels + 1) with the centres' weighted depth last, and (views, h, w) alpha."""
    columns = torch.cat([axes[..., :2] * surfels.scales[:, None], surfels.means[..., None]], -1)
    matrix = camera.K @ camera.world_to_camera[:, :3]
    frames = torch.einsum("vij,njk->vnik", matrix[..., :3], columns) + pad(matrix[:, None, :, 3:], (2, 0))
    return _SplatSurfels.apply(camera.width, camera.height, frames, surfels.opacities.expand(len(matrix), -1), channels)


def splat(gaussians: Gaussians, camera: Camera) -> tuple[Tensor, Tensor]:
    """(scenes, h, w, channels + 1) with weighted depth last, and (scenes, h, w) alpha."""
    return _Splat.apply(camera.width, camera.height, *vars(gaussians).values(), camera.world_to_camera, camera.K)
