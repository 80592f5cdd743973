"""FR-Head (Zhou et al., 2023): in training, heads on CTR-GCN pull ambiguous clips towards their action's prototype."""

import math
from functools import partial
from itertools import accumulate

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize, one_hot, relu

from mvh_models.action.dataset import Group
from mvh_models.action.family import Recogniser
from mvh_models.action.layers import Features, Follower, Projection
from mvh_models.action.network import Logits, classification_loss
from mvh_models.action.refinement import RefiningNetwork
from mvh_models.families.fr_head.settings import FRHeadSettings
from mvh_models.geometry.precision import full_precision

LEVEL_WEIGHTS = (0.1, 0.2, 0.5, 1.0)
MOMENTUM, MARGIN, TEMPERATURE = 0.9, 0.125, 0.125
FRAMES, JOINTS = 3, 4


class Head(Follower):
    """On features that are averaged along one axis, which leaves `length` places on the other."""

    prototypes: Tensor

    def __init__(self, channels: int, axis: int, length: int, width: int, classes: int) -> None:
        super().__init__()
        narrow, self.axis = max(width // length, 1), axis
        self.squeeze, self.linear = Projection(channels, narrow), nn.Linear(narrow * length, width)
        self.register_buffer("prototypes", torch.randn(classes, width))

    def forward(self, x: Features, labels: Int[Tensor, "groups clips"], logits: Logits) -> Tensor:
        squeezed = relu(self.squeeze(x.mean(self.axis, keepdim=True))).movedim(0, 2).flatten(2)
        return self.contrast(self.linear(squeezed).float(), labels, logits.float())

    @full_precision
    def contrast(self, features: Float[Tensor, "groups clips width"], labels: Tensor, logits: Logits) -> Tensor:
        classes = logits.shape[2]
        true, predicted = one_hot(labels, classes).float(), one_hot(logits.argmax(2), classes).float()
        right = true * predicted
        sums, counts = right.mT @ features, right.sum(1)[..., None]
        self.seen = torch.cat([sums.detach(), counts], 2).mean(0)
        directions = normalize(features, dim=2)

        def cosines(centres: Tensor) -> Logits:
            return directions @ normalize(centres, dim=2).mT

        scores, margin = cosines(self._moved(sums, counts)), MARGIN * (1 - logits.softmax(2)) * true
        losses = []
        for wrong, sign in ((true - right, 1), (predicted - right, -1)):  # False negatives, then false positives.
            penalty = (sign * cosines(wrong.mT @ features) - 1) * margin * wrong.any(1, keepdim=True)
            losses.append(cross_entropy((scores + penalty).flatten(0, 1) / TEMPERATURE, labels.flatten()))
        return losses[0] + losses[1]

    def _moved(self, sums: Tensor, counts: Tensor) -> Tensor:
        """The prototypes, a step nearer to the clips that were classified rightly."""
        prototypes = self.prototypes[: sums.shape[-2]]
        return prototypes + (1 - MOMENTUM) * (counts > 0) * (sums / counts.clamp_min(1e-6) - prototypes)

    def follow(self, seen: Tensor) -> None:
        self.prototypes[: len(seen)] = self._moved(seen[:, :-1], seen[:, -1:])


class HeadedNetwork(RefiningNetwork):
    """A pair of heads follows the first block of each level, and the last block."""

    def __init__(self, settings: FRHeadSettings) -> None:
        super().__init__(net := settings.net)
        deepest = len(net.blocks) - 1
        places = [*enumerate(accumulate(net.blocks[:-1], initial=0)), (deepest, sum(net.blocks) - 1)]
        places = places[-len(LEVEL_WEIGHTS) :]
        weights, head = LEVEL_WEIGHTS[-len(places) :], partial(Head, width=settings.head_width, classes=net.classes)
        self.heads, self.taps = nn.ModuleList(), []
        for (level, block), weight in zip(places, weights, strict=True):
            for axis, length in ((FRAMES, len(net.tree.parents)), (JOINTS, math.ceil(net.frames / 2**level))):
                self.heads.append(head(net.width * 2**level, axis, length))
                self.taps.append((block, settings.head_weight * weight))

    def losses(self, x: Features, batch: Group, smoothing: float) -> dict[str, Tensor]:
        features = list(accumulate(self.blocks, lambda x, block: block(x), initial=self.norm(x)))[1:]
        logits = self.classify(features[-1])
        named = logits.detach()[..., : len(batch.actions)]
        heads = zip(self.heads, self.taps, strict=True)
        contrasts = [weight * head(features[block], batch.labels, named) for head, (block, weight) in heads]
        return {"classification": classification_loss(logits, batch, smoothing), "heads": torch.stack(contrasts).sum()}


class FRHead(Recogniser):
    def __init__(self, settings: FRHeadSettings) -> None:
        super().__init__(settings, partial(HeadedNetwork, settings))
