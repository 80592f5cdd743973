"""What the viewer draws, whatever it came from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from jaxtyping import Float, UInt8
from torch import Tensor
from trimesh import Trimesh

from mvh_models.geometry.camera import Camera
from mvh_models.geometry.gaussians import Gaussians
from mvh_models.geometry.mesh import Mesh

Pixels = UInt8[np.ndarray, "h w 3"]
Shape = Gaussians | Mesh | Trimesh
"""A `Mesh` without faces is a point cloud."""


@dataclass
class Content:
    shapes: dict[str, Shape] = field(default_factory=dict)
    cameras: dict[str, tuple[Camera, Pixels | None]] = field(default_factory=dict)
    picture: Pixels | None = None
    up: Float[Tensor, "3"] | None = None
    notes: list[str] = field(default_factory=list)


class Source(Protocol):
    def items(self) -> Sequence[str]:
        """What there is to choose from, the most telling first."""

    def frames(self, item: str) -> Sequence[str]: ...

    def changed(self, item: str) -> float:
        """Another number once it should be read again."""

    def content(self, item: str, frame: int) -> Content: ...
