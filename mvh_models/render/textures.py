"""Between a mesh and its texture: filling the texels, and drawing the mesh with any texture."""

from dataclasses import dataclass, replace

import cv2
import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import avg_pool2d, grid_sample, normalize, pad

from mvh_models.geometry.camera import Camera, intrinsics
from mvh_models.geometry.mesh import Layout, Mesh
from mvh_models.geometry.precision import full_precision
from mvh_models.render.mesh import Fragments, rasterize

FINER = 2
"""Samples along each side of a pixel."""
AMBIENT = 0.6
LAMP = (0.0, -0.45, -0.89)
"""The way to the light, in the camera's axes."""


def texels(layout: Layout, size: int) -> tuple[Fragments, Int[Tensor, "size size"]]:
    """The used texels, as fragments of the layout's faces, and for every texel the nearest used one."""
    flat = pad(layout.uv * layout.uv.new_tensor([1, -1]) + layout.uv.new_tensor([0, 1]), (0, 1), value=1)
    fragments = rasterize(Mesh(flat, layout.faces), Camera(intrinsics(size, 0, 0), torch.eye(4), size, size))
    unused = fragments.image(torch.zeros(len(fragments.pixels), dtype=torch.uint8), 1).numpy()
    nearest = cv2.distanceTransformWithLabels(unused, cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)[1] - 1
    return fragments, torch.from_numpy(nearest).long()


@dataclass(frozen=True)
class Stencil:
    """A lit mesh as a camera sees it, lacking only the texture."""

    places: Int[Tensor, "*batch h w 2"]
    """On the texture, in 16 bits from its middle."""
    light: Int[Tensor, "*batch h w"]
    """Out of 255; 0 off the mesh."""

    @classmethod
    def of(cls, mesh: Mesh, layout: Layout, camera: Camera) -> "Stencil":
        vertices = layout.vertex_of(mesh.faces)
        cut = replace(mesh, vertices=mesh.vertices[vertices], faces=layout.faces)
        seen = rasterize(cut, camera.resized(FINER * camera.width, FINER * camera.height))
        places = (2 * seen.interpolate(layout.uv) - 1).clamp(-1, 1) * layout.uv.new_tensor([32767, -32767])
        normals = normalize(seen.interpolate(mesh.vertex_normals()[vertices]), dim=1) @ camera.rotation.T
        light = AMBIENT + (1 - AMBIENT) * (normals @ normals.new_tensor(LAMP)).clamp(0, 1)
        return cls(seen.image(places.round().short()), seen.image((255 * light).round().byte()))

    @full_precision
    def filled(self, textures: Float[Tensor, "n 3 _h _w"]) -> Float[Tensor, "n 3 height width"]:
        """One texture in [0, 1] for each of the batch, on white. Gradients reach the textures."""
        places, light = self.places.flatten(0, -4), self.light.flatten(0, -3)[:, None]
        colours = grid_sample(textures.float(), places / 32767, padding_mode="border", align_corners=False)
        return avg_pool2d(torch.addcmul((light == 0).float(), colours, light / 255), FINER)
