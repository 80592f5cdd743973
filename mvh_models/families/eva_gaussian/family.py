"""EVA-Gaussian (Hu et al., 2024): depth by cross-view attention, a Gaussian per pixel, and a refiner."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import pad

from mvh_models.config import EvalSettings
from mvh_models.data.capture import Capture, View
from mvh_models.data.requests import check_source_angles, example_settings, requested_views
from mvh_models.data.views import held_out_views
from mvh_models.errors import UserError
from mvh_models.families.eva_gaussian.attributes import AttributeNet
from mvh_models.families.eva_gaussian.baseline import card_depths, flat_card
from mvh_models.families.eva_gaussian.consistency import consistency_terms
from mvh_models.families.eva_gaussian.dataset import TrainingViews
from mvh_models.families.eva_gaussian.depth import DepthEstimate, DepthNet
from mvh_models.families.eva_gaussian.losses import depth_error, depth_terms, picture_loss, translucency
from mvh_models.families.eva_gaussian.refiner import Refiner
from mvh_models.families.eva_gaussian.samples import (
    HeldOutSample,
    Sources,
    TrainingSample,
    detailed_sources,
    flatten_views,
    held_out_sample,
)
from mvh_models.families.eva_gaussian.sequence import Sequencer
from mvh_models.families.eva_gaussian.settings import EvaRequest, EvaSettings
from mvh_models.family import Case, Evaluation, Family, Losses, Stage
from mvh_models.geometry.batch import to_device
from mvh_models.geometry.camera import Camera
from mvh_models.geometry.gaussians import Gaussians
from mvh_models.io.outputs import Outputs
from mvh_models.metrics.image import psnr
from mvh_models.metrics.scorer import ImageScorer, person_box
from mvh_models.nn.optimizers import main_optimizer
from mvh_models.render.gaussians import prepare_renderer, render_gaussians
from mvh_models.render.sheet import depth_colours, side_by_side
from mvh_models.render.turntable import BACKDROP, turntable, turntable_files

PICTURE_WEIGHT = 5.0


class EvaGaussian(Family):
    settings: EvaSettings
    paper_needs = ("depth",)

    def __init__(self, settings: EvaSettings) -> None:
        super().__init__(settings)
        self.depth = DepthNet(settings.net)
        self.attributes = AttributeNet(settings.net)
        self.refiner = Refiner(settings.net)

    def forward(self, sources: Sources) -> tuple[Gaussians, DepthEstimate]:
        estimate = self.depth(sources)
        return self.attributes(sources, estimate), estimate

    def prepare(self) -> str:
        return f"Gaussians are rendered with {prepare_renderer(self.device)}."

    # Training

    def training_set(self, captures: Sequence[Capture]) -> TrainingViews:
        return TrainingViews(captures, self.settings)

    def stages(self, steps: int) -> list[Stage]:
        settings, depth_steps = self.settings, round(steps * self.settings.depth_share)

        def optimizers(module: nn.Module, rate: float) -> dict[str, torch.optim.Optimizer]:
            return main_optimizer(
                settings.optimizer, module.parameters(), rate, settings.weight_decay, settings.epsilon
            )

        plans = [
            ("depth", depth_steps, self.depth, settings.depth_rate, self.depth_loss),
            ("joint", steps - depth_steps, self, settings.joint_rate, self.joint_loss),
        ]
        return [
            Stage.single(name, length, partial(optimizers, module, rate), loss)
            for name, length, module, rate, loss in plans
        ]

    def depth_loss(self, batch: TrainingSample, step: int) -> Losses:
        return Losses(self._geometry_terms(self.depth(batch.sources), batch))

    def joint_loss(self, batch: TrainingSample, step: int) -> Losses:
        assert batch.others is not None
        target = batch.others[:, 0]
        gaussians, estimate = self(batch.sources)
        rendering = render_gaussians(gaussians, target.camera)
        splatted, refined = self.refiner(rendering)
        terms = self._geometry_terms(estimate, batch) | {
            "splatted": PICTURE_WEIGHT * picture_loss(splatted, target.image),
            "refined": PICTURE_WEIGHT * picture_loss(refined, target.image),
            "alpha": (rendering.alpha - target.mask).square().mean(),  # Black cloth is not told from nothing otherwise.
            "translucency": 0.3 * translucency(gaussians),
        }
        return Losses(terms, {"psnr": psnr(refined.detach(), target.image).mean()})

    def _geometry_terms(self, estimate: DepthEstimate, batch: TrainingSample) -> dict[str, Tensor]:
        crops = flatten_views(batch.sources.crops)
        without_depth = crops.depth.flatten(1).amax(1) <= 0
        missing = int(without_depth.sum())
        terms = depth_terms(estimate, crops) if missing < len(without_depth) else {}
        return terms | (consistency_terms(estimate, batch, without_depth) if missing else {})

    # Evaluation

    def cases(self, captures: Sequence[Capture], protocol: EvalSettings, limit: int) -> list[Case]:
        if protocol.views > 4:
            raise UserError(f"eva_gaussian takes two to four views, not eval.views={protocol.views}.")
        choices = held_out_views(captures, protocol, limit)
        return [Case(c.name, c.details(), partial(held_out_sample, c, self.settings.net)) for c in choices]

    def evaluate(self, sample: HeldOutSample, scorer: ImageScorer) -> Evaluation:
        crops = sample.sources.crops
        gaussians, estimate = self(sample.sources.batched())
        picture = self.render(gaussians[0], sample.camera)
        card = render_gaussians(flat_card(sample.sources, sample.camera), sample.camera).image
        scores = scorer({"": picture, "flat_card/": card}, sample.image, sample.mask)
        known = crops.depth.flatten(1).amax(1) > 0
        for key, depth in (("", estimate.depth), ("flat_card/", card_depths(sample.sources)[:, None, None])):
            scores[f"{key}depth_mm"] = 1000 * float(depth_error(depth, crops)[known].mean()) if known.any() else None
        box = person_box(sample.mask)
        views = [view[..., *box] for view in (picture, sample.image * sample.mask)]
        return Evaluation(scores, picture, side_by_side([*self._inputs(sample.sources, estimate), *views], 256))

    # Inference

    @torch.no_grad()
    def reconstruct(self, views: Sequence[View], up: Float[Tensor, "3"]) -> Gaussians:
        """Gaussians in the capture's world, in metres, from two to four views of one moment."""
        return self._reconstruct(views, up)[0]

    @torch.no_grad()
    def render(self, gaussians: Gaussians, camera: Camera, background: float = 0) -> Float[Tensor, "3 h w"]:
        """The refined picture of Gaussians from `reconstruct`, over a grey level."""
        camera = to_device(camera, self.device)
        pixels, _ = camera.project(gaussians.means)
        limit = pixels.new_tensor([camera.width, camera.height])
        left, top = (pixels.amin(0) - 16).minimum(limit - 1).clamp_min(0).long().tolist()
        right, bottom = (pixels.amax(0) + 16).minimum(limit).clamp_min(1).long().tolist()
        rendering = render_gaussians(gaussians[None], camera.window(left, top, right - left, bottom - top)[None])
        _, refined = self.refiner(rendering)
        picture = (refined[0] + background * (1 - rendering.alpha)).clamp(0, 1)
        return pad(picture, (left, camera.width - right, top, camera.height - bottom), value=background)

    @torch.no_grad()
    def predict(self, request: EvaRequest) -> Outputs:
        if request.frames:
            sequencer = Sequencer(self._for_a_video, partial(self.render, background=BACKDROP), request)
            return sequencer.run(self.out, list(self.parameters()))
        gaussians, sources, estimate = self._reconstruct(*requested_views(request))
        path = turntable(
            gaussians.means, sources.crops.camera, sources.up, request.video_frames, request.size, request.full_turn
        )
        frames = (self.render(gaussians, camera, BACKDROP) for camera in path)
        files = turntable_files(frames, self._inputs(sources, estimate), eighths=(6, 0, 2))
        return {"gaussians.ply": replace(gaussians, colours=gaussians.colours[:, :3]), **files}

    def example(self, capture: Capture) -> EvaRequest:
        choice = held_out_views([capture], EvalSettings(), 1)[0]
        return EvaRequest(**example_settings(choice), size=min(2 * self.settings.net.height, 512))

    def _for_a_video(self, views: Sequence[View], up: Tensor) -> Gaussians:
        return self._estimated(views, up)[0]

    def _reconstruct(self, views: Sequence[View], up: Tensor) -> tuple[Gaussians, Sources, DepthEstimate]:
        if not 2 <= len(views) <= 4:
            raise UserError(f"eva_gaussian takes two to four views, not {len(views)}. For example: views=cam01,cam02")
        check_source_angles(views, self.settings.angles)
        return self._estimated(views, up)

    def _estimated(self, views: Sequence[View], up: Tensor) -> tuple[Gaussians, Sources, DepthEstimate]:
        views = [replace(view, depth=None) for view in views]
        sources = to_device(detailed_sources(views, up, self.settings.net), self.device)
        gaussians, estimate = self(sources.batched())
        return gaussians[0][gaussians.opacities[0] >= 1 / 255], sources, estimate

    @staticmethod
    def _inputs(sources: Sources, estimate: DepthEstimate) -> list[Tensor]:
        """The source crops, then their estimated depths."""
        middles = sources.crops.camera.depth_of(sources.centre).tolist()
        depths = map(depth_colours, estimate.depth * (sources.crops.mask >= 0.5), middles)
        return [*(sources.detail or sources.crops).image, *depths]
