"""A set of surfels: flat Gaussians (Huang et al., 2024), whose colour may change with the direction of view."""

from dataclasses import dataclass, replace
from typing import Any

import roma
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import normalize, pad

from mvh_models.geometry.batch import map_tensors
from mvh_models.geometry.gaussians import Gaussians
from mvh_models.geometry.precision import full_precision

SH_CONSTANT, SH_LINEAR = 0.28209479177387814, 0.4886025119029199
THICKNESS = 1e-6
"""A surfel's third scale, so that viewers of 3D Gaussians draw it as a disc."""


@dataclass(frozen=True)
class Surfels:
    """Activated parameters in world metres."""

    means: Float[Tensor, "n 3"]
    rotations: Float[Tensor, "n 4"]
    """Quaternions in wxyz order, of any length. They turn z into the normal."""
    scales: Float[Tensor, "n 2"]
    opacities: Float[Tensor, "n"]
    colours: Float[Tensor, "n channels"]
    sheen: Float[Tensor, "n channels 3"]
    """Seen along the unit vector `d`, the colour is `colours + sheen @ d`, and no less than zero."""

    def __getitem__(self, index: Any) -> "Surfels":
        return map_tensors(self, lambda tensor: tensor[index])

    def as_gaussians(self) -> Gaussians:
        """Without the sheen."""
        return Gaussians(
            self.means, self.rotations, pad(self.scales, (0, 1), value=THICKNESS), self.opacities, self.colours
        )

    def axes(self) -> Float[Tensor, "n 3 3"]:
        """The columns are the two unit tangents and the normal."""
        return roma.unitquat_to_rotmat(roma.quat_wxyz_to_xyzw(normalize(self.rotations, dim=-1)))

    @full_precision
    def moved(self, rotation: Float[Tensor, "3 3"], scale: Float[Tensor, ""], shift: Float[Tensor, "3"]) -> "Surfels":
        turn = roma.rotmat_to_unitquat(rotation).expand_as(self.rotations)
        return replace(
            self,
            means=scale * self.means @ rotation.T + shift,
            rotations=roma.quat_xyzw_to_wxyz(roma.quat_product(turn, roma.quat_wxyz_to_xyzw(self.rotations))),
            scales=scale * self.scales,
            sheen=self.sheen @ rotation.T,
        )


def from_harmonics(harmonics: Float[Tensor, "n channels 4"]) -> tuple[Tensor, Tensor]:
    """Colours and sheen from the harmonics of degrees 0 and 1, in the order of 3D Gaussian Splatting."""
    constant, y, z, x = harmonics.unbind(-1)
    return constant * SH_CONSTANT + 0.5, torch.stack([-x, -y, z], -1) * SH_LINEAR


def to_harmonics(colours: Float[Tensor, "n channels"], sheen: Tensor) -> Float[Tensor, "n channels 4"]:
    x, y, z = (sheen / SH_LINEAR).unbind(-1)
    return torch.stack([(colours - 0.5) / SH_CONSTANT, -y, z, -x], -1)
