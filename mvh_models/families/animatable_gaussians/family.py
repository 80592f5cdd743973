"""Animatable Gaussians (Li et al., 2024): StyleUNets predict a template's Gaussians from its pose."""

import math
from collections.abc import Sequence
from functools import cache, partial
from operator import itemgetter
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import interpolate, pad

from mvh_models.body.skeleton import BODY_JOINTS
from mvh_models.config import EvalSettings
from mvh_models.data.capture import Capture
from mvh_models.data.views import spread
from mvh_models.errors import UserError
from mvh_models.families.animatable_gaussians.avatar import RATES, Avatar, Posed
from mvh_models.families.animatable_gaussians.clothes import carve_clothes, require_fits_in_masks
from mvh_models.families.animatable_gaussians.dataset import HeldOut, Outfit, Shot, Shots
from mvh_models.families.animatable_gaussians.driving import following_cameras, requested_clip, staged, upright_axes
from mvh_models.families.animatable_gaussians.settings import AvatarRequest, AvatarSettings
from mvh_models.families.animatable_gaussians.skeleton import JOINTS, Pose, joint_motions, posed_joints
from mvh_models.family import Case, Evaluation, Family, Losses, Stage, TrainingSet
from mvh_models.geometry.batch import map_tensors, stack, to_device
from mvh_models.geometry.camera import Camera
from mvh_models.geometry.gaussians import Gaussians
from mvh_models.geometry.mesh import Mesh
from mvh_models.io.images import to_pixels
from mvh_models.io.outputs import Outputs
from mvh_models.io.video import Video
from mvh_models.metrics.image import psnr
from mvh_models.metrics.lpips import LPIPS, load_lpips
from mvh_models.metrics.scorer import ImageScorer, person_box
from mvh_models.render.gaussians import prepare_renderer, render_gaussians
from mvh_models.render.sheet import in_rows, side_by_side
from mvh_models.render.turntable import BACKDROP

CARVED_FRAMES = 12
"""Most poses from which the clothes are carved."""
PATCH = 512
"""Most pixels along a side of what LPIPS compares."""
DEVIATIONS = AvatarRequest().deviations
LAST_RATE = 0.05
SAME_PERSON = 0.02
"""Metres by which two fits of one person may disagree about a joint at rest."""


@cache
def _lpips(device: torch.device) -> LPIPS:
    try:
        return load_lpips().to(device)
    except OSError as error:
        raise UserError(f"model.perceptual needs LPIPS, but {error}, or set model.perceptual=0.") from error


def _cosine(done: float) -> float:
    return LAST_RATE + (1 - LAST_RATE) * (1 + math.cos(math.pi * done)) / 2


class AnimatableGaussians(Family):
    settings: AvatarSettings
    stage: Float[Tensor, "3 3"]
    """The left, up and front of the person in the capture's first frame; zero before training."""
    extremities: Float[Tensor, "33 3"]
    """The mean angles of the jaw, eyes and fingers, which motions leave as they are."""

    def __init__(self, settings: AvatarSettings) -> None:
        super().__init__(settings)
        self.avatar = Avatar(settings.net)
        self.register_buffer("stage", torch.zeros(3, 3))
        self.register_buffer("extremities", torch.zeros(JOINTS - BODY_JOINTS, 3))

    def prepare(self) -> str:
        return f"Gaussians are rendered with {prepare_renderer(self.device)}."

    # Training

    def training_set(self, captures: Sequence[Capture]) -> Shots:
        if self.settings.perceptual:
            _lpips(self.device)
        return Shots(Outfit(captures[0], self.settings, self.body))

    def _cover(self, shots: Shots) -> None:
        settings, figure, clothes = self.settings, shots.figure(), None
        names = spread(shots.frames, CARVED_FRAMES)
        motions = joint_motions(stack([shots.poses[name] for name in names]), figure.joints)
        frames = [(motion, list(shots.views(name))) for motion, name in zip(motions, names, strict=True)]
        require_fits_in_masks(figure, frames)
        if self.stage.any():
            if (self.avatar.template.joints.cpu() - figure.joints).norm(dim=1).max() > SAME_PERSON:
                raise UserError("init= is an avatar of a body with other proportions. Train this outfit without init=.")
            return
        if settings.template == "clothes":
            clothes = carve_clothes(figure, frames, cell=max(3 / math.sqrt(settings.net.count), 0.01))
        self.avatar.template.cover(figure, clothes, settings.net.lattice, settings.opacity)

    @torch.no_grad()
    def initialise(self, dataset: TrainingSet) -> None:
        """An avatar that comes from `init=` keeps its template, on which its networks depend."""
        assert isinstance(dataset, Shots)
        poses = stack(list(dataset.poses.values()))
        self._cover(dataset)
        self.avatar.fit_pose_space(to_device(poses, self.device))
        self.stage.copy_(upright_axes(poses.angles[0, 0], dataset.outfit.capture.up))
        self.extremities.copy_(poses.angles[:, BODY_JOINTS:].mean(0))

    def stages(self, steps: int) -> list[Stage]:
        def optimizers() -> dict[str, torch.optim.Optimizer]:
            settings, avatar = self.settings, self.avatar
            networks = [value for name, value in avatar.named_parameters() if not name.startswith("direct.")]
            groups: list[dict[str, Any]] = [{"params": networks}]
            groups += [{"params": [value], "lr": RATES[name] * settings.pace} for name, value in avatar.direct.items()]
            return {"main": torch.optim.Adam(groups, settings.rate, eps=settings.epsilon, fused=True)}

        return [Stage.single("fit", steps, optimizers, self.loss, _cosine)]

    def _terms(self, shot: Shot, posed: Posed) -> dict[str, Tensor]:
        settings, (width, height) = self.settings, shot.extent.tolist()
        layers = shot.layers[:height, :width].permute(2, 0, 1).contiguous() / 255
        (image, mask, judged), ground = layers.split([3, 1, 1]), shot.background[:, None, None]
        drawn = render_gaussians(posed.gaussians, shot.camera.window(0, 0, width, height))
        truth = image + ground * (1 - mask)
        error = judged * (drawn.image.contiguous() + ground * (1 - drawn.alpha) - truth)
        distances, used = (posed.offsets.square().sum(0) + 1e-10).sqrt(), self.avatar.template.used
        terms = {"picture": error.abs().mean(), "offset": settings.offset * (distances * used).sum() / used.sum()}
        pair = torch.stack([truth + error, truth])
        if settings.perceptual:
            side = max(width, height)
            square = pad(pair - ground, (0, side - width, 0, side - height)) + ground
            patches = interpolate(square, min(PATCH, settings.size), mode="bilinear")
            terms["perceptual"] = settings.perceptual * _lpips(self.device)(patches[:1], patches[1])[0]
        return terms | {"psnr": psnr(*pair.detach().chunk(2))[0]}

    def loss(self, batch: Shot, step: int) -> Losses:
        posed = self.avatar(batch.pose, batch.camera.position)
        rows = [self._terms(map_tensors(batch, itemgetter(index)), one) for index, one in enumerate(posed)]
        terms = {name: torch.stack([row[name] for row in rows]).mean() for name in rows[0]}
        logged = {"psnr": terms.pop("psnr")}
        return Losses(terms, logged)

    # Evaluation

    @torch.no_grad()
    def gaussians(self, pose: Pose, camera: Camera, deviations: float | None = DEVIATIONS) -> Gaussians:
        """The avatar in a pose, as this camera sees it. A training pose needs no `deviations`."""
        (posed,) = self.avatar(to_device(stack([pose]), self.device), camera.position[None].to(self.device), deviations)
        return posed.gaussians[self.avatar.template.used]

    def protocol(self, scorer: ImageScorer, settings: EvalSettings) -> dict[str, Any]:
        return scorer.protocol | {
            "new_view": "training poses from the held-out cameras, or from all where none is held out",
            "new_pose": f"the held-out last frames from those cameras, projected to {DEVIATIONS:g} deviations",
            "fits": f"{self.settings.fit_noise:g} degrees of noise in the training frames, and none in the others",
        }

    def cases(self, captures: Sequence[Capture], protocol: EvalSettings, limit: int) -> list[Case]:
        outfit = Outfit(captures[0], self.settings, self.body)
        name = outfit.capture.name
        return [
            Case(f"{name}/{f}/{camera}", {}, partial(outfit.held_out, f, camera)) for f, camera in outfit.scored(limit)
        ]

    def evaluate(self, sample: HeldOut, scorer: ImageScorer) -> Evaluation:
        view, new = sample.view, sample.is_new_pose
        assert view.mask is not None
        gaussians = self.gaussians(sample.pose, view.camera, DEVIATIONS if new else None)
        picture, truth = render_gaussians(gaussians, view.camera).image.clamp(0, 1), view.image.to(self.device)
        scores = scorer({"new_pose_" if new else "new_view_": picture}, truth, view.mask)
        tiles = [tile[..., *person_box(view.mask)] for tile in (picture, truth * view.mask)]
        return Evaluation(scores, picture, side_by_side(tiles, 256))

    # Inference

    def predict(self, request: AvatarRequest) -> Outputs:
        template, stage = self.avatar.template, self.stage.cpu()
        joints = template.joints.cpu()
        poses = staged(requested_clip(request, joints), stage, self.extremities.cpu())
        cameras = following_cameras(posed_joints(poses, joints), stage, request)

        def at(frame: int) -> Gaussians:
            return self.gaussians(map_tensors(poses, itemgetter(frame)), cameras[frame], request.deviations)

        def picture(frame: int) -> Float[Tensor, "3 size size"]:
            drawn = render_gaussians(at(frame), cameras[frame])
            return (drawn.image + BACKDROP * (1 - drawn.alpha)).clamp(0, 1).cpu()

        frames = range(len(cameras))
        points, normals = (values.T[template.used].cpu() for values in (template.points, template.normals))
        return {
            "avatar.mp4": Video((to_pixels(picture(frame)) for frame in frames), request.fps),
            "preview.png": in_rows([picture(frame) for frame in spread(frames, 4)]),
            "gaussians.ply": at(0),
            "template.ply": Mesh(points, torch.zeros(0, 3, dtype=torch.int64), normals / 2 + 0.5),
        }

    def example(self, capture: Capture) -> AvatarRequest:
        return AvatarRequest(size=min(self.settings.size // 2 * 2, 512), seconds=min(self.settings.size / 128, 3))
