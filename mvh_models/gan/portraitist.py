"""The base of the families that make people for a camera: their data, and their scores against real pictures."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from mvh_models.config import EvalSettings
from mvh_models.data.capture import Capture
from mvh_models.data.memo import key_of
from mvh_models.data.views import spread
from mvh_models.data.white import overlap, silhouette
from mvh_models.family import Case, Evaluation
from mvh_models.gan.augment import Pictures
from mvh_models.gan.cameras import turned
from mvh_models.gan.family import AdversarialFamily
from mvh_models.gan.networks import Labels
from mvh_models.gan.portraits import Groups, Portraits, Sitting, usable_frames
from mvh_models.gan.settings import PortraitSettings
from mvh_models.metrics.scorer import ImageScorer
from mvh_models.render.sheet import side_by_side

VIEWS = 8


@dataclass(frozen=True)
class HeldOutSample:
    real: Portraits
    seed: int


class Portraitist(AdversarialFamily):
    settings: PortraitSettings
    sitting: type[Sitting] = Sitting

    @abstractmethod
    def people(self, seed: int, labels: Labels) -> Pictures:
        """One untruncated person for each camera, from `seed` on: in [0, 1], on white."""

    def portraits(self, capture: Capture, frame: str, cameras: Sequence[str]) -> Portraits:
        return self.sitting(capture, frame, self.settings.net, self.settings.net.cameras).portraits(cameras)

    def training_set(self, captures: Sequence[Capture]) -> Groups:
        return Groups(captures, self.settings, self.sitting)

    def protocol(self, scorer: ImageScorer, settings: EvalSettings) -> dict[str, Any]:
        return {
            "pictures": f"up to {VIEWS} views of each held-out outfit, and an untruncated sample for each one's camera",
            "iou": "of the sample's silhouette with that of the real, unrelated person",
            "turned": "the sample for a camera a quarter turn further round",
        } | scorer.frechet_protocol

    def cases(self, captures: Sequence[Capture], protocol: EvalSettings, limit: int) -> list[Case]:
        def load(capture: Capture) -> HeldOutSample:
            frames = usable_frames(capture, self.settings)
            real = self.portraits(capture, frames[len(frames) // 2], spread(capture.cameras, VIEWS))
            return HeldOutSample(real, int(key_of(capture.name)))

        return [Case(f"{capture.name}/views", {}, partial(load, capture)) for capture in spread(captures, limit)]

    @torch.no_grad()
    def evaluate(self, sample: HeldOutSample, scorer: ImageScorer) -> Evaluation:
        real, labels = sample.real.pictures[:, :3], sample.real.labels
        made, other = (self.people(sample.seed, cameras) for cameras in (labels, turned(labels, 90)))
        scores: dict[str, float | None] = {
            f"{prefix}iou": overlap(*(silhouette(pictures.transpose(0, 1)) for pictures in (found, real / 255)))
            for prefix, found in (("", made), ("turned/", other))
        }
        features = scorer.compared(made, real)
        return Evaluation(scores, None, side_by_side([*made, *real / 255], 128), features)
