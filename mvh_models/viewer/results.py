"""Result files: Gaussians, point clouds, meshes and previews, alone or as a run or result folder holds them."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

import numpy as np
import torch
import trimesh

from mvh_models.errors import UserError
from mvh_models.geometry.mesh import Mesh
from mvh_models.io.arrays import reading
from mvh_models.io.images import read_image
from mvh_models.io.ply import read_gaussians, read_header, read_surfels
from mvh_models.viewer.captures import NO_FACES
from mvh_models.viewer.content import Content, Shape

SHAPES, PICTURES = (".ply", ".glb", ".obj"), (".png", ".jpg")
MAX_BYTES = 500_000_000


def _read_with_trimesh(path: Path) -> Shape:
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is over {MAX_BYTES // 10**6} MB, which is more than the viewer takes. Thin it out.")
    try:
        scene = trimesh.load_scene(path, process=False)
        clouds = [part for part in scene.geometry.values() if isinstance(part, trimesh.PointCloud)]
        if not clouds:
            return scene.to_mesh()
    except Exception as error:  # trimesh's readers raise whatever a broken file happens to cause.
        raise UserError(f"Cannot read {path} as a mesh or a point cloud ({error!r:.100}).") from error
    points, colours = torch.tensor(np.array(clouds[0].vertices), dtype=torch.float32), np.array(clouds[0].colors)
    return Mesh(points, NO_FACES, torch.tensor(colours[:, :3]) / 255 if colours.size else torch.full_like(points, 0.5))


def read_shape(path: Path) -> Shape:
    with reading(path):
        header = read_header(path) if path.suffix.lower() == ".ply" else ""
    if " scale_2" in header:
        return read_gaussians(path)
    return read_surfels(path).as_gaussians() if " scale_1" in header else _read_with_trimesh(path)


class Results:
    def __init__(self, path: Path) -> None:
        self.path = path
        if path.is_file() and path.suffix.lower() not in SHAPES + PICTURES:
            raise UserError(f"{path} is not a file that the viewer shows: {', '.join(SHAPES + PICTURES)}.")
        self.folder = path.parent if path.is_file() else path / "previews" if (path / "config.yaml").is_file() else path

    def changed(self, item: str) -> float:
        with suppress(FileNotFoundError):  # A run may be moving it aside.
            return (self.folder / item).stat().st_mtime
        return 0

    def items(self) -> Sequence[str]:
        """Previews that are newer than the last result, that result's shapes, and then the rest, newest first."""
        if self.path.is_file():
            return [self.path.name]
        names = (file.name for file in self.folder.glob("[!.]*") if file.suffix.lower() in SHAPES + PICTURES)
        by_age = sorted(names, key=lambda name: (self.changed(name), name), reverse=True)
        shapes = sorted(name for name in by_age if Path(name).suffix.lower() in SHAPES)
        return list(dict.fromkeys([*takewhile(lambda name: name.startswith("step-"), by_age), *shapes, *by_age]))

    def frames(self, item: str) -> Sequence[str]:
        return [item]

    def content(self, item: str, frame: int) -> Content:
        path, preview = self.folder / item, self.folder / "preview.png"
        if (suffix := path.suffix.lower()) in PICTURES:
            return Content(picture=read_image(path))
        picture = read_image(preview) if preview.is_file() and self.path.is_dir() else None
        up = torch.tensor([0.0, 1, 0]) if suffix == ".glb" else None  # The format's own.
        return Content({path.stem: read_shape(path)}, picture=picture, up=up)
