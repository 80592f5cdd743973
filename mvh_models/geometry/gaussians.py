"""A set of 3D Gaussians."""

from dataclasses import dataclass
from typing import Any

from jaxtyping import Float
from torch import Tensor

from mvh_models.geometry.batch import map_tensors


@dataclass(frozen=True)
class Gaussians:
    """Activated parameters in world metres. Scenes of a batch are padded to one length with zero opacity."""

    means: Float[Tensor, "*scenes n 3"]
    rotations: Float[Tensor, "*scenes n 4"]
    """Quaternions in wxyz order, of any length."""
    scales: Float[Tensor, "*scenes n 3"]
    opacities: Float[Tensor, "*scenes n"]
    colours: Float[Tensor, "*scenes n channels"]
    """RGB first, then any features."""

    def __getitem__(self, index: Any) -> "Gaussians":
        return map_tensors(self, lambda tensor: tensor[index])
