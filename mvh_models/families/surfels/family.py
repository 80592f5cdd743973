"""2D Gaussian Splatting (Huang et al., 2024) of one frame, with a mask loss and MVHumanNet++'s normal prior."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import pad

from mvh_models.body.model import find_body_file, load_body
from mvh_models.config import EvalSettings
from mvh_models.data.bodies import on_body
from mvh_models.data.capture import Capture
from mvh_models.data.view import View
from mvh_models.errors import DataError, UserError
from mvh_models.families.surfels.cloud import RATES, Cloud
from mvh_models.families.surfels.dataset import Shown, Subject
from mvh_models.families.surfels.settings import SurfelRequest, SurfelSettings
from mvh_models.family import Case, Evaluation, Family, Losses, Phase, Stage, TrainingSet
from mvh_models.geometry.batch import stack, to_device
from mvh_models.geometry.camera import Camera, intrinsics
from mvh_models.geometry.mesh import Mesh
from mvh_models.io.outputs import Outputs
from mvh_models.metrics.image import psnr, ssim
from mvh_models.metrics.scorer import ImageScorer, person_box
from mvh_models.render.gaussians import prepare_renderer
from mvh_models.render.sheet import depth_colours, side_by_side
from mvh_models.render.surfels import normals_of_depth, render_surfels
from mvh_models.render.turntable import BACKDROP, turntable, turntable_files

ENOUGH_FOR_A_HULL, SOLID = 6, 0.3
BAND = 2
"""Pixels outside a mask that are not judged."""
DENSIFY_UNTIL = 0.7
"""Share of the run."""


class SurfelFit(Family):
    settings: SurfelSettings
    clock: Tensor
    eyes: Tensor
    up: Tensor

    def __init__(self, settings: SurfelSettings) -> None:
        super().__init__(settings)
        self.cloud = Cloud(settings.net.count)
        self.register_buffer("clock", torch.zeros(()))
        self.register_buffer("eyes", torch.eye(4))  # One camera, from which the turntable starts.
        self.register_buffer("up", torch.zeros(3))

    def prepare(self) -> str:
        return f"Surfels are rendered with {prepare_renderer(self.device)}."

    # Training

    def _frame(self, capture: Capture) -> str:
        if (frame := self.settings.frame or next(iter(capture.frames), "")) not in capture.frames:
            raise UserError(f"{capture.folder} has no frame {frame!r}. Name one as it is on disk, with model.frame=.")
        return frame

    def _held_out(self, capture: Capture) -> Sequence[str]:
        every = self.settings.hold_out
        return capture.cameras[every - 1 :: every] if every > 1 else ()

    def training_set(self, captures: Sequence[Capture]) -> Subject:
        capture = captures[0]
        cameras = [name for name in capture.cameras if name not in self._held_out(capture)]
        return Subject(capture, self._frame(capture), cameras, self.settings)

    def _surface(self, subject: Subject) -> Mesh:
        start, fit = self.settings.start, subject.capture.body(subject.frame)
        if start == "hull" or (start == "auto" and (fit is None or len(subject) >= ENOUGH_FOR_A_HULL)):
            return subject.matches.surface
        if fit is None:
            raise DataError(f"Frame {subject.frame} of {subject.capture.folder} has no body fit. Use model.start=hull.")
        models = self.body.models
        name = fit.model if fit.model != "open" and models and find_body_file(fit.model, models) else "open"
        body = load_body(name, models)
        return Mesh(body(on_body(fit, name)).vertices[0], body.faces)

    def initialise(self, dataset: TrainingSet) -> None:
        """Surfels that come from `init=`, such as the previous frame's, stay where they are."""
        assert isinstance(dataset, Subject)
        if not self.up.any():
            self.cloud.cover(self._surface(dataset), dataset)
        self.clock.zero_()
        self.up.copy_(dataset.capture.up)
        self.eyes.copy_(dataset.targets[0].camera.world_to_camera)

    def stages(self, steps: int) -> list[Stage]:
        def optimizers() -> dict[str, torch.optim.Optimizer]:
            groups = [
                {"params": [p], "lr": RATES[name] * self.settings.pace} for name, p in self.cloud.named_parameters()
            ]
            return {"main": torch.optim.Adam(groups, betas=(0.9, 0.99), eps=self.settings.epsilon, fused=True)}

        def after(means: dict[str, Tensor], samples: int) -> None:
            assert self.cloud.means.grad is not None
            self.cloud.pull += self.cloud.means.grad.norm(dim=1)
            if self.clock.add_(1) % self.settings.densify_every == 0 and self.clock < DENSIFY_UNTIL * steps:
                self.cloud.densify()

        return [
            Stage("fit", steps, optimizers, (Phase("fit", self.loss, "main", after=after),), lambda done: 0.04**done)
        ]

    def loss(self, batch: Shown, step: int) -> Losses:
        settings, target, ground = self.settings, batch.target, batch.background[..., None, None]
        drawn = render_surfels(self.cloud(), target.camera)
        # Drawn surfels are about a pixel fatter than they are. Holding them to the outline would sink the surface.
        judged = target.within * (1 - torch.max_pool2d(target.mask, 2 * BAND + 1, 1, BAND) + target.mask)
        alpha = drawn.alpha * judged
        picture = drawn.image * judged[:, None] + ground * (1 - alpha[:, None])
        truth, weight = target.image + ground * (1 - target.mask[:, None]), alpha.detach() * target.mask
        of_depth = normals_of_depth(drawn.depth, target.camera)
        inner = -torch.max_pool2d(-weight, 3, 1, 1)  # At the outline, depth has no normal.
        apart = weight * (1 - (drawn.normals * target.normals).sum(1)) + inner * (
            1 - (of_depth * target.normals).sum(1)
        )
        terms = {
            "picture": 0.8 * (picture - truth).abs().mean() + 0.2 * (1 - ssim(picture, truth).mean()),
            "mask": settings.mask * (alpha - target.mask).square().mean(),
            "matched": settings.matched * (weight * (batch.matched > 0) * (drawn.depth - batch.matched).abs()).mean(),
            "prior": settings.normal_prior * (apart * target.normals.any(1)).mean(),
            "consistency": settings.consistency * (inner * (1 - (drawn.normals * of_depth).sum(1))).mean(),
            "distortion": settings.distortion * (drawn.distortion * target.mask).mean(),
        }
        return Losses(terms, {"psnr": psnr(picture.detach(), truth).mean()})

    def fit(self, subject: Subject, steps: int) -> None:
        """In this process alone, for labelling many frames."""
        self.initialise(subject)
        (stage,), rng = self.stages(steps), np.random.default_rng(0)
        (phase,), optimizer = stage.phases, stage.optimizers()["main"]
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: stage.rate(step / steps))
        order = np.concatenate([rng.permutation(len(subject)) for _ in range(0, steps, len(subject))])
        for step, index in enumerate(order[:steps].tolist()):
            optimizer.zero_grad()
            terms = phase.loss(to_device(stack([subject.draw(index, rng, stage.name)[1]]), self.device), step).terms
            torch.stack([*terms.values()]).sum().backward()
            optimizer.step()
            schedule.step()
            assert phase.after is not None
            phase.after({}, 1)

    # Evaluation

    @torch.no_grad()
    def draw(self, view: View) -> tuple[Float[Tensor, "3 h w"], Float[Tensor, "h w"]]:
        """The picture within the mask's box, and the depth within the mask; 0 where the surfels leave a gap."""
        assert view.mask is not None
        (rows, columns), camera = person_box(view.mask), view.camera
        right, bottom = min(columns.stop, camera.width), min(rows.stop, camera.height)
        drawn = render_surfels(
            self.cloud(), camera.window(columns.start, rows.start, right - columns.start, bottom - rows.start)
        )
        margins = columns.start, camera.width - right, rows.start, camera.height - bottom
        return pad(drawn.image, margins), pad(drawn.depth * (drawn.alpha > SOLID), margins) * view.mask.to(self.device)

    def protocol(self, scorer: ImageScorer, settings: EvalSettings) -> dict[str, Any]:
        return scorer.protocol | {
            "views": "the held-out cameras of the trained frame",
            "depth_mm": "where both have one",
        }

    def cases(self, captures: Sequence[Capture], protocol: EvalSettings, limit: int) -> list[Case]:
        capture, frame = captures[0], self._frame(captures[0])

        def load(name: str) -> View:
            (view := capture.view(frame, name)).person()
            return view

        names = (self._held_out(capture) or capture.cameras)[:limit]
        return [Case(f"{capture.name}/{frame}/{name}", {}, partial(load, name)) for name in names]

    def evaluate(self, sample: View, scorer: ImageScorer) -> Evaluation:
        assert sample.mask is not None
        (picture, depth), truth, box = self.draw(sample), sample.image.to(self.device), person_box(sample.mask)
        scores = scorer({"": picture}, truth, sample.mask)
        both = (depth > 0) & (False if sample.depth is None else sample.depth > 0)
        scores["depth_mm"] = (
            1000 * float((depth - sample.depth)[both].abs().mean()) if sample.depth is not None and both.any() else None
        )
        scores["depth_share"] = float((depth > 0).sum() / sample.mask.sum())
        tiles = picture, depth_colours(depth, float(depth.sum() / (depth > 0).sum().clamp_min(1))), truth * sample.mask
        return Evaluation(scores, picture, side_by_side([tile[..., *box] for tile in tiles], 256))

    # Inference

    @torch.no_grad()
    def predict(self, request: SurfelRequest) -> Outputs:
        surfels = self.cloud()
        surfels = surfels[surfels.opacities > 1 / 255]
        first = Camera(intrinsics(1, 0, 0).to(self.device)[None], self.eyes[None], 1, 1)
        path = turntable(surfels.means, first, self.up, request.video_frames, request.size, full_turn=True)
        drawn = (render_surfels(surfels, camera) for camera in path)
        return {"gaussians.ply": surfels, **turntable_files(one.image + BACKDROP * (1 - one.alpha) for one in drawn)}

    def example(self, capture: Capture) -> SurfelRequest:
        return SurfelRequest(size=min(self.settings.size // 2 * 4, 512))
