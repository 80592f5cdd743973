"""Training samples: sources round a person in any order, and targets from anywhere."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from mvh_models.data.augment import log_gains, with_colour_cast, with_rough_mask
from mvh_models.data.capture import Capture, View
from mvh_models.data.crop import Crops, locate
from mvh_models.data.sphere import Sphere
from mvh_models.data.splits import without_depth
from mvh_models.data.views import choose_views, random_frame
from mvh_models.families.lara.samples import TrainingSample, as_sources, square_crop
from mvh_models.families.lara.settings import LaRaSettings
from mvh_models.geometry.batch import stack


class ViewsAround:
    notes: Sequence[str] = ()

    def __init__(self, captures: Sequence[Capture], settings: LaRaSettings) -> None:
        self.captures, self.settings = without_depth(captures), settings

    def __len__(self) -> int:
        return len(self.captures)

    def draw(self, index: int, rng: np.random.Generator, stage: str) -> tuple[str, TrainingSample]:
        capture, settings = self.captures[index], self.settings
        frame, size = random_frame(capture, rng), settings.net.size
        sources = rng.permutation(choose_views(capture, frame, settings.views, settings.angles, rng).sources).tolist()
        targets = rng.choice(capture.cameras, settings.targets, settings.targets > len(capture.cameras)).tolist()
        read = {name: capture.closeup(frame, name, size) for name in dict.fromkeys(sources + targets)}
        views, faulty = [read[name] for name in sources], rng.random() < settings.faults
        views = [with_rough_mask(view, rng) if faulty and rng.random() < 0.5 else view for view in views]
        sphere, light = Sphere.around(views, locate(views), capture.up), log_gains(rng)

        def cropped(view: View, own: bool) -> Crops:
            gains = np.exp(light + own * log_gains(rng) / 2)
            return with_colour_cast(square_crop(view, sphere, size), torch.from_numpy(gains).float())

        given = as_sources(views, [cropped(view, faulty) for view in views], sphere)
        wanted = stack([cropped(read[name], False) for name in targets])
        backgrounds = torch.from_numpy(rng.choice([0, 0.5, 1], len(targets))).float()
        sample = TrainingSample(given, replace(wanted, camera=given.cube.inside(wanted.camera)), backgrounds)
        return f"{capture.name}/{frame}/{'+'.join(sources)}", sample
