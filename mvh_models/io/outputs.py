"""Writing a model's results without losing earlier ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from mvh_models.geometry.gaussians import Gaussians
from mvh_models.geometry.mesh import Mesh, TexturedMesh
from mvh_models.geometry.surfels import Surfels
from mvh_models.io.atomic import atomic, write_json
from mvh_models.io.images import write_image
from mvh_models.io.meshes import material_text, obj_text, write_glb
from mvh_models.io.ply import write_gaussians, write_mesh
from mvh_models.io.video import Video, write_video


@dataclass(frozen=True)
class Arrays:
    """The content of an NPZ file."""

    named: dict[str, np.ndarray]


Outputs = dict[
    str, Arrays | Gaussians | Surfels | Mesh | TexturedMesh | Video | Tensor | np.ndarray | str | dict[str, Any]
]


def mesh_files(stem: str, mesh: TexturedMesh) -> Outputs:
    """A GLB file, and an OBJ file with its material and texture."""
    texts = {f"{stem}.obj": obj_text(mesh, stem), f"{stem}.mtl": material_text(stem)}
    return {f"{stem}.glb": mesh, **texts, f"{stem}.png": mesh.texture}


def set_aside(folder: Path, names: list[str]) -> None:
    """Move those of `names` that exist into a new `earlier-N` folder."""
    if existing := [name for name in dict.fromkeys(names) if (folder / name).exists()]:
        aside = next(path for number in count(1) if not (path := folder / f"earlier-{number}").exists())
        for name in existing:
            (aside / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).rename(aside / name)
        print(f"Moved the earlier {', '.join(existing)} to {aside}")


def write_outputs(folder: Path, outputs: Outputs, outdated: Sequence[str] = ()) -> list[Path]:
    """`outdated` names earlier results that go aside with those that `outputs` replace."""
    set_aside(folder, [*outputs, *outdated])
    for name, output in outputs.items():
        with atomic(folder / name) as path:
            if isinstance(output, Gaussians | Surfels):
                write_gaussians(path, output)
            elif isinstance(output, Mesh):
                write_mesh(path, output)
            elif isinstance(output, TexturedMesh):
                write_glb(path, output)
            elif isinstance(output, str):
                path.write_text(output, encoding="utf-8")
            elif isinstance(output, np.ndarray):
                np.save(path, output, allow_pickle=False)
            elif isinstance(output, Arrays):
                np.savez(path, allow_pickle=False, **output.named)
            elif isinstance(output, Video):
                write_video(path, output)
            elif isinstance(output, dict):
                write_json(path, output)
            else:
                write_image(path, output)
    return [folder / name for name in outputs]
