"""From what the sources show along a ray to densities, and to colours blended from the sources' own."""

import torch
from jaxtyping import Bool, Float
from torch import Tensor, nn

from mvh_models.families.ibrnet.settings import NetSettings
from mvh_models.geometry.precision import lowered
from mvh_models.nerf.layers import Comparison, as_density, density_layers, layers, moments
from mvh_models.nerf.sight import Seen, channels
from mvh_models.nn.transformer import attend


def _shares(weights: Float[Tensor, "views 1 n"]) -> Float[Tensor, "views 1 n"]:
    return weights / (weights.sum(0) + 1e-8)


class RayAttention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value, self.out = (nn.Linear(width, width, bias=False) for _ in range(4))
        self.norm = nn.LayerNorm(width, eps=1e-6)

    def forward(self, x: Float[Tensor, "rays samples c"], asks: Bool[Tensor, "rays samples 1"]) -> Tensor:
        """A sample that does not ask attends to all alike."""
        places, pairs = (torch.arange(length, device=x.device) for length in (x.shape[1], x.shape[2] // 2))
        angles = places[:, None] / 10000 ** (pairs / len(pairs))
        x = x + torch.stack([angles.sin(), angles.cos()], -1).flatten(1).to(x.dtype)
        return self.norm(x + self.out(attend(self.query(x) * asks, self.key(x), self.value(x), self.heads)))


class Head(nn.Module):
    def __init__(self, net: NetSettings) -> None:
        super().__init__()
        width, half, self.quick = net.width, net.width // 2, net.quick
        self.sharpness = nn.Parameter(torch.tensor(0.2))
        self.direction = layers(4, half, channels(net), quick=net.quick, bare_end=net.quick)
        self.compare = Comparison(channels(net), width, net.quick)
        self.gate = layers(width, width, width + 1, quick=net.quick, bare_end=net.quick)
        self.visibility = layers(width, width, 1, quick=net.quick, bare_end=True)
        self.geometry = layers(2 * width + 1, 2 * width, half, quick=net.quick)
        self.attention = RayAttention(half, net.heads)
        self.density = density_layers(half, half, quick=net.quick)
        self.blend = layers(width + 5, half, half // 2, 1, quick=net.quick, bare_end=True)
        with torch.no_grad():  # Or the directions drown what the sources show.
            self.direction.get_parameter("2.weight").mul_(0.1)

    def forward(self, seen: Seen, rays: int) -> tuple[Float[Tensor, "rays samples"], Float[Tensor, "3 n"]]:
        turn, valid = lowered(seen.turn), lowered(seen.valid)
        x = lowered(seen.values) + self.direction(turn)
        nearness = (self.sharpness.abs() * (seen.turn[:, 3:] - 1)).exp()
        weights = lowered(_shares((nearness - nearness.amin(0)) * seen.valid))
        x = self.compare(x, moments(x, weights))
        change, gate = self.gate(x * weights).split(x.shape[1], 1)
        x = x + change
        visible = self.visibility(x * (gate.sigmoid() * valid)).sigmoid() * valid
        weights = _shares(visible)
        shape = self.geometry(torch.cat([moments(x, weights), weights.mean(0, keepdim=True)], 1))

        witnesses = seen.valid.sum(0).view(rays, -1)
        shape = self.attention(shape[0].T.reshape(*witnesses.shape, -1), witnesses[..., None] > 1)
        raw = self.density(shape.flatten(0, 1).T[None]).view_as(witnesses)
        logits = self.blend(torch.cat([x, visible, turn], 1)).float().masked_fill(seen.valid == 0, -1e9)
        return as_density(raw, self.quick) * (witnesses > 0), (seen.values[:, :3] * logits.softmax(0)).sum(0)
