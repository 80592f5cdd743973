"""The surfel renderer. A back end only blends channels; depth, normals and distortion are made of them here."""

from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import normalize, pad

from mvh_models.geometry.batch import map_tensors, to_device
from mvh_models.geometry.camera import Camera
from mvh_models.geometry.precision import full_precision
from mvh_models.geometry.surfels import Surfels
from mvh_models.render import cpu_backend, cuda_backend

GRAZING = 0.1
"""Below this cosine between ray and normal, depth fades from the intersection to the surfels' centres."""


@dataclass(frozen=True)
class SurfelRendering:
    image: Float[Tensor, "*views channels h w"]
    """Over black; add `(1 - alpha) * colour` for another background."""
    alpha: Float[Tensor, "*views h w"]
    depth: Float[Tensor, "*views h w"]
    """Camera z where the ray meets the surface; 0 where nothing was drawn."""
    normals: Float[Tensor, "*views 3 h w"]
    """In the world, facing the camera, and weighted by alpha."""
    distortion: Float[Tensor, "*views h w"]
    """Over a ray's pairs of surfels, the sum of both weights times their squared distance in z."""


@full_precision
def render_surfels(surfels: Surfels, camera: Camera) -> SurfelRendering:
    """One scene from one camera or several. Gradients reach the surfels only."""
    if camera.K.ndim == 2:
        return map_tensors(render_surfels(surfels, camera[None]), lambda tensor: tensor[0])
    surfels, device = map_tensors(surfels, Tensor.float), surfels.means.device
    camera, axes = to_device(map_tensors(camera, Tensor.detach), device), surfels.axes()
    offsets = surfels.means - camera.position[:, None]
    sheen = (surfels.sheen * normalize(offsets, dim=-1)[:, :, None]).sum(-1)
    plane = (offsets * axes[..., 2]).sum(-1, keepdim=True)
    z = offsets @ camera.forward[..., None]
    middle = z.detach().nan_to_num().sum(1, keepdim=True) / max(z.shape[1], 1)  # Keeps the squares small.
    parts = [(surfels.colours + sheen).clamp_min(0), -plane.sign() * axes[..., 2], plane.abs(), (z - middle).square()]
    channels = torch.cat(parts, -1)
    if device.type == "cuda":
        blended, alpha = cuda_backend.splat_surfels(surfels, channels, camera)
    else:
        inputs = (to_device(part, "cpu") for part in (surfels, axes, channels, camera))
        blended, alpha = (result.to(device) for result in cpu_backend.splat_surfels(*inputs))  # type: ignore[arg-type]

    image, normals, sums = blended.movedim(-1, 1).contiguous().split([blended.shape[-1] - 6, 3, 3], 1)
    distance, squares, weighted_z = sums.unbind(1)
    # The surfels' intersections, averaged by weight times cosine: distance / cosine, which is exact on a plane.
    share = alpha.clamp_min(1e-6)
    centres, cosine = weighted_z / share, -(normals * camera.rays().movedim(-1, 1)).sum(1) / share
    depth = centres + (distance / share - cosine * centres) * cosine / cosine.square().clamp_min(GRAZING**2)
    distortion = alpha * squares - (weighted_z - alpha * middle).square()
    return SurfelRendering(image, alpha, depth, normals, distortion)


def normals_of_depth(depth: Float[Tensor, "views h w"], camera: Camera) -> Float[Tensor, "views 3 h w"]:
    """In the world and facing the camera, by central differences; zero at the picture's border."""
    points = camera.rays().movedim(-1, 1) * depth[:, None]
    down, right = points[..., 2:, 1:-1] - points[..., :-2, 1:-1], points[..., 1:-1, 2:] - points[..., 1:-1, :-2]
    normals = torch.linalg.cross(down, right, dim=1)
    return pad(normals * (normals.square().sum(1, keepdim=True) + 1e-20).rsqrt(), (1, 1, 1, 1))
