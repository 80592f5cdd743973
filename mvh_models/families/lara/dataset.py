"""Training samples: sources round a person in any order, and targets from anywhere."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from mvh_models.data.augment import log_gains, miscalibrated, with_colour_cast, with_rough_mask
from mvh_models.data.capture import Capture, View
from mvh_models.data.crop import Crops, check_depth, locate
from mvh_models.data.sphere import Sphere
from mvh_models.data.splits import without_depth
from mvh_models.data.views import choose_views, random_frame
from mvh_models.families.lara.samples import TrainingSample, as_sources, square_crop
from mvh_models.families.lara.settings import LaRaSettings
from mvh_models.geometry.batch import stack


def _sight(crops: Crops) -> Tensor:
    """How far each ray is known to be clear."""
    return crops.depth.masked_fill(
        (crops.depth == 0) & (crops.mask < 0.5) & crops.depth.any((1, 2), keepdim=True), torch.inf
    )


class ViewsAround:
    notes: Sequence[str] = ()

    def __init__(self, captures: Sequence[Capture], settings: LaRaSettings) -> None:
        self.captures, self.settings = captures if settings.solid else without_depth(captures), settings

    def __len__(self) -> int:
        return len(self.captures)

    def draw(self, index: int, rng: np.random.Generator, stage: str) -> tuple[str, TrainingSample]:
        capture, settings = self.captures[index], self.settings
        frame, size = random_frame(capture, rng), settings.net.size
        sources = rng.permutation(choose_views(capture, frame, settings.views, settings.angles, rng).sources).tolist()
        targets = rng.choice(capture.cameras, settings.targets, settings.targets > len(capture.cameras)).tolist()
        read = {name: capture.closeup(frame, name, size) for name in dict.fromkeys(sources + targets)}
        views, faulty = [read[name] for name in sources], rng.random() < settings.faults
        if faulty:
            views = [with_rough_mask(view, rng, blunders=0.8) if rng.random() < 0.5 else view for view in views]
            views = [miscalibrated(view, rng) if rng.random() < 0.4 else view for view in views]
        subject = locate(views)
        sphere, light = Sphere.around(views, subject, capture.up), log_gains(rng)
        for view in read.values():
            check_depth(view, subject)

        def cropped(view: View, own: bool) -> Crops:
            gains = np.exp(light + own * log_gains(rng) / 2)
            return with_colour_cast(square_crop(view, sphere, size), torch.from_numpy(gains).float())

        true = {name: cropped(view, False) for name, view in read.items()}
        crops = [cropped(view, True) for view in views] if faulty else [true[name] for name in sources]
        given, every = as_sources(views, crops, sphere), stack([true[name] for name in targets + sources])
        every = replace(every, camera=given.cube.inside(every.camera))
        backgrounds = torch.from_numpy(rng.choice([0, 0.5, 1], len(targets))).float()
        sample = TrainingSample(
            given, every[: len(targets)], backgrounds, _sight(every) / given.cube.side, every.camera
        )
        return f"{capture.name}/{frame}/{'+'.join(sources)}", sample
