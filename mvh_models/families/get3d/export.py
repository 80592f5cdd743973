"""From a generated person to a mesh with a texture, standing on the floor."""

import numpy as np
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from mvh_models.families.get3d.generator import Person
from mvh_models.geometry.batch import to_device
from mvh_models.geometry.mesh import Layout, Mesh, TexturedMesh
from mvh_models.render.textures import texels

SPECK = 0.001
"""Pieces below this share of the volume are dropped, and with them hollows, whose volume is negative."""
TEXELS_AT_ONCE = 2**18
LARGEST_CHART = 0.05
"""In square metres. Unwrapping spends most of its time on larger ones."""


def _solid_faces(mesh: Mesh) -> Tensor:
    faces, count = mesh.faces.numpy(), len(mesh.vertices)
    links = coo_array((np.ones(faces.size, bool), (faces.ravel(), np.roll(faces, 1, 1).ravel())), (count, count))
    pieces = connected_components(links, directed=False)[1][faces[:, 0]]
    volumes = np.bincount(pieces, np.linalg.det(mesh.vertices.numpy()[faces]))
    return mesh.faces[torch.from_numpy(volumes[pieces] >= min(SPECK * volumes.max(), volumes.max()))]


def _unwrapped(mesh: Mesh, size: int) -> Layout:
    import xatlas

    atlas, charts, packing = xatlas.Atlas(), xatlas.ChartOptions(), xatlas.PackOptions()
    packing.resolution, packing.padding, charts.max_chart_area = size, 2, LARGEST_CHART
    atlas.add_mesh(mesh.vertices.numpy(), mesh.faces.numpy())
    atlas.generate(charts, packing)
    _, faces, uv = atlas[0]
    return Layout(torch.from_numpy(uv), torch.from_numpy(faces.astype(int)))


def textured(person: Person, size: int) -> TexturedMesh:
    """On the CPU."""
    whole = to_device(person.mesh, "cpu")
    used, faces = _solid_faces(whole).unique(return_inverse=True)
    vertices = whole.vertices[used]
    mesh = Mesh(vertices - vertices.amin(0) * vertices.new_tensor([0, 1, 0]), faces)
    layout = _unwrapped(mesh, size)
    fragments, nearest = texels(layout, size)
    places = fragments.interpolate(person.rest.cpu()[used[layout.vertex_of(faces)]]).to(person.rest.device)
    colours = torch.cat([person.colours(part) for part in places.split(TEXELS_AT_ONCE)]).cpu()
    return TexturedMesh(mesh, layout, (colours / 2 + 0.5).clamp(0, 1)[nearest].permute(2, 0, 1))
