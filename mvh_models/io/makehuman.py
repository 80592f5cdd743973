"""MakeHuman's clothes files: a `.mhclo` that ties an OBJ mesh to the base mesh, and a `.mhmat` that names a texture."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int

from mvh_models.io.arrays import reading
from mvh_models.io.images import read_rgba

BASE_VERTICES = 19_158
DECIMETRE = 0.1
MAX_BYTES = 50_000_000


@dataclass(frozen=True)
class Mhclo:
    """A vertex is the weighted sum of three of the base mesh, plus an offset in MakeHuman's rest pose."""

    tags: set[str]
    anchors: Int[np.ndarray, "n 3"]
    weights: Float[np.ndarray, "n 3"]
    offsets: Float[np.ndarray, "n 3"]
    """In metres, like the lengths in `scales`."""
    scales: dict[int, tuple[int, int, float]]
    """By axis: two base vertices, and their distance on the body for which the offsets were made."""
    hidden: Int[np.ndarray, "hidden"]
    """The base vertices that it covers."""
    faces: Int[np.ndarray, "faces 3"]
    uv: Float[np.ndarray, "faces 3 2"]
    texture: np.ndarray
    """(h, w, 4) uint8."""


def _lines(path: Path) -> list[list[str]]:
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"it is over {MAX_BYTES // 10**6} MB")
    lines = map(str.split, path.read_text(encoding="utf-8-sig", errors="replace").splitlines())
    return [words for words in lines if words and not words[0].startswith(("#", "//"))]


def _beside(path: Path, words: list[str]) -> Path:
    """Only the base name counts: these files often hold the paths of their author's machine."""
    return path.with_name(re.split(r"[/\\]", " ".join(words))[-1])


def _read_obj(path: Path) -> tuple[np.ndarray, np.ndarray]:
    with reading(path):
        lines = _lines(path)
        uv = np.array([words[1:3] for words in lines if words[0] == "vt"], np.float32)
        polygons = [[corner.split("/")[:2] for corner in words[1:]] for words in lines if words[0] == "f"]
        corners = np.array([[p[0], p[i], p[i + 1]] for p in polygons for i in range(1, len(p) - 1)], int) - 1
        return corners[..., 0], uv[corners[..., 1]]


def _read_texture(path: Path) -> np.ndarray:
    with reading(path):
        entries = {words[0].lower(): words[1:] for words in _lines(path)}
        if "diffusetexture" in entries:
            return read_rgba(_beside(path, entries["diffusetexture"]))
        return (np.array([[[*entries["diffusecolor"][:3], 1]]], float) * 255).astype(np.uint8)


def read_mhclo(path: Path) -> Mhclo:
    with reading(path):
        entries: dict[str, list[str]] = {}
        tags, rows, hidden = set(), [], ""
        for words in _lines(path):
            if not words[0].isdigit():
                entries[words[0]] = words[1:]
                tags |= {" ".join(words[1:]).lower()} if words[0] == "tag" else set()
            elif "delete_verts" in entries:
                hidden += " " + " ".join(words)
            else:
                rows.append(words if len(words) > 1 else [*words * 3, "1", *"00000"])
        table = np.array(rows, np.float32).reshape(len(rows), 9)
        spans = [
            range(int(a), min(int(b or a) + 1, BASE_VERTICES)) for a, b in re.findall(r"(\d+)(?: - (\d+))?", hidden)
        ]
        given = {axis: entries[f"{name}_scale"] for axis, name in enumerate("xyz") if f"{name}_scale" in entries}
        scales = {axis: (int(a), int(b), float(length) * DECIMETRE) for axis, (a, b, length) in given.items()}
        faces, uv = _read_obj(_beside(path, entries["obj_file"]))
        if entries.get("basemesh") != ["hm08"] or table[:, :3].max() >= BASE_VERTICES or faces.max() >= len(table):
            raise ValueError("it does not tie every vertex of its mesh to MakeHuman's base mesh hm08")
        return Mhclo(
            tags=tags,
            anchors=table[:, :3].astype(int),
            weights=table[:, 3:6],
            offsets=table[:, 6:] * DECIMETRE,
            scales=scales,
            hidden=np.array([vertex for span in spans for vertex in span], int),
            faces=faces,
            uv=uv,
            texture=_read_texture(_beside(path, entries["material"])),
        )
