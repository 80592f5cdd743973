"""StyleUNet (Wang et al., 2023) with one encoder, and a decoder each for the front and the back."""

from itertools import pairwise

import torch
from einops import rearrange
from jaxtyping import Float
from torch import Tensor, nn

from mvh_models.gan.layers import Convolution, Mapping, Modulated, ToPicture
from mvh_models.gan.linear import Maps, doubled, halved
from mvh_models.gan.settings import StyleSettings
from mvh_models.geometry.precision import full_precision

MIDDLE = 8
"""Side of the coarsest level."""
HAAR = [[1, 1, 1, 1], [1, 1, -1, -1], [1, -1, 1, -1], [1, -1, -1, 1]]
"""From four bands to the four pixels of a block, times two."""


@full_precision
def _from_wavelets(bands: Maps) -> Maps:
    blocks = rearrange(bands, "n (band c) h w -> n h w c band", band=4) @ (bands.new_tensor(HAAR) / 2)
    return rearrange(blocks, "n h w c (y x) -> n (h y) (w x) c", y=2).movedim(-1, 1)


class Down(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.entry = Convolution(3, inputs, 1, None)
        self.first, self.second = Convolution(inputs, inputs, 3, None), Convolution(inputs, outputs, 3, None, True)

    def forward(self, x: Maps, positions: Maps) -> Maps:
        return self.second(self.first(x + self.entry(positions)))


class Up(nn.Module):
    def __init__(self, net: StyleSettings, side: int, outputs: int) -> None:
        super().__init__()
        self.first, self.second = Modulated(net, side, doubles=True), Modulated(net, side)
        self.bands = ToPicture(net, side, 4 * outputs)
        nn.init.zeros_(self.bands.weight)  # The avatar starts as its template.

    def forward(self, x: Maps, style: Float[Tensor, "1 latent"], below: Maps | None) -> tuple[Maps, Maps]:
        x = self.second(self.first(x, style, None), style, None)
        maps = _from_wavelets(self.bands(x, style, None))
        return x, maps if below is None else maps + doubled(below)


class StyleUNet(nn.Module):
    def __init__(self, net: StyleSettings, outputs: int) -> None:
        super().__init__()
        sides = [side for side in (2, *net.levels) if min(MIDDLE, net.size // 8) <= side <= net.size // 4]
        widths = [net.channels_at(side) for side in sides]
        self.mapping = Mapping(net.latent, 0, net.latent, 2)
        self.stem = Convolution(3, widths[-1], 3, None, halves=True)
        self.downs = nn.ModuleList(Down(*pair) for pair in pairwise(widths[::-1]))
        self.joins = nn.ModuleList(Convolution(w * (2 if i else 1), w, 3, None) for i, w in enumerate(widths))
        self.decoders = nn.ModuleList(nn.ModuleList(Up(net, 2 * side, outputs) for side in sides) for _ in range(2))

    def forward(
        self, positions: Float[Tensor, "n 3 half half"], views: Float[Tensor, "2 n c quarter quarter"] | None = None
    ) -> Float[Tensor, "n outputs side two_sides"]:
        """The front map, with the back map to its right. `views` are added to the last level but one."""
        constant = positions.new_ones(1, self.mapping.latent)
        style, skips = self.mapping(constant, constant), [self.stem(positions)]
        for down in self.downs:
            positions = halved(positions)
            skips.insert(0, down(skips[0], positions))
        halves, middle = [], self.joins[0](skips[0])
        for half, decoder in enumerate(self.decoders):
            x, maps = middle, None
            for level, up in enumerate(decoder.children()):
                if views is not None and level == len(skips) - 1:
                    x = x + views[half]
                x, maps = up(self.joins[level](torch.cat([x, skips[level]], 1)) if level else x, style, maps)
            assert maps is not None
            halves.append(maps)
        return torch.cat(halves, -1)
