"""Our attention in the transformer blocks of diffusers' networks."""

from typing import Any

from torch import Tensor

from mvh_models.nn.transformer import attend


class Attention:
    def __init__(self, views: int = 1) -> None:
        """Self-attention spans this many neighbours in the batch."""
        self.views = views

    def __call__(
        self, attn: Any, hidden_states: Tensor, encoder_hidden_states: Tensor | None = None, attention_mask: None = None
    ) -> Tensor:
        x, context = hidden_states, encoder_hidden_states
        if context is None:
            x = context = x.reshape(len(x) // self.views, -1, x.shape[2])
        mixed = attend(attn.to_q(x), attn.to_k(context), attn.to_v(context), attn.heads)
        return attn.to_out[0](mixed).view_as(hidden_states)
