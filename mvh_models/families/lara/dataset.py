"""Training samples: sources round a person in any order, and targets from anywhere."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from mvh_models.data.augment import with_colour_cast
from mvh_models.data.capture import Capture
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
        views = [read[name] for name in sources]
        sphere = Sphere.around(views, locate(views), capture.up)
        gains = torch.from_numpy(np.exp(rng.normal(0, 0.15) + rng.normal(0, 0.06, 3))).float()
        crops: dict[str, Crops] = {
            name: with_colour_cast(square_crop(view, sphere, size), gains) for name, view in read.items()
        }
        given, wanted = as_sources(views, [crops[name] for name in sources], sphere), stack([crops[n] for n in targets])
        backgrounds = torch.from_numpy(rng.choice([0, 0.5, 1], len(targets))).float()
        sample = TrainingSample(given, replace(wanted, camera=given.cube.inside(wanted.camera)), backgrounds)
        return f"{capture.name}/{frame}/{'+'.join(sources)}", sample
