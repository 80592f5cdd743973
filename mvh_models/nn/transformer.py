"""Pre-norm transformer blocks, with the parameter names that DINO and DUSt3R are published under."""

from collections import OrderedDict
from dataclasses import dataclass

import torch
from einops import rearrange
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from mvh_models.geometry.precision import full_precision

Tokens = Float[Tensor, "batch tokens width"]
MOST_WEIGHTS = 2**27
"""Of one layer's attention that may be held in memory: 256 MB."""


@dataclass(frozen=True)
class Rotary:
    """2D RoPE. The first half of a head turns with the token's row, and the second with its column."""

    cosines: Float[Tensor, "tokens 1 head"]
    sines: Float[Tensor, "tokens 1 head"]

    @classmethod
    @full_precision
    def of_grid(cls, rows: int, columns: int, head_width: int, device: torch.device, base: float = 100) -> "Rotary":
        places = torch.cartesian_prod(torch.arange(rows, device=device), torch.arange(columns, device=device))
        rates = base ** -(torch.arange(head_width // 4, device=device) / (head_width // 4))
        angles = places[:, :, None, None] * rates
        angles = torch.cat([-angles, angles], -2).flatten(1)[:, None]
        return cls(angles.cos(), angles.sin())

    def __call__(self, x: Float[Tensor, "batch tokens heads head"]) -> Float[Tensor, "batch tokens heads head"]:
        partners = x.unflatten(-1, (2, 2, -1)).flip(-2).flatten(-3)
        return torch.addcmul(x * self.cosines.to(x.dtype), partners, self.sines.to(x.dtype))


def layer_norm(width: int) -> nn.LayerNorm:
    return nn.LayerNorm(width, eps=1e-6)


def mlp(width: int, hidden: int, out: int | None = None, activation: type[nn.Module] = nn.GELU) -> nn.Sequential:
    layers = OrderedDict(fc1=nn.Linear(width, hidden), act=activation(), fc2=nn.Linear(hidden, out or width))
    return nn.Sequential(layers)


def attend(
    queries: Tokens, keys: Tokens, values: Tokens, heads: int, own: Rotary | None = None, other: Rotary | None = None
) -> Tokens:
    q, k, v = (x.unflatten(-1, (heads, -1)) for x in (queries, keys, values))
    if own and other:
        q, k = own(q), other(k)
    q, k, v = (x.transpose(1, 2) for x in (q, k, v))
    fits = q.shape[:3].numel() * k.shape[2] <= MOST_WEIGHTS
    if fits and q.is_cpu and q.dtype == torch.bfloat16 and torch.is_grad_enabled():
        # The fused kernel's backward pass is slow here. Inference keeps it, as it does not round the logits to bf16.
        mixed = (q * q.shape[-1] ** -0.5 @ k.mT).softmax(-1) @ v
    else:
        mixed = scaled_dot_product_attention(q, k, v)
    return rearrange(mixed, "batch heads tokens head -> batch tokens (heads head)")


class SelfAttention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.qkv, self.proj = heads, nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, x: Tokens, rotary: Rotary | None) -> Tokens:
        queries, keys, values = self.qkv(x).chunk(3, -1)
        return self.proj(attend(queries, keys, values, self.heads, rotary, rotary))


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.norm1, self.attn = layer_norm(width), SelfAttention(width, heads)
        self.norm2, self.mlp = layer_norm(width), mlp(width, 4 * width)

    def forward(self, x: Tokens, rotary: Rotary | None = None) -> Tokens:
        x = x + self.attn(self.norm1(x), rotary)
        return x + self.mlp(self.norm2(x))


class PatchEmbedding(nn.Module):
    def __init__(self, patch: int, width: int) -> None:
        super().__init__()
        self.proj = nn.Conv2d(3, width, patch, patch)

    def forward(self, pictures: Float[Tensor, "batch 3 h w"]) -> Tokens:
        return rearrange(self.proj(pictures), "batch width rows columns -> batch (rows columns) width")
