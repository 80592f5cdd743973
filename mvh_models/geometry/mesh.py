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


@dataclass(frozen=True)
class Layout:
    """Where a mesh's faces lie on a texture."""

    uv: Float[Tensor, "corners 2"]
    """From the bottom left, as in OBJ files."""
    faces: Int[Tensor, "faces 3"]

    def vertex_of(self, faces: Int[Tensor, "faces 3"]) -> Int[Tensor, "corners"]:
        """For each of `uv`, the vertex in the mesh with these faces."""
        return faces.new_zeros(len(self.uv)).index_put_((self.faces,), faces)


@dataclass(frozen=True)
class TexturedMesh:
    mesh: Mesh
    layout: Layout
    texture: Float[Tensor, "3 h w"]
