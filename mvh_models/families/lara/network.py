"""From sources to surfels, all in the cube's frame."""

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import grid_sample

from mvh_models.families.lara.cells import Cells
from mvh_models.families.lara.decoder import Decoder
from mvh_models.families.lara.encoder import Encoder
from mvh_models.families.lara.samples import Sources
from mvh_models.families.lara.settings import MOST_VIEWS, NetSettings
from mvh_models.families.lara.volume import VolumeTransformer
from mvh_models.geometry.camera import Camera
from mvh_models.geometry.precision import full_precision
from mvh_models.geometry.surfels import Surfels
from mvh_models.render.surfels import render_surfels

FAINTEST = 0.005
HALF_DIAGONAL = 3**0.5 / 2


@full_precision
def sample_maps(maps: Float[Tensor, "views c h w"], camera: Camera, points: Tensor) -> Float[Tensor, "views n c"]:
    pixels, _ = camera.project(points)
    grid = 2 * pixels / pixels.new_tensor([camera.width, camera.height]) - 1
    return grid_sample(maps.float(), grid[:, None], align_corners=False)[:, :, 0].mT


class Network(nn.Module):
    def __init__(self, net: NetSettings) -> None:
        super().__init__()
        self.net = net
        self.encoder, self.volume, self.decoder = Encoder(net), VolumeTransformer(net), Decoder(net)

    def forward(self, sources: Sources, slack: float) -> tuple[Surfels, Surfels]:
        """One person's surfels that are not too faint to show, with their coarse and with their fine colours."""
        coarse, features = self.coarse(sources, slack)
        kept = _or_first(coarse.opacities > FAINTEST)
        coarse, features = coarse[kept], features.index_select(0, kept // self.net.surfels)
        return coarse, self.decoder.recoloured(coarse, features, self.evidence(coarse, sources))

    def coarse(self, sources: Sources, slack: float) -> tuple[Surfels, Float[Tensor, "cells width"]]:
        """Of the fine cells that come within `slack` metres of the masks. Of four masks, any one may be wrong."""
        net, margin = self.net, slack / sources.cube.side
        overruled = int(len(sources.pictures) == MOST_VIEWS)

        def near(cells: Cells, reach: float) -> Tensor:
            return _or_first(sources.gaps(cells.centres, overruled) <= reach / cells.side + margin)

        groups = Cells.all(net.groups, sources.pictures.device)
        groups = groups[near(groups, HALF_DIAGONAL)] if net.sparse else groups
        cells = groups.split(net.volume // net.groups)
        fine = cells.split(2)
        wanted = near(fine, 0.5)
        seen = sample_maps(self.encoder(sources.pictures, sources.camera), sources.camera, groups.centres)
        features = self.volume(seen, cells, wanted)
        return self.decoder.surfels(features, fine[wanted]), features

    @torch.no_grad()
    def evidence(self, surfels: Surfels, sources: Sources) -> Float[Tensor, "views n 8"]:
        """What each source shows at each surfel, beside what the coarse surfels show there."""
        drawn = render_surfels(surfels, sources.camera)
        alpha = drawn.alpha[:, None]
        maps = torch.cat([sources.pictures, (drawn.image + 1 - alpha).clamp(0, 1), alpha, drawn.depth[:, None]], 1)
        found = sample_maps(maps, sources.camera, surfels.means)
        found[..., -1] = (found[..., -1] - sources.camera.project(surfels.means)[1]).abs()
        return found


def _or_first(chosen: Tensor) -> Tensor:
    """The indices of the chosen; if there are none, the first, so that every parameter still gets a gradient."""
    found = chosen.nonzero()[:, 0]
    return found if len(found) else found.new_zeros(1)
