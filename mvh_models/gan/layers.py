"""StyleGAN2's layers (Karras et al., 2020). Weights are stored with unit variance and scaled as they are used."""

from math import sqrt

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import conv2d, conv_transpose2d, leaky_relu, linear

from mvh_models.gan.chance import Chance
from mvh_models.gan.linear import Maps, blur, doubled, halved
from mvh_models.gan.settings import MAPPING_PACE, StyleSettings
from mvh_models.geometry.precision import full_precision
from mvh_models.nn.convolution import convolved

SLOPE, GAIN = 0.2, sqrt(2)
"""Of the leaky ReLU. It commutes with a positive factor, so the gain goes on the weights and not on the maps."""


def _limited(x: Tensor, limit: float | None, gain: float = 1) -> Tensor:
    return x if limit is None else x.clamp(-limit * gain, limit * gain)


def _unit(x: Float[Tensor, "n c"]) -> Float[Tensor, "n c"]:
    return x * (x.square().mean(1, keepdim=True) + 1e-8).rsqrt()


def _rows(x: Maps) -> Float[Tensor, "n pixels c"]:
    return x.movedim(1, -1).flatten(1, 2)


class Dense(nn.Module):
    def __init__(self, inputs: int, outputs: int, rectified: bool = False, pace: float = 1, start: float = 0) -> None:
        """`pace` is a factor on the learning rate, and `start` the first bias."""
        super().__init__()
        self.weight = nn.Parameter(torch.randn(outputs, inputs) / pace)
        self.bias = nn.Parameter(torch.full([outputs], float(start)))
        self.rectified, self.gain = rectified, pace * (GAIN if rectified else 1)

    @full_precision
    def forward(self, x: Float[Tensor, "n inputs"]) -> Float[Tensor, "n outputs"]:
        x = torch.addmm(self.bias, x.float(), self.weight.T, beta=self.gain, alpha=self.gain / sqrt(x.shape[1]))
        return leaky_relu(x, SLOPE) if self.rectified else x


class Mapping(nn.Module):
    """From a latent, a label or both. A size of 0 leaves one out."""

    def __init__(self, latent: int, label: int, width: int, depth: int, pace: float = MAPPING_PACE) -> None:
        super().__init__()
        self.latent, self.embed = latent, Dense(label, width) if label else None
        inputs = [latent + width * bool(label), *[width] * (depth - 1)]
        self.layers = nn.Sequential(*(Dense(size, width, True, pace) for size in inputs))

    def forward(
        self, z: Float[Tensor, "n latent"] | None, labels: Float[Tensor, "n label"]
    ) -> Float[Tensor, "n width"]:
        parts = z, self.embed(labels) if self.embed else None
        return self.layers(torch.cat([_unit(part) for part in parts if part is not None], 1))


class Convolution(nn.Module):
    def __init__(
        self, inputs: int, outputs: int, side: int, clamp: float | None, halves: bool = False, gain: float = 1
    ) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(outputs, inputs, side, side))
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.halves, self.gain, self.clamp = halves, gain, clamp

    def forward(self, x: Maps) -> Maps:
        gain = GAIN * self.gain
        weight, bias = self.weight * (gain / sqrt(self.weight[0].numel())), self.bias * gain
        x = conv2d(blur(x, 2), weight, bias, 2) if self.halves else convolved(x, weight, bias, weight.shape[2] // 2)
        return _limited(leaky_relu(x, SLOPE, inplace=True), self.clamp, self.gain)


class Shortcut(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(outputs, inputs, 1, 1))

    def forward(self, x: Maps) -> Maps:
        return conv2d(halved(x), self.weight / sqrt(2 * x.shape[1]))


class Modulated(nn.Module):
    """Styles scale the inputs and demodulation the outputs, so that a batch shares one ordinary convolution."""

    noise_const: Tensor

    def __init__(self, net: StyleSettings, height: int, doubles: bool = False) -> None:
        super().__init__()
        inputs, outputs = net.channels_at(height >> doubles), net.channels_at(height)
        self.affine, self.doubles, self.clamp = Dense(net.latent, inputs, start=1), doubles, net.clamp
        self.weight, self.bias = nn.Parameter(torch.randn(outputs, inputs, 3, 3)), nn.Parameter(torch.zeros(outputs))
        self.noise_strength = nn.Parameter(torch.zeros(()))
        placed = doubles and height <= net.places
        self.places = nn.Parameter(torch.zeros(height, net.width_at(height) * outputs)) if placed else None
        self.register_buffer("noise_const", torch.randn(height, net.width_at(height)))

    def forward(self, x: Maps, w: Float[Tensor, "n latent"], chance: Chance | None) -> Maps:
        """Without `chance`, the noise is the stored one."""
        styles = self.affine(w)
        energies = full_precision(linear)(styles.square(), self.weight.square().sum((2, 3)))
        x = x * styles.to(x.dtype)[..., None, None]
        if self.doubles:
            x = blur(conv_transpose2d(x, self.weight.transpose(0, 1), stride=2), 1, 4)
        else:
            x = convolved(x, self.weight, None, 1)
        noise = chance.normal(1, *x.shape[2:]) if chance else self.noise_const
        scales, shifts = ((GAIN * part).to(x.dtype)[..., None, None] for part in ((energies + 1e-8).rsqrt(), self.bias))
        if self.places is not None:
            shifts = shifts + self.places.view(1, *x.shape[2:], -1).movedim(-1, 1).to(x.dtype)
        x = (x * scales).add_(shifts).add_((GAIN * self.noise_strength * noise).to(x.dtype))
        return _limited(leaky_relu(x, SLOPE, inplace=True), self.clamp)


class ToPicture(nn.Module):
    def __init__(self, net: StyleSettings, height: int, outputs: int) -> None:
        super().__init__()
        inputs = net.channels_at(height)
        self.affine, self.clamp = Dense(net.latent, inputs, start=1), net.clamp
        self.weight, self.bias = nn.Parameter(torch.randn(outputs, inputs, 1, 1)), nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Maps, w: Float[Tensor, "n latent"], below: Maps | None) -> Maps:
        """Added to the picture of the level below."""
        weights = self.affine(w)[..., None] * self.weight.flatten(1).T / sqrt(x.shape[1])
        rows = _limited((_rows(x) @ weights).float().add_(self.bias), self.clamp)
        rows = rows if below is None else rows.add_(_rows(doubled(below)))
        return rows.unflatten(1, x.shape[2:]).movedim(-1, 1)
