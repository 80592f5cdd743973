"""An exponential moving average of a model's weights."""

import torch
from torch import Tensor, nn


class Average:
    """With a decay of 0 it keeps nothing, and `weights` are the model's own."""

    def __init__(self, model: nn.Module, decay: float) -> None:
        self.model, self.decay = model, decay
        self.live = {name: value for name, value in model.named_parameters() if value.requires_grad and decay}
        self.tensors = {name: value.detach().clone() for name, value in self.live.items()}

    @torch.no_grad()
    def update(self, step: int) -> None:
        if self.decay:
            decay = min(self.decay, step / (step + 9))  # Lets go of the starting weights early.
            torch._foreach_lerp_(list(self.tensors.values()), list(self.live.values()), 1 - decay)

    def restore(self, tensors: dict[str, Tensor]) -> None:
        for name, tensor in self.tensors.items():
            tensor.copy_(tensors[name])

    def weights(self) -> dict[str, Tensor]:
        return self.model.state_dict() | self.tensors
