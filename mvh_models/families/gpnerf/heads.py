"""Density from the body's volume and the sources' agreement, and colour from the nearest sources."""

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from mvh_models.families.gpnerf.body_volume import level_channels
from mvh_models.families.gpnerf.settings import NetSettings
from mvh_models.geometry.precision import lowered
from mvh_models.nerf.layers import Comparison, as_density, density_layers, layers
from mvh_models.nerf.sight import channels


class Density(nn.Module):
    def __init__(self, net: NetSettings) -> None:
        super().__init__()
        width, self.quick = net.width, net.quick
        self.body = layers(net.levels * level_channels(net), 2 * width, quick=net.quick)
        self.rest = density_layers(2 * width + 2 * channels(net), 2 * width, width, width // 2, quick=net.quick)

    def forward(self, volume: Float[Tensor, "1 c n"], pooled: Float[Tensor, "1 d n"]) -> Float[Tensor, "n"]:
        return as_density(self.rest(torch.cat([self.body(volume), pooled], 1))[0, 0], self.quick)


class Colour(nn.Module):
    def __init__(self, net: NetSettings) -> None:
        super().__init__()
        width, self.nearest = net.width, net.nearest
        self.compare = Comparison(channels(net), width, net.quick)
        self.refine = layers(width, width, width, quick=net.quick)
        self.paint = layers(net.nearest * width, width, width // 2, 3 + net.blend, quick=net.quick, bare_end=True)
        self.blend = layers(width + 4, width // 2, 1, quick=net.quick, bare_end=True) if net.blend else None

    def forward(
        self, values: Tensor, turn: Tensor, pooled: Float[Tensor, "1 d n"], order: Int[Tensor, "nearest 1 n"]
    ) -> Float[Tensor, "3 n"]:
        """`values` and `turn` are those of `Seen`, and `order` has each sample's nearest sources."""
        values, turn = (part.gather(0, order.expand(-1, part.shape[1], -1)) for part in (values, lowered(turn)))
        x = self.compare(values, pooled)
        x = x + self.refine(x / self.nearest)
        painted = self.paint(x.flatten(0, 1)[None]).float()
        colours = painted[:, :3].sigmoid()
        if self.blend is None:
            return colours[0]
        logits = torch.cat([self.blend(torch.cat([x, turn], 1)).float(), painted[:, 3:] - 2])
        return (torch.cat([values[:, :3], colours]) * logits.softmax(0)).sum(0)
