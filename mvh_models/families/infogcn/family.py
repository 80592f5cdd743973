"""InfoGCN (Chi et al., 2022): attention between joints in each frame, and a latent held near a prior per action."""

import math
from functools import partial

import torch
from einops import rearrange
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import one_hot, relu

from mvh_models.action.dataset import Group
from mvh_models.action.family import Recogniser
from mvh_models.action.layers import Features, JointNorm, levels, mix
from mvh_models.action.network import Logits, Network, classification_loss
from mvh_models.families.infogcn.settings import InfoGCNSettings

HEADS, PRIOR_GAIN, WIDEST = 3, 3, 100


class AttendingGraph(nn.Module):
    def __init__(self, joints: int, start: float, channels: int, outputs: int) -> None:
        super().__init__()
        self.topology = nn.Parameter(torch.eye(joints).repeat(HEADS, 1, 1))
        self.norm, self.relate = nn.LayerNorm(channels), nn.Linear(channels, 2 * HEADS * (channels // 8))
        nn.init.normal_(self.relate.weight, std=start)
        self.values = nn.Parameter(torch.randn(outputs, HEADS * channels) * (2 / (outputs * channels * HEADS)) ** 0.5)
        self.values_bias = nn.Parameter(torch.zeros(HEADS, outputs))

    def forward(self, x: Features) -> Features:
        poses = rearrange(x, "c g n t v -> (g n t) v c").contiguous()
        queries, keys = rearrange(self.relate(self.norm(poses)), "f v (two h d) -> two f h v d", two=2, h=HEADS)
        # With the senders on an outer axis the softmax is vectorised over the receivers and heads.
        affinity = rearrange(queries * keys.shape[-1] ** -0.5 @ keys.mT, "f h u v -> f v (u h)")
        graphs = affinity.softmax(1) * rearrange(self.topology, "h u v -> v (u h)").to(affinity.dtype)
        gathered = (graphs.mT @ poses).view(-1, self.values.shape[1])
        return torch.addmm(self.values_bias.sum(0)[:, None], self.values, gathered.T).view(-1, *x.shape[1:])


class BottleneckNetwork(Network):
    prior: Tensor

    def __init__(self, settings: InfoGCNSettings) -> None:
        super().__init__()
        net, joints = settings.net, len(settings.net.tree.parents)
        self.weights = settings.prior_weight, settings.centre_weight
        self.embedding, self.places = nn.Linear(net.dimensions, net.width), nn.Parameter(torch.randn(net.width, joints))
        self.norm = JointNorm(net.width, joints)
        graph = partial(AttendingGraph, joints, settings.attention_start)
        self.blocks = levels(graph, net.width, net.width, net.blocks, rectified=True)
        self.noise = width = net.width * 2 ** (len(net.blocks) - 1)
        self.hidden, self.mean, self.log_variance = (nn.Linear(width, width) for _ in range(3))
        for layer in (self.hidden, self.mean, self.log_variance):
            nn.init.xavier_uniform_(layer.weight, gain=2**0.5)
        self.classifier = nn.Linear(width, net.classes)
        nn.init.normal_(self.classifier.weight, std=(2 / net.classes) ** 0.5)
        self.register_buffer("prior", nn.init.orthogonal_(torch.empty(net.classes, width), PRIOR_GAIN))

    def _encoded(self, x: Features) -> Float[Tensor, "groups clips width"]:
        embedded = mix(self.embedding.weight, x, self.embedding.bias)
        embedded = embedded + self.places[:, None, None, None].to(embedded.dtype)
        return relu(self.hidden(self.blocks(self.norm(embedded)).mean((3, 4)).movedim(0, -1)))

    def forward(self, x: Features) -> Logits:
        return self.classifier(self.mean(self._encoded(x)))

    def losses(self, x: Features, batch: Group, smoothing: float) -> dict[str, Tensor]:
        encoded = self._encoded(x)
        deviation = (self.log_variance(encoded).float() / 2).clamp_max(math.log(WIDEST)).exp()
        latents = self.mean(encoded) + deviation * batch.noise
        members = one_hot(batch.labels, len(self.prior)).mT.float()
        counts = members.sum(2)
        errors = (members @ latents / counts.clamp_min(1)[..., None] - self.prior).square().mean(2)
        prior_weight, centre_weight = self.weights
        return {
            "classification": classification_loss(self.classifier(latents), batch, smoothing),
            "prior": prior_weight * ((errors * (counts > 0)).sum(1) / (counts > 0).sum(1)).mean(),
            "centre": centre_weight * latents.mean(1).norm(dim=1).mean(),
        }


class InfoGCN(Recogniser):
    def __init__(self, settings: InfoGCNSettings) -> None:
        super().__init__(settings, partial(BottleneckNetwork, settings))
