"""The volume transformer: groups of cells attend to the views' features at their centre, then to their neighbours."""

import torch
from einops import rearrange
from jaxtyping import Float, Int
from torch import Tensor, nn
from torch.nn.functional import linear

from mvh_models.families.lara.settings import MOST_VIEWS, NetSettings
from mvh_models.nn.cells import Cells, convolve
from mvh_models.nn.transformer import layer_norm, mlp


class ViewAttention(nn.Module):
    """Many small sets of queries, each with one key per view. Fused attention is slow on so few keys."""

    def __init__(self, width: int, view_width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.out = (nn.Linear(width, width, bias=False) for _ in range(2))
        self.key, self.value = (nn.Linear(view_width, width, bias=False) for _ in range(2))

    def forward(self, x: Float[Tensor, "n queries width"], seen: Float[Tensor, "views n view_width"]) -> Tensor:
        queries = self.query(x).unflatten(-1, (self.heads, -1))
        keys, values = (layer(seen)[:, :, None].unflatten(-1, (self.heads, -1)) for layer in (self.key, self.value))
        weights = ((queries * queries.shape[-1] ** -0.5 * keys).sum(-1, keepdim=True)).softmax(0)
        return self.out((weights.to(values.dtype) * values).sum(0).flatten(-2))


class GroupLayer(nn.Module):
    def __init__(self, net: NetSettings) -> None:
        super().__init__()
        self.norm1, self.norm2, self.norm3 = (nn.LayerNorm(net.width) for _ in range(3))
        self.attention = ViewAttention(net.width, net.encoder_width + net.view_width, net.heads)
        self.mlp = mlp(net.width, 2 * net.width)
        self.convolution = nn.Conv3d(net.width, net.width, 3, bias=False)

    def forward(self, x: Float[Tensor, "groups cells width"], seen: Tensor, neighbours: Tensor) -> Tensor:
        x = x + self.attention(self.norm1(x), seen)
        x = self.norm3(x + self.mlp(self.norm2(x)))
        return x + convolve(x.flatten(0, 1), self.convolution.weight, neighbours).view_as(x)


class VolumeTransformer(nn.Module):
    def __init__(self, net: NetSettings) -> None:
        super().__init__()
        self.views = nn.Parameter(torch.randn(MOST_VIEWS, net.view_width) / net.view_width**0.5)
        self.table = nn.Parameter(torch.randn(net.table**3, net.width) / net.width**0.5)
        self.layers = nn.ModuleList(GroupLayer(net) for _ in range(net.depth))
        self.norm, self.upsample = layer_norm(net.width), nn.ConvTranspose3d(net.width, net.decoder_width, 2, 2)
        self.table_side = net.table

    def forward(
        self,
        features: Float[Tensor, "views groups width"],
        cells: Cells,
        wanted: Int[Tensor, "n"],
        hints: Tensor | float,
    ) -> Float[Tensor, "n decoder_width"]:
        """`cells` lie group by group, and `wanted` are rows of `cells.split(2)`."""
        views, groups = features.shape[:2]
        seen = torch.cat([features, self.views[:views, None].expand(-1, groups, -1).to(features.dtype)], -1)
        entries = Cells(cells.places * self.table_side // cells.side, self.table_side).numbers()
        x, neighbours = (self.table.index_select(0, entries) + hints).unflatten(0, (groups, -1)), cells.neighbours()
        for layer in self.layers:
            x = layer(x, seen, neighbours)
        weight = rearrange(self.upsample.weight, "c out x y z -> (x y z out) c")
        fine = linear(self.norm(x), weight).view(8 * len(entries), -1).index_select(0, wanted)
        return fine + self.upsample.bias.to(fine.dtype)  # type: ignore[union-attr]
