"""GP-NeRF (Chen et al., 2022): features gathered on a fitted body tell each sample where the surface is."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import normalize

from mvh_models.data.bodies import FittedBodies, fitted_bodies
from mvh_models.data.capture import Capture
from mvh_models.data.memo import Memo
from mvh_models.data.requests import requested_capture
from mvh_models.data.splits import with_frames
from mvh_models.errors import UserError
from mvh_models.families.gpnerf.anchors import anchors_on
from mvh_models.families.gpnerf.body_volume import BodyVolume, Volume, level_channels
from mvh_models.families.gpnerf.heads import Colour, Density
from mvh_models.families.gpnerf.settings import GPNeRFRequest, GPNeRFSettings
from mvh_models.geometry.precision import lowered
from mvh_models.nerf.dataset import Bodies
from mvh_models.nerf.family import Nerf
from mvh_models.nerf.layers import moments
from mvh_models.nerf.rays import Spans, even_shares
from mvh_models.nerf.scene import Anchors, Scene
from mvh_models.nerf.settings import NerfRequest
from mvh_models.nerf.sight import Sight, channels, read
from mvh_models.nerf.volume import Field, Traced, composite, endings

FAINTEST = 1e-4
"""At inference, a sample of less weight gets no colour."""
REMEMBERED_GB = 0.25


class GPNeRF(Nerf):
    settings: GPNeRFSettings
    request_type = GPNeRFRequest

    def __init__(self, settings: GPNeRFSettings) -> None:
        super().__init__(settings, 1, settings.net.samples)
        self.volume, self.density, self.colour = BodyVolume(settings.net), Density(settings.net), Colour(settings.net)

    def forward(self, scene: Scene) -> Field:
        if scene.body is None:
            raise UserError("gpnerf needs the fitted body. Give `reconstruct` the result of `body_of(capture, frame)`.")
        net = self.settings.net
        sight = Sight.of(scene, net.hints)
        features = self.encoder(sight.pictures).float()
        on_body = read(features, sight.place(scene.body.points.T)[0])
        volume = self.volume(scene.body, scene.sources.cube.side, on_body)
        each_view = 4 * channels(net) + 4 * net.width + 16
        numbers = (max(len(sight.maps), net.nearest) + 1) * each_view + 2 * net.levels * level_channels(net)
        return Field(scene, partial(self.trace, sight, features, volume), 4 * numbers * net.samples)

    def trace(
        self, sight: Sight, features: Tensor, volume: Volume, spans: Spans, jitter: Tensor | None
    ) -> list[Traced]:
        net, rays = self.settings.net, spans.rays
        depths = spans.depths(even_shares(spans, net.samples, jitter))
        points = rays.at(depths)
        seen = sight(features, rays, points)
        values = lowered(seen.values)
        pooled = moments(values, 1 / len(values))
        directions = normalize(rays.directions, dim=1).T.repeat_interleave(net.samples, 1)
        densities = self.density(volume(points.flatten(1), directions), pooled) * seen.valid.amax(0)[0]
        weights = endings(densities.view_as(depths))

        # One order for a whole ray; with too few sources, they are repeated.
        ranked = seen.turn[:, 3].unflatten(1, depths.shape).mean(2).argsort(dim=0, descending=True, stable=True)
        order = ranked[torch.arange(net.nearest, device=ranked.device) % len(ranked)]
        order, inputs = order.repeat_interleave(net.samples, 1)[:, None], (values, seen.turn, pooled)
        if jitter is not None:
            return [composite(weights, depths, self.colour(*inputs, order))]
        shown = (weights.flatten() > FAINTEST).nonzero()[:, 0]
        found = self.colour(*(x.gather(2, shown.expand(*x.shape[:2], -1)) for x in (*inputs, order)))
        return [composite(weights, depths, weights.new_zeros(3, weights.numel()).index_copy(1, shown, found))]

    def bodies(self, captures: Sequence[Capture]) -> Bodies:
        fits = fitted_bodies(captures, self.body)
        return Bodies(partial(_remembered, Memo(REMEMBERED_GB), fits, self.settings.net.vertices), fits.notes)

    def body_of(self, capture: Capture, frame: str) -> Anchors | None:
        """The frame's fit, as `reconstruct` takes it."""
        if capture.body(frame) is None:
            raise UserError(
                f"gpnerf needs a body fit, and frame {frame} of {capture.folder} has none. "
                "Add an SMPL or SMPL-X fit, make a capture with `mvh annotate`, or use model=ibrnet, which needs none."
            )
        bodies = self.bodies([with_frames(capture, [frame])])
        for note in bodies.notes:
            print(note)
        return bodies.of(capture, frame)

    def requested_body(self, request: NerfRequest, frame: str) -> Anchors | None:
        return self.body_of(requested_capture(request), frame)


def _remembered(memo: Memo, fits: FittedBodies, count: int, capture: Capture, frame: str) -> Anchors:
    return memo.get((capture.folder, frame), lambda: anchors_on(fits.body, fits.params(capture, frame), count))
