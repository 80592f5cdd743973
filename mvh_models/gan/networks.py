"""The skip generator and the residual discriminator."""

from math import sqrt

import torch
from jaxtyping import Float
from torch import Tensor, nn

from mvh_models.gan.chance import Chance
from mvh_models.gan.layers import Convolution, Dense, Mapping, Modulated, Shortcut, ToPicture
from mvh_models.gan.linear import Maps, doubled
from mvh_models.gan.settings import LABEL, StyleSettings

Styles = Float[Tensor, "n slots latent"]
Labels = Float[Tensor, "n 25"]
LABEL_LAYERS = 8


class Level(nn.Module):
    def __init__(self, net: StyleSettings, height: int, outputs: int) -> None:
        super().__init__()
        self.conv0 = Modulated(net, height, doubles=True) if height > 4 else None
        self.conv1, self.torgb = Modulated(net, height), ToPicture(net, height, outputs)


class Generator(nn.Module):
    def __init__(self, net: StyleSettings, outputs: int = 3) -> None:
        super().__init__()
        self.net, self.slots = net, 2 * len(net.levels)
        self.mapping = Mapping(net.latent, LABEL * net.cameras, net.latent, net.mapping)
        self.const = nn.Parameter(torch.randn(net.channels_at(4), 4, net.width_at(4)))
        self.levels = nn.ModuleDict({f"b{height}": Level(net, height, outputs) for height in net.levels})

    def styles(self, labels: Labels, chance: Chance, mixing: float) -> Styles:
        """In a share of `mixing`, the slots from a random one on come from another latent."""
        first, second = (self.mapping(chance.normal(self.net.latent), labels)[:, None] for _ in range(2))
        cuts = (1 + chance.uniform(1, 1) * (self.slots - 1)).floor() + self.slots * (chance.uniform(1, 1) >= mixing)
        return torch.where(torch.arange(self.slots, device=cuts.device)[:, None] < cuts, first, second)

    def forward(self, styles: Styles, chance: Chance | None = None) -> Float[Tensor, "n outputs h w"]:
        """About -1 to 1. A level's picture shares its style with the next level's first layer."""
        slots, x = styles.unbind(1), self.const.expand(len(styles), -1, -1, -1)
        picture = x.new_zeros(())
        for index, level in enumerate(self.levels.values()):
            assert isinstance(level, Level)
            if level.conv0:
                x, picture = level.conv0(x, slots[2 * index - 1], chance), doubled(picture)
            x = level.conv1(x, slots[2 * index], chance)
            picture = picture + level.torgb(x, slots[2 * index + 1])
        return picture


class Halving(nn.Module):
    def __init__(self, inputs: int, outputs: int, clamp: float | None) -> None:
        super().__init__()
        self.conv0, self.skip = Convolution(inputs, inputs, 3, clamp), Shortcut(inputs, outputs)
        self.conv1 = Convolution(inputs, outputs, 3, clamp, halves=True, gain=sqrt(0.5))

    def forward(self, x: Maps) -> Maps:
        return self.conv1(self.conv0(x)) + self.skip(x)


class Discriminator(nn.Module):
    def __init__(self, net: StyleSettings, inputs: int = 3) -> None:
        super().__init__()
        widths, last = net.channels_at, net.channels_at(4)
        self.fromrgb = Convolution(inputs, widths(net.size), 1, net.clamp)
        self.levels = nn.Sequential()
        for height in net.levels[:0:-1]:
            self.levels.add_module(f"b{height}", Halving(widths(height), widths(height // 2), net.clamp))
        self.conv, self.fc = Convolution(last + 1, last, 3, net.clamp), Dense(last * 4 * net.width_at(4), last, True)
        self.out = Dense(last, last if net.cameras else 1)
        self.mapping = Mapping(0, LABEL, last, LABEL_LAYERS) if net.cameras else None

    def forward(self, pictures: Float[Tensor, "n c h w"], labels: Labels, group: int) -> Float[Tensor, "n"]:
        """Logits. Each run of `group` pictures is told its own spread."""
        x = self.levels(self.fromrgb(pictures.contiguous(memory_format=torch.channels_last))).float()
        spreads = (x.unflatten(0, (-1, group)).var(1, correction=0) + 1e-8).sqrt().mean((1, 2, 3), keepdim=True)
        x = torch.cat([x, spreads.repeat_interleave(group, 0).expand(-1, -1, *x.shape[2:])], 1)
        x = self.out(self.fc(self.conv(x).flatten(1)))
        return (x * self.mapping(None, labels)).sum(1) / sqrt(x.shape[1]) if self.mapping else x[:, 0]
