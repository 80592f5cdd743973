"""CTR-GCN's network (Chen et al., 2021), whose graph is refined for each clip and channel."""

from collections.abc import Sequence
from functools import partial

import torch
from jaxtyping import Float
from torch import Tensor, nn

from mvh_models.action.layers import Features, JointNorm, kaiming, levels, mix
from mvh_models.action.network import Logits, Network
from mvh_models.action.settings import GraphNet

SUBSETS = 3


def adjacency(parents: Sequence[int]) -> Float[Tensor, "3 joints joints"]:
    """Each joint to itself, to its parent and to its children. A column is a sender, and sums to one."""
    itself = torch.eye(len(parents))
    inward = itself[list(parents)].T * (1 - itself)
    return torch.stack([itself, inward, inward.T / inward.sum(1).clamp_min(1)])


class RefinedGraph(nn.Module):
    def __init__(self, parents: Sequence[int], channels: int, outputs: int) -> None:
        super().__init__()
        relations = 8 if channels <= 3 else channels // 8
        self.topology, self.alpha = nn.Parameter(adjacency(parents)), nn.Parameter(torch.zeros(1))
        self.relate = kaiming(2 * SUBSETS * relations, channels, fan_out=relations)
        self.relate_bias = nn.Parameter(torch.zeros(2 * SUBSETS * relations))
        self.refine = kaiming(SUBSETS, outputs, relations, fan_out=outputs)
        self.refine_bias = nn.Parameter(torch.zeros(SUBSETS, outputs, 1))
        self.values = kaiming(SUBSETS * outputs, channels, fan_out=outputs)
        self.values_bias = nn.Parameter(torch.zeros(SUBSETS * outputs))

    def forward(self, x: Features) -> Features:
        _, groups, clips, frames, joints = x.shape
        # The published code projects every frame and then averages, which is the same at many times the cost.
        related = mix(self.relate, x.sum(3) / frames, self.relate_bias)
        queries, keys = related.view(2, SUBSETS, -1, groups * clips, joints)
        relations = torch.tanh(queries[..., None, :] - keys[..., None])
        # As two more relations, the shared graph and the bias need no passes of their own over every channel's graph.
        shared = self.topology.mT.to(relations.dtype)[:, None, None].expand(-1, 1, groups * clips, -1, -1)
        relations = torch.cat([relations, torch.ones_like(shared), shared], 1).flatten(2)
        refine = self.alpha * torch.cat([self.refine, self.refine_bias], 2)
        refine = torch.cat([refine, torch.ones_like(self.refine_bias)], 2)

        total = None
        subsets = zip(refine, relations, self.values.chunk(SUBSETS), self.values_bias.chunk(SUBSETS), strict=True)
        for weights, related, value_weights, bias in subsets:
            graphs = (weights @ related).view(-1, joints, joints)
            values = mix(value_weights, x, bias).view(-1, frames, joints)
            total = torch.bmm(values, graphs) if total is None else total.baddbmm_(values, graphs)
        assert total is not None
        return total.view(-1, *x.shape[1:])


class RefiningNetwork(Network):
    def __init__(self, net: GraphNet) -> None:
        super().__init__()
        parents = net.tree.parents
        self.norm = JointNorm(net.dimensions, len(parents))
        self.blocks = levels(partial(RefinedGraph, parents), net.dimensions, net.width, net.blocks)
        self.classifier = nn.Linear(net.width * 2 ** (len(net.blocks) - 1), net.classes)
        nn.init.normal_(self.classifier.weight, std=(2 / net.classes) ** 0.5)

    def classify(self, features: Features) -> Logits:
        return self.classifier(features.mean((3, 4)).movedim(0, -1))

    def forward(self, x: Features) -> Logits:
        return self.classify(self.blocks(self.norm(x)))
