"""From patch features to a position and a standard deviation for each point."""

from dataclasses import dataclass

import torch
from einops import rearrange
from jaxtyping import Float
from torch import Tensor, nn

from mvh_models.families.landmarks.encoder import Features
from mvh_models.families.landmarks.points import POINTS
from mvh_models.families.landmarks.settings import HEAD_WIDTH, PATCH, LandmarkNet
from mvh_models.geometry.precision import full_precision
from mvh_models.nn.transformer import Block, Rotary, Tokens, layer_norm

Positions = Float[Tensor, "batch points 2"]
PerPoint = Float[Tensor, "batch points"]
SHARPEST = 0.5
"""The least standard deviation, in the crop's pixels."""


@dataclass(frozen=True)
class Guess:
    positions: Positions
    """In the crop's pixels."""
    log_heatmaps: Float[Tensor, "batch points patches"]
    doubt: PerPoint
    """The logarithm of the standard deviation in patches, as the training crops would have it."""
    log_spread: PerPoint
    """That of the heatmap."""


def deviation(doubt: PerPoint) -> PerPoint:
    """In the crop's pixels."""
    return SHARPEST + PATCH * doubt.clamp(max=4).exp()


class Head(nn.Module):
    """Each point has a heatmap over the patches. The patches under it give an offset from its mean, and the doubt."""

    def __init__(self, features: int, net: LandmarkNet) -> None:
        super().__init__()
        channels, self.rows, self.columns = net.channels, net.height // PATCH, net.width // PATCH
        self.entry = nn.Linear(features, channels)
        self.neighbours = nn.ModuleList(
            nn.Conv2d(channels, channels, 3, padding=1, groups=channels) for _ in range(net.blocks)
        )
        self.blocks = nn.ModuleList(Block(channels, channels // HEAD_WIDTH) for _ in range(net.blocks))
        self.norm, self.heatmaps = layer_norm(channels), nn.Linear(channels, POINTS, bias=False)
        self.readout = nn.Parameter(torch.zeros(POINTS * 3, channels))

    def _centres(self, device: torch.device) -> Float[Tensor, "patches 2"]:
        """Column and row."""
        rows, columns = (torch.arange(count, device=device) for count in (self.rows, self.columns))
        return torch.cartesian_prod(rows, columns).flip(1).float()

    def forward(self, features: Features) -> Guess:
        tokens = self.entry(features.float())
        rotary = Rotary.of_grid(self.rows, self.columns, HEAD_WIDTH, tokens.device)
        for neighbours, block in zip(self.neighbours, self.blocks, strict=True):
            mixed = neighbours(rearrange(tokens, "b (rows columns) c -> b c rows columns", rows=self.rows))
            tokens = block(tokens + rearrange(mixed, "b c rows columns -> b (rows columns) c"), rotary)
        return self._read(self.norm(tokens).float())

    @full_precision
    def _read(self, tokens: Tokens) -> Guess:
        logits = self.heatmaps.weight.expand(len(tokens), -1, -1) @ tokens.mT
        # The floor keeps denormal numbers, which are slow on a CPU, out of the products below.
        log_heatmaps = logits.log_softmax(2)
        heatmaps, centres = log_heatmaps.clamp(min=-25).exp(), self._centres(tokens.device)
        places = torch.cat([centres, centres.square().sum(1, keepdim=True)], 1).expand(len(tokens), -1, -1)
        mean, square, pooled = (heatmaps @ torch.cat([places, tokens], 2)).split([2, 1, tokens.shape[2]], 2)
        read = torch.einsum("bpc,pkc->bpk", pooled, self.readout.view(POINTS, 3, -1)) / tokens.shape[2] ** 0.5
        log_spread = (square[..., 0] - mean.square().sum(2)).detach().clamp_min(0).add(0.25).log() / 2
        positions = (mean + read[..., :2] + 0.5) * PATCH - 0.5
        return Guess(positions, log_heatmaps, read[..., 2] + log_spread / 2 - 1, log_spread)

    def cross_entropy(self, guess: Guess, true: Positions) -> PerPoint:
        """Against the four patches round the point, weighted so that their mean is the point."""
        last = true.new_tensor([self.columns - 1, self.rows - 1])
        cells = torch.minimum(((true + 0.5) / PATCH - 0.5).clamp_min(0), last)
        first = torch.minimum(cells.floor(), last - 1)
        corners = first[:, :, None] + true.new_tensor([[0, 0], [1, 0], [0, 1], [1, 1]])
        shares = (1 - (corners - cells[:, :, None]).abs()).prod(3)
        patches = (corners[..., 1] * self.columns + corners[..., 0]).long()
        return -(guess.log_heatmaps.gather(2, patches) * shares).sum(2)


class Calibration(nn.Module):
    """Corrects the doubt for the head's errors being smaller on its own training people than on others."""

    def __init__(self) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.zeros(3))

    def forward(self, guess: Guess) -> PerPoint:
        shift, of_doubt, of_spread = self.weights
        return deviation(guess.doubt + shift + of_doubt * (guess.doubt + 1) + of_spread * guess.log_spread)
