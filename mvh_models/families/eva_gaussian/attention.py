"""Cross-view attention along epipolar lines. A ray's attention over its depths is its depth estimate."""

import torch
from einops import rearrange
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import silu

from mvh_models.families.eva_gaussian.epipolar import look_along
from mvh_models.families.eva_gaussian.settings import NetSettings
from mvh_models.geometry.camera import Camera
from mvh_models.nn.pixels import Pixels, contiguous_gradient
from mvh_models.nn.unet import UNet

GEOMETRY = 8
"""Numbers that describe a pair of cameras; see `depth.pair_geometry`."""


def head_scores(
    queries: Float[Tensor, "views n c"], keys: Float[Tensor, "views c n d"], heads: int
) -> Float[Tensor, "views heads n d"]:
    return contiguous_gradient((keys * queries.float().mT.contiguous()[..., None]).unflatten(1, (heads, -1)).sum(2))


class EpipolarAttention(nn.Module):
    """Scores of neighbouring rays are pooled by a 3D U-Net before the softmax, as plain cloth matches anywhere."""

    def __init__(self, net: NetSettings) -> None:
        super().__init__()
        self.heads = net.heads
        context, (fine, coarse, *_) = net.context[0], net.volume
        self.keys = nn.Conv2d(context, net.heads * net.head_width, 1)
        self.queries = nn.Linear(context, net.heads * net.head_width)
        self.embed_scores = nn.Linear(net.heads + 1, fine)
        self.embed_ray = nn.Linear(context + GEOMETRY, fine)
        self.embed_depth = nn.Parameter(0.3 * torch.linspace(-1, 1, net.samples)[:, None] * torch.randn(fine))
        self.down = nn.Linear(8 * fine, coarse)
        self.embed_context = nn.Conv2d(context, coarse, 2, stride=2)
        self.volume = UNet(net.volume[1:], dims=3)
        self.up = nn.Linear(coarse, 8 * fine)
        self.logit = nn.Linear(fine, 1, bias=False)
        self.prior = nn.Linear(context, net.samples)

    def forward(
        self,
        context: Float[Tensor, "views c h w"],
        mask: Float[Tensor, "views 1 h w"],
        camera: Camera,
        partner: Tensor,
        geometry: Float[Tensor, "views geometry"],
        blocks: Pixels,
        rays: Pixels,
        depths: Float[Tensor, "views 1 d"],
    ) -> Float[Tensor, "views n d"]:
        """Attention logits of each ray over `depths`, from the view `partner`. `rays` are the `blocks`, split."""
        own = rays.gather(context)
        keys, _ = look_along(self.keys(context)[partner], camera[partner], camera, rays, depths)
        silhouette, _ = look_along(mask[partner], camera[partner], camera, rays, depths)
        scores = torch.cat([head_scores(self.queries(own), keys, self.heads), 4 * silhouette - 2], 1)

        ray = self.embed_ray(torch.cat([own, geometry[:, None].expand(-1, own.shape[1], -1).to(own.dtype)], -1))
        cells = self.embed_scores(rearrange(scores, "v c n d -> v n d c")) + ray[:, :, None]
        cells = cells + self.embed_depth.to(cells.dtype)
        pooled = self._pool(silu(cells) * rays.valid[..., None, None], context, blocks)
        return (4 * self.logit(silu(cells + pooled))[..., 0] + self.prior(own)).float()

    def _pool(
        self, cells: Float[Tensor, "views n d c"], context: Tensor, blocks: Pixels
    ) -> Float[Tensor, "views n d c"]:
        """Cubes of 2x2x2 cells go through the U-Net, so the full-size volume is never laid out densely."""
        cubes = self.down(rearrange(cells, "v (n four) (d two) c -> v n d (four two c)", four=4, two=2))
        volume = rearrange(blocks.scatter(cubes.flatten(2)), "v (d c) h w -> v c h w d", d=cubes.shape[2])
        volume = self.volume(volume + self.embed_context(context)[..., None])
        cubes = blocks.gather(rearrange(volume, "v c h w d -> v (d c) h w")).view_as(cubes)
        return rearrange(self.up(cubes), "v n d (four two c) -> v (n four) (d two) c", four=4, two=2)
