"""Textured meshes as GLB and OBJ files, and texture layouts from OBJ files."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image

from mvh_models.geometry.mesh import Layout, TexturedMesh
from mvh_models.io.arrays import reading
from mvh_models.io.images import to_pixels

MAX_BYTES = 100_000_000


def write_glb(path: Path, textured: TexturedMesh) -> None:
    """The format gives a vertex one place on the texture, so vertices on seams are repeated."""
    from trimesh import Trimesh, visual

    mesh, layout = textured.mesh, textured.layout
    vertices = layout.vertex_of(mesh.faces)
    picture = Image.fromarray(to_pixels(textured.texture))
    material = visual.material.PBRMaterial(baseColorTexture=picture, metallicFactor=0, roughnessFactor=1)
    skin = visual.TextureVisuals(layout.uv.numpy(), material)
    points, normals = mesh.vertices[vertices].numpy(), mesh.vertex_normals()[vertices].numpy()
    whole = Trimesh(points, layout.faces.numpy(), vertex_normals=normals, visual=skin, process=False)
    whole.export(path, "glb", include_normals=True)


def obj_text(textured: TexturedMesh, stem: str) -> str:
    used, faces = textured.mesh.faces.unique(return_inverse=True)
    corners = torch.stack([faces, textured.layout.faces], 2).flatten(1) + 1
    tables = (
        ("v %.6f %.6f %.6f\n", textured.mesh.vertices[used]),
        ("vt %.6f %.6f\n", textured.layout.uv),
        ("f %d/%d %d/%d %d/%d\n", corners),
    )
    lines = (line * len(rows) % tuple(rows.flatten().tolist()) for line, rows in tables)
    return f"mtllib {stem}.mtl\nusemtl skin\ns 1\n{''.join(lines)}"


def material_text(stem: str) -> str:
    return f"newmtl skin\nKd 1 1 1\nKs 0 0 0\nmap_Kd {stem}.png\n"


def read_layout(path: Path) -> tuple[torch.Tensor, Layout]:
    """The faces of an OBJ file of triangles, in its own order, and where they lie on the texture."""
    with reading(path):
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is over {MAX_BYTES // 10**6} MB")
        rows = [line.split() for line in path.read_text("latin-1").splitlines()]
        uv = np.array([row[1:3] for row in rows if row[:1] == ["vt"]], np.float32)
        corners = np.array([[corner.split("/")[:2] for corner in row[1:]] for row in rows if row[:1] == ["f"]], int) - 1
        if corners.shape[1:] != (3, 2) or corners.min() < 0 or corners[..., 1].max() >= len(uv):
            raise ValueError("it must hold triangles with texture coordinates")
    faces, uv_faces = torch.from_numpy(corners).unbind(2)
    return faces, Layout(torch.from_numpy(uv), uv_faces)
