"""Surfels from the fine cells' features, and a correction of their colours from the source pictures."""

import math
from dataclasses import replace

import torch
from jaxtyping import Float
from torch import Tensor, nn

from mvh_models.data.cube import Sources
from mvh_models.families.lara.pixels import sample_maps
from mvh_models.families.lara.settings import NetSettings
from mvh_models.families.lara.volume import ViewAttention
from mvh_models.geometry.surfels import Surfels, from_harmonics
from mvh_models.nn.cells import Cells
from mvh_models.nn.transformer import mlp
from mvh_models.render.surfels import SurfelRendering

PARTS = (3, 12, 1, 2, 4)
"""Offset, harmonics, opacity, scales and rotation."""
OPACITY_SHIFT = -2.1792
EVIDENCE = 8
"""Per view: the picture's colour, the rendered colour and alpha, and the distance from the rendered surface."""


def _harmonics(raw: Float[Tensor, "n 12"]) -> Float[Tensor, "n 3 4"]:
    """The published renderer looks from the camera's mirror image in the origin, so degree 1 changes sign."""
    return raw.unflatten(1, (4, 3)).mT * raw.new_tensor([1, -1, -1, -1])


class Decoder(nn.Module):
    def __init__(self, net: NetSettings) -> None:
        super().__init__()
        self.count, self.smallest, self.largest, width = net.surfels, net.smallest, net.largest, net.decoder_width
        self.coarse = nn.Sequential(
            nn.Linear(width, width),
            nn.ReLU(),
            nn.Linear(width, width),
            nn.ReLU(),
            nn.Linear(width, net.surfels * sum(PARTS)),
        )
        for layer in self.coarse:
            if isinstance(layer, nn.Linear):
                nn.init.xavier_uniform_(layer.weight)
                nn.init.zeros_(layer.bias)

    def surfels(self, features: Float[Tensor, "n width"], cells: Cells) -> Surfels:
        """Each cell's follow each other."""
        offsets, colours, opacities, scales, rotations = (
            self.coarse(features).float().view(-1, sum(PARTS)).split(PARTS, 1)
        )
        return Surfels(
            cells.centres.repeat_interleave(self.count, 0) + (offsets.sigmoid() - 0.5) / cells.side,
            rotations,
            (scales - math.log(3 * cells.side)).clamp_max(math.log(self.largest)).exp() + self.smallest,
            (opacities[:, 0] + OPACITY_SHIFT).sigmoid(),
            *from_harmonics(_harmonics(colours)),
        )


class Corrector(nn.Module):
    """The published fine decoder."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.attention = nn.LayerNorm(width), ViewAttention(width, EVIDENCE, heads=8)
        self.mlp = mlp(width, 64, PARTS[1], nn.ReLU)
        for parameter in self.mlp.get_submodule("fc2").parameters():  # Until it is trained, it changes nothing.
            nn.init.zeros_(parameter)

    def forward(self, surfels: Surfels, features: Tensor, sources: Sources, drawn: SurfelRendering) -> Surfels:
        """`drawn` is the coarse surfels, from the sources' cameras."""
        points, alpha = surfels.means.detach(), drawn.alpha[:, None]
        maps = torch.cat([sources.pictures, (drawn.image + 1 - alpha).clamp(0, 1), alpha, drawn.depth[:, None]], 1)
        evidence = sample_maps(maps, sources.camera, points).mT
        evidence[..., -1] = (evidence[..., -1] - sources.camera.project(points)[1]).abs()
        change = self.mlp(self.attention(self.norm(features)[:, None], evidence)[:, 0]).float()
        colours, sheen = from_harmonics(_harmonics(change))
        return replace(surfels, colours=surfels.colours + colours - 0.5, sheen=surfels.sheen + sheen)
