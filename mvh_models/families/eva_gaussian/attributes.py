"""One Gaussian for each foreground pixel of each source."""

import roma
import torch
from einops import rearrange
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import interpolate

from mvh_models.data.crop import Crops
from mvh_models.families.eva_gaussian.depth import DepthEstimate, relief
from mvh_models.families.eva_gaussian.samples import Sources, flatten_views
from mvh_models.families.eva_gaussian.settings import NetSettings
from mvh_models.geometry.batch import map_tensors
from mvh_models.geometry.gaussians import Gaussians
from mvh_models.geometry.precision import full_precision
from mvh_models.nn.pixels import Pixels, joined
from mvh_models.nn.unet import Halve, UNet

SCALES = (0.3, 3.0)
"""The range of a Gaussian's standard deviation, in widths of its own pixel."""
GEOMETRY_OUTPUTS = 8


def enlarged_depth(depth: Float[Tensor, "views h w"], factor: int, footprint: Tensor) -> Float[Tensor, "views H W"]:
    """Bilinear on smooth surface, and nearest at steps and outlines."""
    smooth, blocky = (interpolate(depth[:, None], scale_factor=factor, mode=mode) for mode in ("bilinear", "nearest"))
    on_surface = (smooth - blocky).abs() < 2 * footprint[:, None, None, None]
    return torch.where(on_surface, smooth, blocky)[:, 0]


@full_precision
def pixel_gaussians(crops: Crops, depth: Tensor, pixels: Pixels, outputs: Tensor, views: int) -> Gaussians:
    """Place a Gaussian on the ray of each pixel, with its colour; all-zero `outputs` give small opaque spheres."""
    camera = crops.camera
    tilt, size, opacity, features = outputs.float().split([4, 3, 1, outputs.shape[-1] - GEOMETRY_OUTPUTS], -1)
    z = pixels.gather(depth[:, None])
    rgba = pixels.gather(torch.cat([crops.image, crops.mask[:, None]], 1))
    # The product with a camera's quaternion is linear, so it is one matrix per view. roma's order is xyzw.
    to_world = roma.rotmat_to_unitquat(camera.rotation.mT)[:, None].expand(-1, 4, -1)
    turn = roma.quat_product(to_world, torch.eye(4, device=z.device).expand_as(to_world)).roll(1, -1)
    footprint = z / camera.focal[:, None, None]
    gaussians = Gaussians(
        means=camera.unproject(camera.pixel_centres(pixels.index), z[..., 0]),
        rotations=(tilt + tilt.new_tensor([0, 0, 0, 1])) @ turn,
        scales=footprint * (SCALES[0] + (SCALES[1] - SCALES[0]) * (size - 2.5).sigmoid()),
        opacities=(opacity[..., 0] + 3).sigmoid() * pixels.valid,
        colours=torch.cat([rgba[..., :3] / rgba[..., 3:].clamp_min(0.5), features], -1),
    )
    return map_tensors(gaussians, lambda x: rearrange(x, "(b v) n ... -> b (v n) ...", v=views))


class AttributeNet(nn.Module):
    def __init__(self, net: NetSettings) -> None:
        super().__init__()
        width = net.attributes[0]
        self.stem = Halve(6, width)
        self.from_depth = nn.Conv2d(net.detail[0], width, 1)
        self.unet = UNet(net.attributes)
        last = nn.Linear(width, GEOMETRY_OUTPUTS + net.features)
        self.head = nn.Sequential(nn.Linear(width + 6, width), nn.SiLU(), last)

    def forward(self, sources: Sources, estimate: DepthEstimate) -> Gaussians:
        crops, depth = flatten_views(sources.crops), estimate.depth
        slopes = relief(depth.detach()[:, None], depth[:, None] > 0, estimate.footprint)
        inputs = joined(crops.image, crops.mask[:, None], slopes)
        features = self.unet(self.stem(inputs) + self.from_depth(estimate.features))
        if sources.detail is not None:
            crops = flatten_views(sources.detail)
            depth = enlarged_depth(depth, crops.camera.width // depth.shape[-1], estimate.footprint)
        pixels = Pixels.where((crops.mask >= 0.5) & (depth > 0))
        outputs = self.head(torch.cat([pixels.gather(features), pixels.gather(inputs).to(features.dtype)], -1))
        return pixel_gaussians(crops, depth, pixels, outputs, views=sources.crops.mask.shape[1])
