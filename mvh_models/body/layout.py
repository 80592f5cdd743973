"""The texture layouts of the bodies."""

from functools import cache
from pathlib import Path

import torch

from mvh_models.body.model import OPEN_BODY_FILE, SOURCES, body_files, load_body
from mvh_models.errors import UserError
from mvh_models.geometry.mesh import Layout
from mvh_models.io.arrays import read_arrays
from mvh_models.io.meshes import read_layout


@cache
def load_layout(name: str = "open", models: str | None = None) -> Layout:
    """The open body's own, or that of `smpl_uv.obj` or `smplx_uv.obj` in the user's folder of model files."""
    if name == "open":
        stored = read_arrays(OPEN_BODY_FILE, ("uv", "f_uv"))
        return Layout(torch.from_numpy(stored["uv"]).float(), torch.from_numpy(stored["f_uv"].astype(int)))
    faces = load_body(name, models).faces
    path = next((path for path in body_files(models or "") if path.name.lower() == f"{name}_uv.obj"), None)
    if path is None:
        raise UserError(f"Textures need {name}_uv.obj. Get the UV map from {SOURCES[name]} and put it in {models}.")
    return _aligned(path, faces)


def _aligned(path: Path, faces: torch.Tensor) -> Layout:
    """An exported file may list the faces in another order, each from another corner."""
    theirs, layout = read_layout(path)
    places = {
        frozenset(face): dict(zip(face, corners, strict=True))
        for face, corners in zip(theirs.tolist(), layout.faces.tolist(), strict=True)
    }
    try:
        rows = [[places[frozenset(face)][vertex] for vertex in face] for face in faces.tolist()]
    except KeyError:
        raise UserError(f"{path} has other faces than the body model beside it. Download it again.") from None
    return Layout(layout.uv, torch.tensor(rows, device="cpu"))
