"""Principal components of the training poses' position maps, which keep a new pose among those that were learnt.

A position map is linear in the joints' motions, so its components are found and applied on those: 660 numbers a pose.
"""

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import pad

from mvh_models.families.animatable_gaussians.skeleton import JOINTS, Motions
from mvh_models.geometry.precision import full_precision

LEAST_VARIANCE = 1e-10
"""Square metres a point; below it a component is rounding."""


class PoseSpace(nn.Module):
    mean: Float[Tensor, "55 3 4"]
    analysis: Float[Tensor, "components 55 3 4"]
    """Gives each component of a pose, in standard deviations."""
    synthesis: Float[Tensor, "components 55 3 4"]

    def __init__(self, components: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.eye(3, 4).repeat(JOINTS, 1, 1))
        for name in ("analysis", "synthesis"):
            self.register_buffer(name, torch.zeros(components, JOINTS, 3, 4))

    def fit(self, motions: Motions, points: Float[Tensor, "3 n"], weights: Float[Tensor, "55 n"]) -> None:
        """To the maps that hold these points of the template."""
        rows = (weights[:, None] * pad(points, (0, 0, 0, 1), value=1)).flatten(0, 1).double()
        overlap = (rows @ rows.T / rows.shape[1]).view(JOINTS, 4, JOINTS, 4)
        centred = motions.double() - motions.double().mean(0)
        weighed = torch.einsum("pjca,jakb->pkcb", centred, overlap)
        freedom = max(len(motions) - 1, 1)
        variances, mixtures = torch.linalg.eigh(weighed.flatten(1) @ centred.flatten(1).T / freedom)
        count = min(int((variances > LEAST_VARIANCE).sum()), len(self.analysis))
        variances, mixtures = variances.flip(0)[:count], mixtures.flip(1)[:, :count].T / freedom**0.5
        self.mean.copy_(motions.mean(0))
        self.synthesis.zero_()[:count] = torch.tensordot(mixtures, centred, 1)
        self.analysis.zero_()[:count] = torch.tensordot(mixtures / variances[:, None], weighed, 1)

    @full_precision
    def forward(self, motions: Motions, deviations: float) -> Motions:
        components = torch.einsum("...jca,kjca->...k", motions - self.mean, self.analysis)
        return self.mean + torch.tensordot(components.clamp(-deviations, deviations), self.synthesis, 1)
