"""LaRa (Chen et al., 2024): picture features lifted into a volume, a transformer over it, and surfels."""

import sys
from collections.abc import Sequence
from functools import partial
from operator import itemgetter

import torch
from jaxtyping import Float
from torch import Tensor

from mvh_models.config import EvalSettings
from mvh_models.data.around import HeldOutSample, held_out
from mvh_models.data.capture import Capture, View
from mvh_models.data.crop import locate
from mvh_models.data.cube import Sources, crop_sources
from mvh_models.data.requests import check_source_angles, example_settings, requested_views
from mvh_models.data.views import held_out_views
from mvh_models.data.visual_hull import visual_hull
from mvh_models.errors import UserError
from mvh_models.families.lara.dataset import ViewsAround
from mvh_models.families.lara.losses import picture_terms, solid_term
from mvh_models.families.lara.meshing import fused_mesh
from mvh_models.families.lara.network import Network
from mvh_models.families.lara.published import load_published
from mvh_models.families.lara.samples import TrainingSample
from mvh_models.families.lara.settings import MOST_VIEWS, LaRaRequest, LaRaSettings
from mvh_models.family import Case, Evaluation, Family, Losses, Stage
from mvh_models.geometry.batch import map_tensors, stack, to_device
from mvh_models.geometry.camera import Camera
from mvh_models.geometry.surfels import Surfels
from mvh_models.io.outputs import Outputs
from mvh_models.io.pretrained import fetch_file
from mvh_models.metrics.scorer import ImageScorer, person_box
from mvh_models.nn.optimizers import transformer_optimizers
from mvh_models.render.gaussians import prepare_renderer
from mvh_models.render.sheet import side_by_side
from mvh_models.render.surfels import render_surfels
from mvh_models.render.turntable import BACKDROP, turntable, turntable_files


class LaRa(Family):
    settings: LaRaSettings

    def __init__(self, settings: LaRaSettings) -> None:
        super().__init__(settings)
        self.network = Network(settings.net)

    def load_published(self) -> bool:
        return self.settings.start is not None and load_published(self.network, fetch_file(self.settings.start))

    def prepare(self) -> str:
        return f"Surfels are rendered with {prepare_renderer(self.device)}."

    def forward(self, sources: Sources) -> Surfels:
        """In the capture's world."""
        cube = sources.cube
        return self.network(sources, self.settings.slack)[1].moved(cube.axes, cube.side, cube.centre)

    # Training

    def training_set(self, captures: Sequence[Capture]) -> ViewsAround:
        return ViewsAround(captures, self.settings)

    def stages(self, steps: int) -> list[Stage]:
        optimizers = partial(transformer_optimizers, self, self.settings)
        return [Stage.single("surfels", steps, optimizers, self.loss)]

    def loss(self, batch: TrainingSample, step: int) -> Losses:
        """One person at a time, as each has their own cells."""
        settings, rows = self.settings, []
        for index in range(len(batch.backgrounds)):
            sample = map_tensors(batch, itemgetter(index))
            coarse, fine = self.network(sample.sources, settings.slack)
            solid = settings.solid * solid_term(coarse, sample.sight, sample.sight_camera)
            rows.append(picture_terms(coarse, fine, sample.targets, sample.backgrounds) | {"solid": solid})
        means = {name: torch.stack([row[name] for row in rows]).mean() for name in rows[0]}
        starts = {"coarse": 0, "solid": 0, "fine": settings.fine_from} | dict.fromkeys(
            ("distortion", "normals"), settings.regularise_from
        )
        return Losses({name: means[name] * (step >= start) for name, start in starts.items()}, {"psnr": means["psnr"]})

    # Evaluation

    def cases(self, captures: Sequence[Capture], protocol: EvalSettings, limit: int) -> list[Case]:
        if protocol.views > MOST_VIEWS:
            raise UserError(f"lara takes two to four views, not eval.views={protocol.views}.")
        choices = held_out_views(captures, protocol, limit)
        return [
            Case(choice.name, choice.details(), partial(held_out, choice, self.settings.net.size)) for choice in choices
        ]

    def evaluate(self, sample: HeldOutSample, scorer: ImageScorer) -> Evaluation:
        picture = self.render(self(sample.sources), sample.camera)
        pictures = {"": picture, "visual_hull/": visual_hull(sample.detail, sample.camera)}
        views = [view[..., *person_box(sample.mask)] for view in (*pictures.values(), sample.image * sample.mask)]
        preview = side_by_side([*sample.sources.pictures, *views], 256)
        return Evaluation(scorer(pictures, sample.image, sample.mask), picture, preview)

    # Inference

    @torch.no_grad()
    def reconstruct(self, views: Sequence[View], up: Float[Tensor, "3"]) -> Surfels:
        """Surfels in the capture's world, in metres, from two to four views of one moment."""
        return self(self._sources(views, up))

    @torch.no_grad()
    def render(self, surfels: Surfels, camera: Camera, background: float = 0) -> Float[Tensor, "3 h w"]:
        """Over a grey level."""
        drawn = render_surfels(surfels, camera)
        return (drawn.image + background * (1 - drawn.alpha)).clamp(0, 1)

    @torch.no_grad()
    def predict(self, request: LaRaRequest) -> Outputs:
        views, up = requested_views(request)
        sources = self._sources(views, up)
        surfels = self(sources)
        cameras = stack([view.camera.resized(1, 1) for view in views])
        path = turntable(surfels.means.cpu(), cameras, up, request.video_frames, request.size, full_turn=True)
        frames = (self.render(surfels, camera, BACKDROP) for camera in path)
        outputs: Outputs = {"gaussians.ply": surfels, **turntable_files(frames, sources.pictures)}
        try:
            return outputs | {"mesh.ply": fused_mesh(surfels, request.mesh_cell)}
        except UserError as error:
            print(error, file=sys.stderr)
            return outputs

    def example(self, capture: Capture) -> LaRaRequest:
        choice = held_out_views([capture], EvalSettings(views=self.settings.views, angle=90), 1)[0]
        size = self.settings.net.size
        return LaRaRequest(**example_settings(choice), size=min(2 * size, 512), mesh_cell=min(max(2 / size, 0.01), 0.1))

    def _sources(self, views: Sequence[View], up: Tensor) -> Sources:
        if not 2 <= len(views) <= MOST_VIEWS:
            raise UserError(f"lara takes two to four views, not {len(views)}. Name them with views=A,B,C,D.")
        check_source_angles(views, self.settings.angles)
        return to_device(crop_sources(views, locate(views), up, self.settings.net.size), self.device)
