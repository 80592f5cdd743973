"""The Gaussian renderer: gsplat on CUDA, and Numba elsewhere."""

from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor

from mvh_models.geometry.batch import map_tensors, to_device
from mvh_models.geometry.camera import Camera
from mvh_models.geometry.gaussians import Gaussians
from mvh_models.geometry.precision import full_precision
from mvh_models.render import cpu_backend, cuda_backend


@dataclass(frozen=True)
class Rendering:
    image: Float[Tensor, "*scenes channels h w"]
    """Over black; add `(1 - alpha) * colour` for another background."""
    alpha: Float[Tensor, "*scenes h w"]
    weighted_depth: Float[Tensor, "*scenes h w"]

    @property
    def depth(self) -> Float[Tensor, "*scenes h w"]:
        """Expected camera z; 0 where nothing was drawn."""
        return self.weighted_depth / self.alpha.clamp_min(1e-10)


def prepare_renderer(device: torch.device) -> str:
    """Fail now, not at the first step, if the renderer cannot run on `device`. Returns the back end's name."""
    if device.type != "cuda":
        return "Numba"
    cuda_backend.load()
    return "gsplat"


@full_precision
def render_gaussians(gaussians: Gaussians, camera: Camera) -> Rendering:
    """One scene from one camera, or a batch of scenes from one camera each. Gradients reach the Gaussians only."""
    if gaussians.opacities.ndim == 1:
        return map_tensors(render_gaussians(gaussians[None], camera[None]), lambda tensor: tensor[0])
    if gaussians.opacities.ndim != 2 or camera.K.shape[:-2] != gaussians.opacities.shape[:1]:
        raise ValueError(f"Gaussians {tuple(gaussians.opacities.shape)} need one camera per scene.")
    gaussians, device = map_tensors(gaussians, Tensor.float), gaussians.means.device
    camera = map_tensors(camera, Tensor.detach)
    if device.type == "cuda":
        image, alpha = cuda_backend.splat(gaussians, to_device(camera, device))
    else:
        image, alpha = (x.to(device) for x in cpu_backend.splat(to_device(gaussians, "cpu"), to_device(camera, "cpu")))
    return Rendering(image[..., :-1].permute(0, 3, 1, 2), alpha, image[..., -1])
