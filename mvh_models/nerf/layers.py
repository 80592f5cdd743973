"""Layers over (views, channels, samples). With samples last, sums over views and narrow layers stay vectorised."""

from itertools import pairwise

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import softplus

from mvh_models.geometry.precision import lowered


def _product(weight: Tensor, x: Tensor, start: Tensor | None) -> Tensor:
    weights = lowered(weight).expand(len(x), -1, -1)
    return torch.bmm(weights, x) if start is None else torch.baddbmm(start, weights, x)


class Dense(nn.Linear):
    def reset_parameters(self) -> None:
        nn.init.kaiming_normal_(self.weight)
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def forward(self, x: Float[Tensor, "views c n"]) -> Float[Tensor, "views out n"]:
        return _product(self.weight, x, None if self.bias is None else self.bias[:, None])


def activation(quick: bool) -> nn.Module:
    return nn.ReLU(inplace=True) if quick else nn.ELU(inplace=True)


def layers(*widths: int, quick: bool, bare_end: bool = False) -> nn.Sequential:
    """With an activation after each, or after all but the last."""
    every = [part for pair in pairwise(widths) for part in (Dense(*pair), activation(quick))]
    return nn.Sequential(*every[: len(every) - bare_end])


def density_layers(*widths: int, quick: bool) -> nn.Sequential:
    """They start as a thin fog: a ReLU density that is zero everywhere would never learn."""
    stack = layers(*widths, 1, quick=quick, bare_end=True)
    last = stack[-1]
    assert isinstance(last, Dense)
    nn.init.normal_(last.weight, std=0.02)
    nn.init.constant_(last.bias, -0.7 if quick else 0.1)
    return stack


def as_density(raw: Tensor, quick: bool) -> Tensor:
    return softplus(3 * raw.float()) if quick else raw.float().relu()


def moments(x: Float[Tensor, "views c n"], weights: Tensor | float) -> Float[Tensor, "1 2*c n"]:
    """The weighted mean over views, and the variance."""
    mean = (x * weights).sum(0, keepdim=True)
    strays = x - mean
    return torch.cat([mean, (strays * weights).mul_(strays).sum(0, keepdim=True)], 1)


class Comparison(nn.Module):
    """Sets what each view shows beside the `moments` of all. Their part of the first layer is computed once."""

    def __init__(self, channels: int, width: int, quick: bool) -> None:
        super().__init__()
        self.first = Dense(3 * channels, 2 * width)
        self.rest = nn.Sequential(activation(quick), Dense(2 * width, width), activation(quick))

    def forward(self, x: Float[Tensor, "views c n"], pooled: Float[Tensor, "1 2*c n"]) -> Float[Tensor, "views w n"]:
        shared, own = self.first.weight.split(pooled.shape[1], 1)
        return self.rest(_product(own, x, _product(shared, pooled, self.first.bias[:, None])))
