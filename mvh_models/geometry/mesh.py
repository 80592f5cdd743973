"""A triangle mesh."""

from dataclasses import dataclass

import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import normalize


@dataclass(frozen=True)
class Mesh:
    vertices: Float[Tensor, "vertices 3"]
    faces: Int[Tensor, "faces 3"]
    """Counter-clockwise from outside."""
    colours: Float[Tensor, "vertices 3"] | None = None

    def vertex_normals(self) -> Float[Tensor, "vertices 3"]:
        """Area-weighted unit normals; zero at vertices that no face uses."""
        a, b, c = (self.vertices.index_select(0, corner) for corner in self.faces.T)
        face_normals = torch.linalg.cross(b - a, c - a)
        corners = self.faces.T.reshape(1, -1).expand(3, -1)
        summed = self.vertices.new_zeros(3, len(self.vertices)).scatter_add(1, corners, face_normals.T.repeat(1, 3))
        return normalize(summed.T.contiguous(), dim=-1)
