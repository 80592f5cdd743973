"""From sources to surfels, all in the cube's frame."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from mvh_models.data.cube import HALF_DIAGONAL, Sources, sample_maps
from mvh_models.families.lara.decoder import Corrector, Decoder
from mvh_models.families.lara.encoder import Encoder
from mvh_models.families.lara.pixels import HINTS, Blender, hints
from mvh_models.families.lara.settings import MOST_VIEWS, NetSettings
from mvh_models.families.lara.volume import VolumeTransformer
from mvh_models.geometry.surfels import Surfels
from mvh_models.nn.cells import Cells
from mvh_models.render.surfels import render_surfels

FAINTEST = 0.005


class Network(nn.Module):
    def __init__(self, net: NetSettings) -> None:
        super().__init__()
        self.net = net
        self.encoder, self.volume, self.decoder = Encoder(net), VolumeTransformer(net), Decoder(net)
        self.fine = (Blender if net.pixels else Corrector)(net.decoder_width)
        widths = (net.width, net.decoder_width) if net.pixels else ()
        self.hints = nn.ModuleList(nn.Linear(HINTS, width) for width in widths)

    def forward(self, sources: Sources, slack: float) -> tuple[Surfels, Surfels]:
        """One person's surfels that are not too faint to show, with their coarse and with their fine colours."""
        coarse, features = self.coarse(sources, slack)
        kept = _or_first(coarse.opacities > FAINTEST)
        coarse, features = coarse[kept], features.index_select(0, kept // self.net.surfels)
        with torch.no_grad():
            drawn = render_surfels(coarse, sources.camera)
        return coarse, self.fine(coarse, features, sources, drawn)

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
        seen = sample_maps(self.encoder(sources.pictures, sources.camera), sources.camera, groups.centres).mT
        places = cells.centres, fine[wanted].centres
        added = [layer(hints(sources, points)) for layer, points in zip(self.hints, places, strict=False)] or [0, 0]
        features = self.volume(seen, cells, wanted, added[0]) + added[1]
        return self.decoder.surfels(features, fine[wanted]), features


def _or_first(chosen: Tensor) -> Tensor:
    """The indices of the chosen; if there are none, the first, so that every parameter still gets a gradient."""
    found = chosen.nonzero()[:, 0]
    return found if len(found) else found.new_zeros(1)
