"""Groups of real textures and, for the second stage, of captured scenes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from mvh_models.gan.family import Group
from mvh_models.gan.portraits import random_seed
from mvh_models.gan.scenes import Scene, Scenes
from mvh_models.gan.settings import LABEL
from mvh_models.gan.textures import Textures

RENDERS = "renders"
"""The second stage's name."""


@dataclass(frozen=True)
class TextureGroup(Group):
    scenes: Scene | None


@dataclass
class TextureGroups:
    scenes: Scenes
    textures: Textures
    group: int
    notes: Sequence[str] = ()

    def __len__(self) -> int:
        return len(self.scenes.captures)

    def draw(self, index: int, rng: np.random.Generator, stage: str) -> tuple[str, TextureGroup]:
        name, scenes = self.scenes.random(index, self.group, rng) if stage == RENDERS else ("textures", None)
        labels = torch.zeros(self.group, LABEL, device="cpu")
        return name, TextureGroup(self.textures.random(self.group, rng), labels, random_seed(rng), scenes)
