"""One encoder for every picture, and twin decoders that put a pair's points in the first camera's frame."""

from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor, nn

from mvh_models.families.dust3r.heads import DPTHead, Grid, LinearHead, Raw
from mvh_models.families.dust3r.settings import NetSettings
from mvh_models.nn.transformer import Block, PatchEmbedding, Rotary, SelfAttention, Tokens, attend, layer_norm, mlp


@dataclass(frozen=True)
class Pointmap:
    points: Float[Tensor, "*batch h w 3"]
    """At an arbitrary scale, the same for both of a pair."""
    log_excess: Float[Tensor, "*batch h w"]
    """The logarithm of the confidence less 1."""

    @classmethod
    def of(cls, raw: Raw) -> "Pointmap":
        length = raw[..., :3].square().sum(-1, keepdim=True).clamp_min(1e-16).sqrt()
        return cls(raw[..., :3] * (length.expm1() / length), raw[..., 3])

    @property
    def log_confidence(self) -> Float[Tensor, "*batch h w"]:
        return nn.functional.softplus(self.log_excess)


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
        self.patch_embed = PatchEmbedding(net.patch, wide)
        self.coordinates = nn.Linear(2, wide, bias=False) if net.coordinates else None
        self.enc_blocks = nn.ModuleList(Block(wide, wide // net.head_width) for _ in range(net.encoder_depth))
        self.enc_norm, self.decoder_embed, self.dec_norm = layer_norm(wide), nn.Linear(wide, narrow), layer_norm(narrow)
        self.dec_blocks, self.dec_blocks2 = (
            nn.ModuleList(DecoderBlock(narrow, narrow // net.head_width) for _ in range(net.decoder_depth))
            for _ in range(2)
        )
        self.head1, self.head2 = ({"linear": LinearHead, "dpt": DPTHead}[net.head](net) for _ in range(2))

    def _rotary(self, rows: int, columns: int) -> Rotary:
        return Rotary.of_grid(rows, columns, self.net.head_width, self.enc_norm.weight.device)

    def encode(self, pictures: Float[Tensor, "batch 3 h w"]) -> Grid:
        """Pictures are in [0, 1], and their sides multiples of the patch."""
        grid = [side // self.net.patch for side in pictures.shape[2:]]
        x, rotary = self.patch_embed(2 * pictures - 1).float(), self._rotary(*grid)
        if self.coordinates is not None:
            axes = [(2 * torch.arange(side, device=x.device) + 1 - side) / max(grid) for side in grid]
            x = x + self.coordinates(torch.cartesian_prod(*axes))
        for block in self.enc_blocks:
            x = block(x, rotary)
        return self.enc_norm(x).unflatten(1, grid)

    def decode(self, first: Grid, second: Grid) -> tuple[Pointmap, Pointmap]:
        own, other = (self._rotary(*grid.shape[1:3]) for grid in (first, second))
        x, y = (self.decoder_embed(grid.flatten(1, 2)).float() for grid in (first, second))
        depth, tapped = self.net.decoder_depth, []
        for number, (one, two) in enumerate(zip(self.dec_blocks, self.dec_blocks2, strict=True), 1):
            x, y = one(x, y, own, other), two(y, x, other, own)
            tapped += [(x, y)] * [depth // 2, depth * 3 // 4].count(number)
        tapped.append((self.dec_norm(x), self.dec_norm(y)))

        def points(head: nn.Module, grid: Grid, branch: int) -> Pointmap:
            return Pointmap.of(head([grid, *(pair[branch].unflatten(1, grid.shape[1:3]) for pair in tapped)]))

        return points(self.head1, first, 0), points(self.head2, second, 1)

    def forward(self, pairs: Float[Tensor, "batch 2 3 h w"]) -> tuple[Pointmap, Pointmap]:
        """Both orders, from one encoding: each picture's points in its own frame, and its partner's in that frame."""
        grids = self.encode(pairs.flatten(0, 1))
        return self.decode(grids, grids.unflatten(0, (-1, 2)).flip(1).flatten(0, 1))
