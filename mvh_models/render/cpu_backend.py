"""The Numba kernels as one differentiable PyTorch operation."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from mvh_models.geometry.camera import Camera
from mvh_models.geometry.gaussians import Gaussians
from mvh_models.render.blending_kernels import blend, blend_backward, sort_into_bands
from mvh_models.render.projection_kernels import project, project_backward
from mvh_models.render.threads import follow_torch_threads


def _arrays(*tensors: Tensor) -> list[np.ndarray]:
    return [tensor.detach().float().contiguous().numpy() for tensor in tensors]


class _Splat(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, width: int, height: int, *tensors: Tensor) -> tuple[Tensor, Tensor]:
        follow_torch_threads()
        means, rotations, scales, opacities, colours, poses, Ks = _arrays(*tensors)
        inputs = (means, rotations, scales, opacities, poses, Ks, width, height)
        splats, boxes = project(inputs)
        bands = sort_into_bands(splats, boxes, height, torch.get_num_threads())
        image, clear, full_at = blend(splats, boxes, opacities, colours, *bands, width, height)
        ctx.projection = (inputs, splats)
        ctx.blending = (splats, boxes, opacities, colours, *bands, clear, full_at)
        return torch.from_numpy(image), 1 - torch.from_numpy(clear)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_image: Tensor, d_alpha: Tensor) -> tuple[Tensor | None, ...]:
        gradients = blend_backward(*ctx.blending, *_arrays(d_image, -d_alpha))
        geometry = np.split(project_backward(*ctx.projection, gradients), [3, 7], axis=-1)
        parts = (*geometry, gradients[..., 6], gradients[..., 7:])
        return None, None, *map(torch.from_numpy, parts), None, None


def splat(gaussians: Gaussians, camera: Camera) -> tuple[Tensor, Tensor]:
    """(scenes, h, w, channels + 1) with weighted depth last, and (scenes, h, w) alpha."""
    return _Splat.apply(camera.width, camera.height, *vars(gaussians).values(), camera.world_to_camera, camera.K)
