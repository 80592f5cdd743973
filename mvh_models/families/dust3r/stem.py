"""Convolutions in place of the patch projection, with which a transformer needs fewer samples (Xiao et al., 2021)."""

import torch
from einops import rearrange
from jaxtyping import Float
from torch import Tensor, nn

from mvh_models.families.dust3r.heads import Residual
from mvh_models.families.dust3r.settings import NetSettings
from mvh_models.nn.transformer import Tokens


def _halving(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 4, 2, 1)


class Stem(nn.Module):
    def __init__(self, net: NetSettings) -> None:
        super().__init__()
        width, rest = net.stem, net.patch // 8
        self.early = nn.Sequential(_halving(3, width // 2), nn.ReLU(), _halving(width // 2, width), Residual(width))
        self.late = nn.Sequential(
            nn.ReLU(),
            _halving(width, 2 * width),
            Residual(2 * width),
            nn.ReLU(),
            nn.Conv2d(2 * width, net.encoder_width, rest, rest),
        )
        for layer in (*self.early, *self.late):
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight)

    def forward(self, pictures: Float[Tensor, "batch 3 h w"]) -> tuple[Tokens, Float[Tensor, "batch stem h/4 w/4"]]:
        detail = self.early(pictures.contiguous(memory_format=torch.channels_last))
        return rearrange(self.late(detail), "batch width rows columns -> batch (rows columns) width"), detail
