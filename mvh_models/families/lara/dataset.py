"""Training samples: sources round a person in any order, and targets from anywhere."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from mvh_models.data.around import draw_around
from mvh_models.data.capture import Capture
from mvh_models.data.crop import Crops
from mvh_models.data.splits import without_depth
from mvh_models.families.lara.samples import TrainingSample
from mvh_models.families.lara.settings import LaRaSettings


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
        drawn = draw_around(
            capture, settings.views, settings.angles, settings.targets, settings.net.size, settings.faults, rng
        )
        given, every = drawn.sources, drawn.truth
        backgrounds = torch.from_numpy(rng.choice([0, 0.5, 1], settings.targets)).float()
        sample = TrainingSample(
            given, every[: settings.targets], backgrounds, _sight(every) / given.cube.side, every.camera
        )
        return drawn.name, sample
