"""StyleGAN2 with adaptive augmentation (Karras et al., 2020), conditioned on the camera."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import sqrt
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from mvh_models.config import EvalSettings
from mvh_models.data.capture import Capture
from mvh_models.data.memo import key_of
from mvh_models.data.views import spread
from mvh_models.data.white import overlap, silhouette
from mvh_models.errors import DataError, DivergedError, UserError
from mvh_models.families.stylegan2.dataset import Groups, Portraits, Sitting, camera_labels, usable_frames
from mvh_models.families.stylegan2.settings import StyleGANRequest, StyleGANSettings
from mvh_models.family import Case, Evaluation, Losses, Phase
from mvh_models.gan.augment import Pictures
from mvh_models.gan.chance import Chance
from mvh_models.gan.family import AdversarialFamily, Group
from mvh_models.gan.networks import Discriminator, Generator, Labels
from mvh_models.io.images import to_pixels
from mvh_models.io.outputs import Outputs
from mvh_models.io.progress import progress
from mvh_models.io.video import Video
from mvh_models.metrics.scorer import ImageScorer
from mvh_models.render.sheet import one_above_another, side_by_side

PATH_DECAY = 0.01
AVERAGE_OF = 1024
"""Latents whose mean style truncation moves towards."""
PIXELS_AT_ONCE, MOST_PIXELS = 2**20, 2**26
VIEWS, PREVIEWED = 8, 32


@dataclass(frozen=True)
class HeldOutSample:
    real: Portraits
    seed: int


class StyleGAN2(AdversarialFamily):
    settings: StyleGANSettings
    generator: Generator
    path_mean: Tensor

    def __init__(self, settings: StyleGANSettings) -> None:
        super().__init__(settings)
        self.generator, self.discriminator = Generator(settings.net), Discriminator(settings.net)
        self.register_buffer("path_mean", torch.zeros(()))

    # Training

    def training_set(self, captures: Sequence[Capture]) -> Groups:
        return Groups(captures, self.settings)

    def fakes(self, labels: Labels, chance: Chance) -> Pictures:
        return self.generator(self.generator.styles(labels, chance, self.settings.mixing), chance)

    def generator_penalties(self) -> list[Phase]:
        phase = Phase("path", self.path_loss, "generator", self.settings.path_length_every, self._follow_path_length)
        return [phase] if self.settings.path_length else []

    def path_loss(self, batch: Group, step: int) -> Losses:
        """On half of each group."""
        settings, half = self.settings, self.settings.group // 2
        chance = batch.chance(3, half)
        styles = self.generator.styles(batch.labels[:, :half].flatten(0, 1), chance, settings.mixing)
        pictures = self.generator(styles, chance)
        probe = chance.normal(*pictures.shape[1:]) / sqrt(pictures[0, 0].numel())
        (slopes,) = torch.autograd.grad((pictures * probe).sum(), styles, create_graph=True)
        lengths = slopes.square().sum(2).mean(1).sqrt()
        penalty = settings.path_length * settings.path_length_every * (lengths - self.path_mean).square().mean()
        return Losses({"penalty": penalty + 0 * pictures[:, :, 0, 0].mean()}, {"length": lengths.mean()})

    def _follow_path_length(self, means: dict[str, Tensor], samples: int) -> None:
        self.path_mean.lerp_(means["length"], PATH_DECAY)

    # Evaluation

    def protocol(self, scorer: ImageScorer, settings: EvalSettings) -> dict[str, Any]:
        return {
            "pictures": f"up to {VIEWS} views of each held-out outfit, and an untruncated sample for each one's camera",
            "iou": "of the sample's silhouette with that of the real, unrelated person",
            "turned": "the sample for a camera a quarter turn further round",
        } | scorer.frechet_protocol

    def cases(self, captures: Sequence[Capture], protocol: EvalSettings, limit: int) -> list[Case]:
        def load(capture: Capture) -> HeldOutSample:
            if not (frames := usable_frames(capture, self.settings)):
                raise DataError(f"{capture.folder} has no A-pose frame, and this model draws only that pose.")
            sitting = Sitting(capture, frames[len(frames) // 2], self.settings)
            return HeldOutSample(sitting.portraits(spread(capture.cameras, VIEWS)), int(key_of(capture.name)))

        return [Case(f"{capture.name}/views", {}, partial(load, capture)) for capture in spread(captures, limit)]

    def evaluate(self, sample: HeldOutSample, scorer: ImageScorer) -> Evaluation:
        real = sample.real
        z, truth = self.latents(sample.seed, len(real.pictures)), real.pictures / 255
        made, turned = (self.generate(z, real.azimuths + turn, real.elevations) for turn in (0, 90))
        scores: dict[str, float | None] = {
            f"{prefix}iou": overlap(*(silhouette(pictures.transpose(0, 1)) for pictures in (found, truth)))
            for prefix, found in (("", made), ("turned/", turned))
        }
        dino = scorer.dino
        features = (dino((255 * made).round().byte()), dino.remembered(real.pictures)) if dino else None
        return Evaluation(scores, None, side_by_side([*made, *truth], 128), features)

    # Inference

    def latents(self, seed: int, count: int) -> Float[Tensor, "count latent"]:
        return Chance(range(seed, seed + count), 1, self.device, portable=True).normal(self.settings.net.latent)

    @torch.no_grad()
    def generate(
        self,
        z: Float[Tensor, "n latent"],
        azimuths: Float[Tensor, "n"],
        elevations: Float[Tensor, "n"],
        truncation: float = 1,
    ) -> Pictures:
        """In [0, 1], from degrees round from the front and above the person."""
        labels = camera_labels(azimuths, elevations).to(self.device)
        return self._drawn(self._truncated(self.generator.mapping(z, labels), labels, truncation))

    def _truncated(self, w: Tensor, labels: Labels, truncation: float) -> Tensor:
        """Towards the mean style for the same camera, so that the person does not turn."""
        if truncation == 1:
            return w
        z = Chance([0], AVERAGE_OF, self.device, portable=True).normal(self.settings.net.latent)
        distinct, rows = (labels * self.settings.net.cameras).unique(dim=0, return_inverse=True)
        means = torch.stack([self.generator.mapping(z, label.expand(len(z), -1)).mean(0) for label in distinct])
        return means[rows].lerp(w, truncation)

    def _drawn(self, w: Float[Tensor, "n latent"]) -> Pictures:
        styles = w[:, None].expand(-1, self.generator.slots, -1).split(self._at_once)
        pictures = torch.cat([self.generator(part) for part in styles])
        if not pictures.isfinite().all():
            raise DivergedError("The model gave a picture that is not finite. Use other weights.")
        return (pictures / 2 + 0.5).clamp(0, 1)

    @property
    def _at_once(self) -> int:
        return max(PIXELS_AT_ONCE // self.settings.net.size**2, 1)

    @torch.no_grad()
    def predict(self, request: StyleGANRequest) -> Outputs:
        if not self.settings.net.cameras and request.model_fields_set & {"azimuth", "elevation", "turns"}:
            raise UserError("These weights were trained without cameras, and take no azimuth=, elevation= or turns=.")
        if request.count > (most := MOST_PIXELS // self.settings.net.size**2):
            raise UserError(f"count={request.count} is too many at this size. Take {most} at a time, with other seeds.")
        z = self.latents(request.seed, request.count)
        azimuths, elevations = (z.new_full([len(z)], angle) for angle in (request.azimuth, request.elevation))
        pictures = self.generate(z, azimuths, elevations, request.truncation).cpu()
        rows = [side_by_side(list(row), 256) for row in pictures[:PREVIEWED].split(8)]
        outputs: Outputs = {f"{index:03d}.png": picture for index, picture in enumerate(pictures)}
        video = {"interpolation.mp4": self._loop(z, request)} if request.video_frames else {}
        return outputs | {"preview.png": one_above_another(rows), **video}

    def _loop(self, z: Tensor, request: StyleGANRequest) -> Video:
        times = torch.arange(request.video_frames, device=z.device) / request.video_frames
        labels = camera_labels(request.azimuth + 360 * request.turns * times, torch.full_like(times, request.elevation))
        places = times * len(z)
        start, end = (self.generator.mapping(z[(places.long() + ahead) % len(z)], labels) for ahead in (0, 1))
        parts = self._truncated(start.lerp(end, places.frac()[:, None]), labels, request.truncation).split(
            self._at_once
        )
        return Video(
            [to_pixels(frame) for part in progress(parts, "video", leave=False) for frame in self._drawn(part)]
        )

    def example(self, capture: Capture) -> StyleGANRequest:
        return StyleGANRequest(video_frames=96, **{"turns": 1} if self.settings.net.cameras else {})
