"""Cross-view attention along epipolar lines. A ray's attention over its depths is its depth estimate."""

import torch
from einops import rearrange
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import linear, silu

from mvh_models.families.eva_gaussian.epipolar import Partner, places_along
from mvh_models.families.eva_gaussian.matching import head_scores, sample
from mvh_models.families.eva_gaussian.settings import NetSettings
from mvh_models.geometry.camera import Camera
from mvh_models.nn.pixels import Pixels
from mvh_models.nn.unet import Halve, UNet

GEOMETRY = 8
"""Numbers that describe a pair of cameras; see `depth.pair_geometry`."""


def on_cubes(
    weight: Float[Tensor, "out c"], cubes: Float[Tensor, "*cubes eight_c"]
) -> Float[Tensor, "*cubes eight_out"]:
    """The same linear map of each of a cube's eight cells. One wide product is quicker than eight narrow ones."""
    return linear(cubes, torch.kron(torch.eye(8, device=weight.device), weight))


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
        self.embed_context = Halve(context, coarse)
        self.volume = UNet(net.volume[1:], dims=3)
        self.up = nn.Linear(coarse, 8 * fine)
        self.logit = nn.Linear(fine, 1, bias=False)
        self.prior = nn.Linear(context, net.samples)

    def forward(
        self,
        context: Float[Tensor, "views c h w"],
        mask: Float[Tensor, "views 1 h w"],
        camera: Camera,
        partner: Partner,
        geometry: Float[Tensor, "views geometry"],
        blocks: Pixels,
        rays: Pixels,
        depths: Float[Tensor, "views 1 d"],
    ) -> Float[Tensor, "views n d"]:
        """Attention logits of each ray over `depths`, from the view `partner`. `rays` are the `blocks`, split."""
        own = rays.gather(context)
        places, _ = places_along(camera[partner.index], camera, rays, depths)
        scores = head_scores(self.queries(own), partner.pick(self.keys(context)), places, self.heads)
        silhouette = 4 * sample(partner.pick(mask), places).movedim(1, -1) - 2
        ray = self.embed_ray(torch.cat([own, geometry[:, None].expand(-1, own.shape[1], -1).to(own.dtype)], -1))

        # Cells of four rays and two depths are stored together, as the cubes that the U-Net pools.
        def as_cubes(cells: Tensor) -> Tensor:
            return rearrange(cells.to(ray.dtype), "v (n four) (d two) c -> v n d (four two c)", four=4, two=2)

        def along_rays(values: Tensor) -> Tensor:
            return as_cubes(values[:, :, None].expand(-1, -1, 2, -1))

        of_scores, of_silhouette = self.embed_scores.weight.split([self.heads, 1], 1)
        cubes = on_cubes(of_scores, as_cubes(scores)) + on_cubes(of_silhouette, as_cubes(silhouette))
        cubes += along_rays(ray)
        cubes += as_cubes((self.embed_depth + self.embed_scores.bias).expand(1, 4, -1, -1))
        pooled = self._pool(silu(cubes) * along_rays(rays.valid[..., None].expand_as(ray)), context, blocks)
        logits = on_cubes(4 * self.logit.weight, silu(cubes + pooled))
        return (rearrange(logits, "v n d (four two) -> v (n four) (d two)", two=2) + self.prior(own)).float()

    def _pool(
        self, cubes: Float[Tensor, "views n d c"], context: Tensor, blocks: Pixels
    ) -> Float[Tensor, "views n d c"]:
        """Only the cubes' volume is laid out densely, never the cells'."""
        cubes = self.down(cubes)
        columns = blocks.scatter(cubes.flatten(2)).movedim(1, -1)
        columns = columns + self.embed_context(context).movedim(1, -1).repeat(1, 1, 1, cubes.shape[2])
        volume = self.volume(rearrange(columns, "v h w (d c) -> v c h w d", d=cubes.shape[2]))
        return self.up(blocks.gather(rearrange(volume, "v c h w d -> v (d c) h w")).view_as(cubes))
