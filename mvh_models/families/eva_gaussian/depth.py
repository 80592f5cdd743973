"""The depth network: attention over a wide range at quarter size, a narrow one at half size, then full size."""

from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, normalize, pad, pixel_shuffle, silu

from mvh_models.families.eva_gaussian.attention import GEOMETRY, EpipolarAttention
from mvh_models.families.eva_gaussian.epipolar import Partner, nearest_partners, places_along
from mvh_models.families.eva_gaussian.matching import head_scores, sample
from mvh_models.families.eva_gaussian.samples import Sources, flatten_views
from mvh_models.families.eva_gaussian.settings import NetSettings
from mvh_models.geometry.camera import Camera
from mvh_models.nn.pixels import Pixels, contiguous_gradient, joined
from mvh_models.nn.unet import Double, Residual, UNet

NEARBY = (-4.0, -2.0, 0.0, 2.0, 4.0)
"""Depths tried around the first estimate, in widths of a crop's pixel at the person."""


@dataclass(frozen=True)
class DepthEstimate:
    """For a batch whose scenes and views are flattened into one axis."""

    depth: Float[Tensor, "views h w"]
    """Camera z; 0 where the crop has no person nearby."""
    features: Float[Tensor, "views c half_h half_w"]
    footprint: Float[Tensor, "views"]
    """Metres across one pixel at the person."""
    rays: Pixels
    """At quarter size."""
    tried: Float[Tensor, "views 1 d"]
    log_attention: Float[Tensor, "views n d"]
    half: Float[Tensor, "views half_h half_w"]
    """Depth before the narrow search."""


def pair_geometry(camera: Camera, partner: Tensor, centre: Tensor, up: Tensor) -> Float[Tensor, "views geometry"]:
    """Where the partner and the sky are in a view's own axes, and its distance and scale."""

    def in_view(direction: Tensor) -> Tensor:
        return (camera.rotation * direction[:, None]).sum(-1)

    distance = camera.depth_of(centre)
    person_height = distance / camera.focal * camera.height
    towards_partner = in_view(normalize(camera.position[partner] - centre, dim=-1))
    return torch.cat([towards_partner, in_view(up), torch.stack([3 / distance - 1, person_height - 1.9], -1)], -1)


def relief(depth: Float[Tensor, "views 1 h w"], present: Tensor, unit: Tensor) -> Float[Tensor, "views 2 h w"]:
    """Slopes across and down in units of `unit`, squashed so that steps between limbs do not swamp them."""
    across = pad((depth[..., 1:] - depth[..., :-1]) * (present[..., 1:] & present[..., :-1]), (0, 1))
    down = pad((depth[..., 1:, :] - depth[..., :-1, :]) * (present[..., 1:, :] & present[..., :-1, :]), (0, 0, 0, 1))
    slopes = torch.cat([across, down], 1) / unit[:, None, None, None]
    return slopes / (1 + slopes.abs() / 3)


class Upsampler(nn.Module):
    """Doubles a depth map. Each new pixel is a learned blend of nine old ones, so that steps stay sharp."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.head = nn.Sequential(nn.Linear(width, 48), nn.SiLU(), nn.Linear(48, 4 * 10))

    def forward(
        self, depth: Float[Tensor, "views n"], features: Float[Tensor, "views n c"], rays: Pixels, unit: Tensor
    ) -> Float[Tensor, "views 1 h w"]:
        padded = pad(rays.scatter(depth[..., None])[:, 0], (1, 1, 1, 1)).flatten(1)
        shifts = torch.arange(9, device=depth.device)
        corner = rays.index + 2 * (rays.index // rays.width)
        around = corner[:, None] + (shifts // 3 * (rays.width + 2) + shifts % 3)[:, None]
        neighbours = padded.gather(1, around.flatten(1)).view_as(around)[:, None]
        # Rays come last in memory, so that the sums over nine run on whole vectors.
        outputs = self.head(features).mT.float().contiguous().unflatten(1, (4, 10))
        weights = (outputs[:, :, :9] - 100 * (neighbours <= 0)).softmax(2)
        finer = (weights * neighbours).sum(2) + outputs[:, :, 9] * unit[:, None, None]
        return pixel_shuffle(rays.scatter(contiguous_gradient(finer).mT), 2)


class DepthNet(nn.Module):
    def __init__(self, net: NetSettings) -> None:
        super().__init__()
        self.net = net
        fine, context = net.detail[0], net.context[0]
        self.stem = nn.Sequential(nn.Conv2d(4, fine, 4, stride=2, padding=1), nn.SiLU(), Residual(fine))
        self.down = nn.Conv2d(fine, context, 4, stride=2, padding=1)
        self.embed_geometry = nn.Linear(GEOMETRY, context)
        self.context = UNet(net.context)
        self.attention = EpipolarAttention(net)
        self.summary = nn.Conv2d(context + 4, context, 3, padding=1)
        self.first_upsampler = Upsampler(context)
        self.up = Double(context, fine)
        self.near_keys = nn.Conv2d(fine, 2 * net.head_width, 1)
        self.embed_near = nn.Linear(2 * len(NEARBY) + 6, fine)
        self.detail = UNet(net.detail)
        self.correction = nn.Linear(fine, 1)
        self.second_upsampler = Upsampler(fine)

    def forward(self, sources: Sources) -> DepthEstimate:
        partners = nearest_partners(sources.crops.camera, sources.centre)
        crops = flatten_views(sources.crops)
        camera, mask = crops.camera, crops.mask[:, None]
        centre, up = (x.repeat_interleave(sources.crops.mask.shape[1], 0) for x in (sources.centre, sources.up))
        middle = camera.depth_of(centre)
        footprint = middle / camera.focal
        geometries = [pair_geometry(camera, partner.index, centre, up) for partner in partners]

        fine = self.stem(joined(4 * crops.image - 1.6 * mask, 2 * mask))
        # The picture's own features see only its own camera, so that any number of partners can share them.
        own_geometry = self.embed_geometry(pad(geometries[0][:, 3:], (3, 0)))
        context = self.context(self.down(fine) + own_geometry[..., None, None])

        half_mask = avg_pool2d(mask, 2)
        quarter_mask = avg_pool2d(half_mask, 2)
        blocks = Pixels.where(avg_pool2d(quarter_mask, 2)[:, 0] > 0)
        rays = blocks.split(quarter_mask[:, 0] > 0)
        offsets = torch.linspace(-self.net.reach, self.net.reach, self.net.samples, device=mask.device)
        tried = (middle[:, None, None] + offsets).clamp_min(0.05)
        logits = [
            partner.weight[:, None, None]
            * self.attention(context, quarter_mask, camera, partner, geometry, blocks, rays, tried)
            for partner, geometry in zip(partners, geometries, strict=True)
        ]
        log_attention = torch.stack(logits).sum(0).log_softmax(-1)
        attention = log_attention.exp()
        coarse = (attention * tried).sum(-1)

        spread = (attention * (tried - coarse[..., None]).abs()).sum(-1)
        facts = rays.scatter(torch.stack([coarse, 4 * (coarse - middle[:, None]), 20 * spread], -1).detach())
        facts = torch.cat([facts[:, 1:], relief(facts[:, :1], quarter_mask > 0, 4 * footprint)], 1)
        summary = silu(self.summary(joined(context, facts.to(context.dtype))))
        half = self.first_upsampler(coarse, rays.gather(summary), rays, footprint)

        fine = fine + self.up(summary)
        half_rays = Pixels.where(half_mask[:, 0] > 0)
        evidence = self._look_nearby(fine, half.detach(), half_mask, half_rays, camera, partners, geometries, footprint)
        features = self.detail(fine + half_rays.scatter(self.embed_near(evidence)))
        own = half_rays.gather(features)
        corrected = half_rays.gather(half)[..., 0] + self.correction(own)[..., 0].float() * 2 * footprint[:, None]
        depth = self.second_upsampler(corrected, own, half_rays, footprint)
        return DepthEstimate(depth[:, 0], features, footprint, rays, tried, log_attention, half[:, 0])

    def _look_nearby(
        self,
        features: Tensor,
        depth: Tensor,
        mask: Tensor,
        rays: Pixels,
        camera: Camera,
        partners: list[Partner],
        geometries: list[Tensor],
        footprint: Tensor,
    ) -> Float[Tensor, "views n evidence"]:
        """How well depths near each estimate match in the partners, and where the partners put their own surface."""
        keys = self.near_keys(features).float()
        keys = keys * (keys.square().mean(1, keepdim=True) + 1e-2).rsqrt()
        queries, estimate, unit = rays.gather(keys), rays.gather(depth), footprint[:, None, None]
        tried = estimate + unit * depth.new_tensor(NEARBY)
        surface = torch.cat([mask, depth * mask], 1)
        slopes = rays.gather(relief(depth, mask > 0, 2 * footprint))
        evidence = []
        for partner, geometry in zip(partners, geometries, strict=True):
            places, z = places_along(camera[partner.index], camera, rays, tried)
            scores = head_scores(queries, partner.pick(keys), places, 1)[..., 0] / keys.shape[1]
            seen = sample(surface[partner.index], places)
            inside, here = seen[:, 0], len(NEARBY) // 2
            gap = ((seen[:, 1] - z * inside) / unit)[..., here, None]
            side = geometry[:, None, :1].expand_as(gap)
            parts = [4 * (scores - scores.mean(-1, keepdim=True)), inside, scores[..., here, None], side]
            parts += [(gap / 3).tanh(), (gap / 15).tanh(), slopes]
            evidence.append(partner.weight[:, None, None] * torch.cat(parts, -1))
        return torch.stack(evidence).sum(0)
