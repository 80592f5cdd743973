"""IBRNet (Wang et al., 2021): each sample compares the sources, and attention along the ray finds the surface."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn

from mvh_models.families.ibrnet.head import Head
from mvh_models.families.ibrnet.settings import IBRNetRequest, IBRNetSettings
from mvh_models.nerf.family import Nerf
from mvh_models.nerf.rays import Spans, even_shares, likely_shares
from mvh_models.nerf.scene import Scene
from mvh_models.nerf.sight import Sight, channels
from mvh_models.nerf.volume import Field, Traced, composite, endings


class IBRNet(Nerf):
    settings: IBRNetSettings
    request_type = IBRNetRequest

    def __init__(self, settings: IBRNetSettings) -> None:
        net, passes = settings.net, 1 + bool(settings.net.fine)
        super().__init__(settings, passes, net.samples + net.fine)
        self.heads = nn.ModuleList(Head(net) for _ in range(passes))

    def forward(self, scene: Scene) -> Field:
        net = self.settings.net
        sight = Sight.of(scene, net.hints)
        features = [part.float().contiguous() for part in self.encoder(sight.pictures).split(net.features, 1)]
        numbers = (len(sight.maps) + 1) * (4 * channels(net) + 4 * net.width + 16) + 2 * net.heads * self.samples
        return Field(scene, partial(self.trace, sight, features), 4 * numbers * self.samples)

    def trace(self, sight: Sight, features: Sequence[Tensor], spans: Spans, jitter: Tensor | None) -> list[Traced]:
        net = self.settings.net

        def run(index: int, shares: Tensor) -> Traced:
            depths = spans.depths(shares)
            densities, colours = self.heads[index](
                sight(features[index], spans.rays, spans.rays.at(depths)), len(depths)
            )
            return composite(endings(densities), depths, colours)

        shares = even_shares(spans, net.samples, None if jitter is None else jitter[:, : net.samples])
        coarse = run(0, shares)
        if not net.fine:
            return [coarse]
        quantiles = even_shares(spans, net.fine, None) if jitter is None else jitter[:, net.samples :]
        added = likely_shares(shares, coarse.weights.detach(), quantiles)
        return [coarse, run(1, torch.cat([shares, added], 1).sort(1).values)]
