"""One encoder for every picture, and twin decoders that put a pair's points in the first camera's frame."""

from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor, nn

from mvh_models.families.dust3r.heads import DPTHead, Grid, LinearHead, Pointmap
from mvh_models.families.dust3r.posed import Posed, PosedHead
from mvh_models.families.dust3r.settings import NetSettings
from mvh_models.families.dust3r.stem import Stem
from mvh_models.geometry.batch import map_tensors
from mvh_models.nn.transformer import Block, PatchEmbedding, Rotary, SelfAttention, Tokens, attend, layer_norm, mlp


@dataclass(frozen=True)
class Encoded:
    grid: Grid
    detail: Float[Tensor, "batch stem h w"] | None
    """The stem's features, at a quarter of the picture's size."""


@dataclass(frozen=True)
class Decoded:
    first: Pointmap
    second: Pointmap
    """In the first picture's frame too."""
    posed: tuple[Posed, Posed] | None = None


class CrossAttention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.projq, self.projk, self.projv, self.proj = (nn.Linear(width, width) for _ in range(4))

    def forward(self, x: Tokens, y: Tokens, own: Rotary, other: Rotary) -> Tokens:
        return self.proj(attend(self.projq(x), self.projk(y), self.projv(y), self.heads, own, other))


class DecoderBlock(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.norm1, self.norm2, self.norm3, self.norm_y = (layer_norm(width) for _ in range(4))
        self.attn, self.cross_attn = SelfAttention(width, heads), CrossAttention(width, heads)
        self.mlp = mlp(width, 4 * width)

    def forward(self, x: Tokens, y: Tokens, own: Rotary, other: Rotary) -> Tokens:
        x = x + self.attn(self.norm1(x), own)
        x = x + self.cross_attn(self.norm2(x), self.norm_y(y), own, other)
        return x + self.mlp(self.norm3(x))


class Network(nn.Module):
    def __init__(self, net: NetSettings) -> None:
        super().__init__()
        self.net, wide, narrow = net, net.encoder_width, net.decoder_width
        self.patch_embed = Stem(net) if net.stem else PatchEmbedding(net.patch, wide)
        self.coordinates = nn.Linear(2, wide, bias=False) if net.coordinates else None
        self.enc_blocks = nn.ModuleList(Block(wide, wide // net.head_width) for _ in range(net.encoder_depth))
        self.enc_norm, self.decoder_embed, self.dec_norm = layer_norm(wide), nn.Linear(wide, narrow), layer_norm(narrow)
        self.dec_blocks, self.dec_blocks2 = (
            nn.ModuleList(DecoderBlock(narrow, narrow // net.head_width) for _ in range(net.decoder_depth))
            for _ in range(2)
        )
        if net.head == "posed":
            self.head = PosedHead(net)
        else:
            self.head1, self.head2 = ({"linear": LinearHead, "dpt": DPTHead}[net.head](net) for _ in range(2))

    def _rotary(self, rows: int, columns: int) -> Rotary:
        return Rotary.of_grid(rows, columns, self.net.head_width, self.enc_norm.weight.device)

    def encode(self, pictures: Float[Tensor, "batch 3 h w"]) -> Encoded:
        """Pictures are in [0, 1], and their sides multiples of the patch."""
        grid = [side // self.net.patch for side in pictures.shape[2:]]
        embedded = self.patch_embed(2 * pictures - 1)
        x, detail = embedded if self.net.stem else (embedded, None)
        x, rotary = x.float(), self._rotary(*grid)
        if self.coordinates is not None:
            axes = [(2 * torch.arange(side, device=x.device) + 1 - side) / max(grid) for side in grid]
            x = x + self.coordinates(torch.cartesian_prod(*axes))
        for block in self.enc_blocks:
            x = block(x, rotary)
        return Encoded(self.enc_norm(x).unflatten(1, grid), detail)

    def decode(self, first: Encoded, second: Encoded) -> Decoded:
        grids = first.grid, second.grid
        own, other = (self._rotary(*grid.shape[1:3]) for grid in grids)
        x, y = (self.decoder_embed(grid.flatten(1, 2)).float() for grid in grids)
        depth, tapped = self.net.decoder_depth, []
        for number, (one, two) in enumerate(zip(self.dec_blocks, self.dec_blocks2, strict=True), 1):
            x, y = one(x, y, own, other), two(y, x, other, own)
            tapped += [(x, y)] * [depth // 2, depth * 3 // 4].count(number)
        tapped.append((self.dec_norm(x), self.dec_norm(y)))
        taps = [[grid, *(pair[i].unflatten(1, grid.shape[1:3]) for pair in tapped)] for i, grid in enumerate(grids)]
        if self.net.head != "posed":
            return Decoded(Pointmap.of(self.head1(taps[0])), Pointmap.of(self.head2(taps[1])))
        a, b = self.head(taps[0][-1], first.detail), self.head(taps[1][-1], second.detail)
        return Decoded(a.pointmap, b.seen_from(a), (a, b))

    def forward(self, pairs: Float[Tensor, "batch 2 3 h w"]) -> Decoded:
        """Both orders, from one encoding: each picture's points in its own frame, and its partner's in that frame."""
        encoded = self.encode(pairs.flatten(0, 1))
        return self.decode(encoded, map_tensors(encoded, lambda x: x.unflatten(0, (-1, 2)).flip(1).flatten(0, 1)))
