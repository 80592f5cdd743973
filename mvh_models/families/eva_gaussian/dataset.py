"""Training samples: a random frame and views of an outfit, augmented."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch.nn.functional import normalize

from mvh_models.data.augment import MIRROR, log_gains, mirrored, with_colour_cast, with_rough_mask
from mvh_models.data.capture import Capture
from mvh_models.data.crop import Crops, Subject, crop, frame_person, outline_rays
from mvh_models.data.views import ViewChoice, choose_views, count_without_depth, random_frame
from mvh_models.families.eva_gaussian.samples import Sources, TrainingSample, crop_sources
from mvh_models.families.eva_gaussian.settings import EvaSettings
from mvh_models.geometry.batch import stack


class TrainingViews:
    def __init__(self, captures: Sequence[Capture], settings: EvaSettings) -> None:
        self.captures, self.settings = captures, settings
        self.size = settings.crop_size
        self.without_depth, probed = count_without_depth(captures)
        outfits = f"{probed} {'sampled ' * (probed < len(captures))}outfits"
        note = f"No depth maps for {self.without_depth} of {outfits}: training from images and masks alone."
        self.notes: Sequence[str] = [note] if self.without_depth else []

    def __len__(self) -> int:
        return len(self.captures)

    def draw(self, index: int, rng: np.random.Generator, stage: str) -> tuple[str, TrainingSample]:
        capture, settings = self.captures[index], self.settings
        frame = random_frame(capture, rng)
        choice = choose_views(capture, frame, settings.views, settings.angles, rng)
        views = [capture.closeup(frame, camera, self.size) for camera in choice.sources]
        faulty = rng.random() < settings.faults
        if faulty:
            views = [with_rough_mask(view, rng) if rng.random() < 0.7 else view for view in views]
        leaning_up = normalize(capture.up + torch.from_numpy(rng.normal(0, 0.04, 3)).float(), dim=0)
        sources = crop_sources(views, leaning_up, settings.net, zoom=rng.uniform(0.9, 1.02))
        sample = TrainingSample(sources, self._others(choice, sources, rng, stage))
        name = f"{capture.name}/{frame}/{'+'.join(choice.sources)}"
        return name, _varied(_with_rig_faults(sample, rng) if faulty else sample, rng)

    def _others(self, choice: ViewChoice, sources: Sources, rng: np.random.Generator, stage: str) -> Crops | None:
        if stage == "depth" and not self.without_depth:
            return None
        names = [choice.target]
        if self.without_depth:  # One more silhouette, from anywhere, pins down what the near views cannot.
            spare = [name for name in choice.capture.cameras if name not in (*choice.sources, choice.target)]
            names.append(spare[rng.integers(len(spare))] if spare else choice.target)
        views = [choice.capture.closeup(choice.frame, name, self.size) for name in names]
        subject, net = Subject(sources.centre, [outline_rays(view) for view in views]), self.settings.net
        cameras = frame_person([view.camera for view in views], subject, sources.up, net.width, net.height)
        return stack([crop(view, camera) for view, camera in zip(views, cameras, strict=True)])


def _with_rig_faults(sample: TrainingSample, rng: np.random.Generator) -> TrainingSample:
    """Each source gets its own exposure, colour balance and pointing error. The others stay true."""
    crops = sample.sources.crops
    count = len(crops.image)
    casts = rng.normal(0, 0.15, (count, 1)) + rng.normal(0, 0.07, (count, 3))
    crops = with_colour_cast(crops, torch.from_numpy(np.exp(casts - casts.mean(0))).float())
    K = crops.camera.K.clone()
    K[:, :2, 2] += torch.from_numpy(rng.normal(0, crops.camera.height / 700, (count, 2))).float()
    return replace(sample, sources=replace(sample.sources, crops=replace(crops, camera=replace(crops.camera, K=K))))


def _varied(sample: TrainingSample, rng: np.random.Generator) -> TrainingSample:
    """The same change of light for every view, and half the time a mirror."""
    gains = torch.from_numpy(np.exp(log_gains(rng))).float()
    mirror = rng.random() < 0.5

    def vary(crops: Crops) -> Crops:
        return with_colour_cast(mirrored(crops) if mirror else crops, gains)

    sources, sign = sample.sources, MIRROR[:3] if mirror else 1
    others = None if sample.others is None else vary(sample.others)
    return TrainingSample(Sources(vary(sources.crops), sources.centre * sign, sources.up * sign), others)
