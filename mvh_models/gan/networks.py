"""The skip generator and the discriminator."""

from math import sqrt

import torch
from jaxtyping import Float
from torch import Tensor, nn

from mvh_models.gan.chance import Chance
from mvh_models.gan.layers import Convolution, Dense, Mapping, Modulated, Shortcut, ToPicture
from mvh_models.gan.linear import Maps, halved
from mvh_models.gan.settings import LABEL, StyleSettings

Styles = Float[Tensor, "n slots latent"]
Labels = Float[Tensor, "n 25"]
LABEL_LAYERS = 8


def mixed_styles(mapping: Mapping, slots: int, labels: Labels, chance: Chance, mixing: float) -> Styles:
    """In a share of `mixing`, the slots from a random one on come from another latent."""
    latents = torch.cat([chance.normal(mapping.latent) for _ in range(2)])
    first, second = mapping(latents, labels.repeat(2, 1))[:, None].chunk(2)
    cuts = (1 + chance.uniform(1, 1) * (slots - 1)).floor() + slots * (chance.uniform(1, 1) >= mixing)
    return torch.where(torch.arange(slots, device=cuts.device)[:, None] < cuts, first, second)


class Level(nn.Module):
    def __init__(self, net: StyleSettings, height: int, outputs: int) -> None:
        super().__init__()
        self.conv0 = Modulated(net, height, doubles=True) if height > 4 else None
        self.conv1, self.torgb = Modulated(net, height), ToPicture(net, height, outputs)


class Generator(nn.Module):
    def __init__(self, net: StyleSettings, outputs: int = 3) -> None:
        super().__init__()
        self.net, self.slots = net, 2 * len(net.levels)
        self.mapping = Mapping(net.latent, LABEL * net.cameras, net.latent, net.mapping, net.mapping_pace)
        self.const = nn.Parameter(torch.randn(net.channels_at(4), 4, net.width_at(4)))
        self.levels = nn.ModuleDict({f"b{height}": Level(net, height, outputs) for height in net.levels})

    def unmixed(self, w: Float[Tensor, "n latent"]) -> Styles:
        return w[:, None].expand(-1, self.slots, -1)

    def styles(self, labels: Labels, chance: Chance, mixing: float) -> Styles:
        return mixed_styles(self.mapping, self.slots, labels, chance, mixing)

    def forward(self, styles: Styles, chance: Chance | None = None) -> Float[Tensor, "n outputs h w"]:
        """About -1 to 1. A level's picture shares its style with the next level's first layer."""
        slots, x = styles.unbind(1), self.const.expand(len(styles), -1, -1, -1)
        picture = None
        for index, level in enumerate(self.levels.values()):
            assert isinstance(level, Level)
            if level.conv0:
                x = level.conv0(x, slots[2 * index - 1], chance)
            x = level.conv1(x, slots[2 * index], chance)
            picture = level.torgb(x, slots[2 * index + 1], picture)
        assert picture is not None
        return picture


class Halving(nn.Module):
    def __init__(self, inputs: int, outputs: int, clamp: float | None, residual: bool) -> None:
        super().__init__()
        self.conv0, self.skip = Convolution(inputs, inputs, 3, clamp), Shortcut(inputs, outputs) if residual else None
        self.conv1 = Convolution(inputs, outputs, 3, clamp, halves=True, gain=sqrt(0.5) if residual else 1)

    def forward(self, x: Maps) -> Maps:
        return self.conv1(self.conv0(x)) + self.skip(x) if self.skip else self.conv1(self.conv0(x))


class Discriminator(nn.Module):
    def __init__(self, net: StyleSettings, inputs: int = 3, label: int = LABEL, residual: bool = True) -> None:
        """Without residual connections, each level is also given the picture at its own size."""
        super().__init__()
        widths, last = net.channels_at, net.channels_at(4)
        self.fromrgb = Convolution(inputs, widths(net.size), 1, net.clamp)
        self.levels, self.entries = nn.Sequential(), nn.ModuleList()
        for height in net.levels[:0:-1]:
            self.levels.add_module(f"b{height}", Halving(widths(height), widths(height // 2), net.clamp, residual))
            if not residual:
                self.entries.append(Convolution(inputs, widths(height // 2), 1, net.clamp))
        self.conv, self.fc = Convolution(last + 1, last, 3, net.clamp), Dense(last * 4 * net.width_at(4), last, True)
        self.out = Dense(last, last if net.cameras else 1)
        self.mapping = Mapping(0, label, last, LABEL_LAYERS) if net.cameras else None

    def forward(self, pictures: Float[Tensor, "n c h w"], labels: Labels, group: int) -> Float[Tensor, "n"]:
        """Logits. Each run of `group` pictures is told its own spread."""
        pictures = pictures.contiguous(memory_format=torch.channels_last)
        x = self.fromrgb(pictures)
        for index, level in enumerate(self.levels):
            x = level(x)
            if self.entries:
                pictures = halved(pictures)
                x = x + self.entries[index](pictures)
        x = x.float()
        spreads = (x.unflatten(0, (-1, group)).var(1, correction=0) + 1e-8).sqrt().mean((1, 2, 3), keepdim=True)
        x = torch.cat([x, spreads.repeat_interleave(group, 0).expand(-1, -1, *x.shape[2:])], 1)
        x = self.out(self.fc(self.conv(x).flatten(1)))
        return (x * self.mapping(None, labels)).sum(1) / sqrt(x.shape[1]) if self.mapping else x[:, 0]
