"""What a recogniser's network gives its family."""

from abc import ABC, abstractmethod

from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from mvh_models.action.dataset import Group
from mvh_models.action.layers import Features

Logits = Float[Tensor, "groups clips classes"]


def classification_loss(logits: Logits, batch: Group, smoothing: float) -> Tensor:
    """Classes that the data does not name take no part."""
    named = logits[..., : len(batch.actions)].float()
    return cross_entropy(named.flatten(0, 1), batch.labels.flatten(), label_smoothing=smoothing)


class Network(nn.Module, ABC):
    """Of one stream."""

    classifier: nn.Linear
    noise = 0
    """Standard normal numbers that each clip needs in training."""

    @abstractmethod
    def forward(self, x: Features) -> Logits: ...

    def losses(self, x: Features, batch: Group, smoothing: float) -> dict[str, Tensor]:
        """`x` is the batch's points as this network's stream."""
        return {"classification": classification_loss(self(x), batch, smoothing)}
