"""A fixed number of surfels: where they start, and how they are densified."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from mvh_models.families.surfels.dataset import Subject
from mvh_models.geometry.batch import stack
from mvh_models.geometry.camera import values_at
from mvh_models.geometry.mesh import Mesh
from mvh_models.geometry.surfels import Surfels

RATES = {"means": 1.2e-3, "rotations": 1e-2, "sizes": 1.5e-2, "logits": 5e-2, "colours": 1.5e-2}
"""Adam's. Means are in metres."""
FADED, MOST_SPLIT, LARGEST = 0.1, 0.1, 0.04


class Cloud(nn.Module):
    pull: Tensor

    def __init__(self, count: int) -> None:
        super().__init__()
        self.means = nn.Parameter(0.4 * torch.randn(count, 3))
        self.rotations = nn.Parameter(torch.randn(count, 4))
        self.sizes = nn.Parameter(torch.full((count, 2), -3.5))
        self.logits, self.colours = nn.Parameter(torch.zeros(count)), nn.Parameter(torch.full((count, 3), 0.5))
        self.register_buffer("pull", torch.zeros(count))

    def forward(self) -> Surfels:
        scales, still = self.sizes.exp().clamp_max(LARGEST), self.means.new_zeros(len(self.means), 3, 3)
        return Surfels(self.means, self.rotations, scales, self.logits.sigmoid(), self.colours, still)

    @torch.no_grad()
    def cover(self, mesh: Mesh, subject: Subject) -> None:
        """Spread evenly over a surface, each with the colour that the camera it faces most sees there."""
        count, rng = len(self.means), np.random.default_rng(0)
        corners = mesh.vertices[mesh.faces]
        areas = (
            torch.linalg.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]).norm(dim=1).cumsum(0) / 2
        )
        chosen = mesh.faces[torch.searchsorted(areas, (torch.arange(count) + 0.5) / count * areas[-1])]
        shares = torch.from_numpy(rng.dirichlet([1, 1, 1], count)).float()[..., None]
        means, normals = ((values[chosen] * shares).sum(1) for values in (mesh.vertices, mesh.vertex_normals()))
        normals, views = normalize(normals, dim=1), stack(subject.targets)
        seen = torch.stack(
            [values_at(*pair).T for pair in zip(views.image, views.camera.project(means)[0], strict=True)]
        )
        self.colours.copy_(seen[(normals @ views.camera.forward.T).argmin(1), range(count)])
        x, y, z = normals.T
        self.rotations.copy_(normalize(torch.stack([1.0001 + z, -y, x + 1e-2 * (z < -0.9999), 0 * z], 1), dim=1))
        self.means.copy_(means)
        self.sizes.fill_(float((0.65 * (areas[-1] / count).sqrt()).log()))
        self.logits.fill_(1)

    @torch.no_grad()
    def densify(self) -> None:
        """Each of the surfels that were pulled hardest becomes two, side by side along its longer axis."""
        faded = self.logits.sigmoid() < FADED
        count = min(int(faded.sum()), int(MOST_SPLIT * len(faded)), int((~faded).sum()))
        free = self.logits.argsort(stable=True)[:count]
        split = self.pull.masked_fill(faded, -1).argsort(descending=True, stable=True)[:count]
        surfels = self()[split]
        reach, longer = surfels.scales.max(1)
        step = 0.5 * reach[:, None] * surfels.axes()[range(count), :, longer]
        self.sizes[split, longer] = (reach / 1.4).log()
        for parameter in self.parameters():
            parameter[free] = parameter[split]
        self.means[free] += step
        self.means[split] -= step
        self.pull.zero_()
