"""A render with the next frame of its turntable, and an unrelated picture of a capture."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import UInt8
from torch import Tensor

from mvh_models.gan.scenes import Scene, Scenes
from mvh_models.gan.textures import Textures


@dataclass(frozen=True)
class Unpaired:
    texture: UInt8[Tensor, "*batch 3 size size"]
    scene: Scene
    """The body that wears the texture, and a picture of somebody else in its pose."""


@dataclass
class Renders:
    scenes: Scenes
    textures: Textures
    notes: Sequence[str] = ()

    def __len__(self) -> int:
        return len(self.scenes.captures)

    def draw(self, index: int, rng: np.random.Generator, stage: str) -> tuple[str, Unpaired]:
        name, scene = self.scenes.random(index, 1, rng)
        return name, Unpaired(self.textures.random(1, rng)[0], scene)
