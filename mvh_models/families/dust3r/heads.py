"""From a branch's tokens to four numbers a pixel. The last layer keeps full precision: bf16 would terrace the depth."""

from collections.abc import Sequence
from dataclasses import dataclass

from einops import rearrange
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import interpolate, relu

from mvh_models.families.dust3r.settings import NetSettings
from mvh_models.geometry.precision import full_precision

Grid = Float[Tensor, "batch rows columns width"]
Raw = Float[Tensor, "batch 4 h w"]
FIRST_GUESS = (0, 0, 0.7, 0)
"""A point one unit ahead."""


@dataclass(frozen=True)
class Pointmap:
    points: Float[Tensor, "*batch h w 3"]
    """At an arbitrary scale, the same for both of a pair."""
    log_excess: Float[Tensor, "*batch h w"]
    """The logarithm of the confidence less 1."""

    @classmethod
    def of(cls, raw: Raw) -> "Pointmap":
        length = raw[:, :3].square().sum(1, keepdim=True).clamp_min(1e-16).sqrt()
        return cls((raw[:, :3] * (length.expm1() / length)).movedim(1, -1), raw[:, 3])

    @property
    def log_confidence(self) -> Float[Tensor, "*batch h w"]:
        return nn.functional.softplus(self.log_excess)


def _resized(x: Tensor, size: Sequence[int]) -> Tensor:
    return interpolate(x, size, mode="bilinear", align_corners=True)


def _start_ahead(layer: nn.Linear | nn.Conv2d) -> None:
    assert layer.bias is not None
    layer.weight.data *= 0.1
    layer.bias.data = layer.bias.new_tensor(FIRST_GUESS).repeat_interleave(len(layer.bias) // 4)


class LinearHead(nn.Module):
    def __init__(self, net: NetSettings) -> None:
        super().__init__()
        self.patch, self.proj = net.patch, nn.Linear(net.decoder_width, 4 * net.patch**2)
        _start_ahead(self.proj)

    @full_precision
    def forward(self, taps: Sequence[Grid]) -> Raw:
        return rearrange(self.proj(taps[-1].float()), "b h w (c y x) -> b c (h y) (w x)", c=4, y=self.patch)


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv1, self.conv2 = (nn.Conv2d(width, width, 3, padding=1) for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.conv2(self.conv1(relu(x)).relu_())


class Fusion(nn.Module):
    def __init__(self, width: int, joins: bool) -> None:
        super().__init__()
        self.side = Residual(width) if joins else nn.Identity()
        self.joined, self.out = Residual(width), nn.Conv2d(width, width, 1)

    def forward(self, tap: Tensor, coarser: Tensor | None) -> Tensor:
        x = tap if coarser is None else self.side(tap) + coarser[..., : tap.shape[2], : tap.shape[3]]
        # A 1x1 convolution commutes with upsampling, and costs a quarter before it.
        return _resized(self.out(self.joined(x)), [2 * side for side in x.shape[2:]])


class DPTHead(nn.Module):
    """Ranftl et al.'s (2021): four depths of tokens at four scales, fused from the coarsest up."""

    def __init__(self, net: NetSettings) -> None:
        super().__init__()
        self.patch, width = net.patch, net.dpt_width
        a, b, c, d = widths = [3 * width * scale // 8 for scale in (1, 2, 4, 8)]
        self.taps = nn.ModuleList(
            [
                nn.Sequential(nn.Conv2d(net.encoder_width, a, 1), nn.ConvTranspose2d(a, a, 4, 4)),
                nn.Sequential(nn.Conv2d(net.decoder_width, b, 1), nn.ConvTranspose2d(b, b, 2, 2)),
                nn.Sequential(nn.Conv2d(net.decoder_width, c, 1)),
                nn.Sequential(nn.Conv2d(net.decoder_width, d, 1), nn.Conv2d(d, d, 3, 2, 1)),
            ]
        )
        self.levels = nn.ModuleDict(
            {str(i): nn.Conv2d(own, width, 3, 1, 1, bias=False) for i, own in enumerate(widths, 1)}
        )
        self.fusions = nn.ModuleDict({str(level): Fusion(width, joins=level < 4) for level in range(1, 5)})
        self.narrow, self.detail = nn.Conv2d(width, width // 2, 3, 1, 1), nn.Conv2d(width // 2, width // 2, 3, 1, 1)
        self.out = nn.Conv2d(width // 2, 4, 1)
        _start_ahead(self.out)

    def forward(self, taps: Sequence[Grid]) -> Raw:
        x = None
        for level in range(4, 0, -1):
            tap = self.levels[str(level)](self.taps[level - 1](taps[level - 1].movedim(-1, 1)))
            x = self.fusions[str(level)](tap, x)
        x = self.detail(_resized(self.narrow(x), [self.patch * side for side in taps[0].shape[1:3]])).relu_()
        return full_precision(self.out)(x.float()).contiguous()
