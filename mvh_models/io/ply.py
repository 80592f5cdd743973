"""Binary PLY files: Gaussians and surfels in the layout of 3D Gaussian Splatting, and coloured meshes and points."""

import re
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from mvh_models.errors import UserError
from mvh_models.geometry.gaussians import Gaussians
from mvh_models.geometry.mesh import Mesh
from mvh_models.geometry.surfels import SH_CONSTANT, Surfels, from_harmonics, to_harmonics

FORMAT = "format binary_little_endian 1.0"
MAX_HEADER, MAX_ROWS, MAX_BYTES = 65536, 20_000_000, 2_000_000_000
FIELDS = ["x", "y", "z", "nx", "ny", "nz", "f_dc_0", "f_dc_1", "f_dc_2", "opacity"]
FIELDS += ["scale_0", "scale_1", "scale_2", "rot_0", "rot_1", "rot_2", "rot_3"]
DEGREE_ONE = [f"f_rest_{index}" for index in range(9)]


def _write(path: str | Path, header: list[str], *tables: np.ndarray) -> None:
    text = "\n".join(["ply", FORMAT, *header, "end_header\n"])
    Path(path).write_bytes(b"".join([text.encode(), *(table.tobytes() for table in tables)]))


def write_gaussians(path: str | Path, gaussians: Gaussians | Surfels) -> None:
    """Colour is in harmonics, opacity a logit and scale a logarithm. Features are not kept."""
    harmonics, scales, names = (gaussians.colours[:, :3] - 0.5) / SH_CONSTANT, gaussians.scales, FIELDS
    if isinstance(gaussians, Surfels):
        rest = to_harmonics(gaussians.colours, gaussians.sheen)[:, :3, 1:].flatten(1)
        harmonics, scales = torch.cat([harmonics, rest], -1), gaussians.as_gaussians().scales
        names = FIELDS[:9] + DEGREE_ONE + FIELDS[9:]
    columns = [
        gaussians.means,
        torch.zeros_like(gaussians.means),
        harmonics,
        gaussians.opacities.logit(1e-6)[:, None],
        scales.log(),
        normalize(gaussians.rotations, dim=-1),
    ]
    table = torch.cat(columns, -1).detach().float().cpu().numpy()
    _write(path, [f"element vertex {len(table)}", *(f"property float {name}" for name in names)], table.astype("<f4"))


def read_header(path: str | Path) -> str:
    """Empty for a file of another kind."""
    with Path(path).open("rb") as stream:
        start = re.match(rb"ply\r?\n.*?end_header\r?\n", stream.read(MAX_HEADER), re.DOTALL)
    header = start[0].decode("latin1") if start else ""
    rows = sum(float(count) for count in re.findall(r"^element \w+ (\d+)", header, re.MULTILINE))
    if rows > MAX_ROWS or Path(path).stat().st_size > MAX_BYTES:
        raise UserError(f"{path} has over {MAX_ROWS // 10**6} million rows or {MAX_BYTES // 10**9} GB. Thin it out.")
    return header


def _read_columns(path: str | Path, wanted: list[str], kind: str) -> tuple[Tensor, list[str]]:
    """The wanted columns of a file's one table of floats, and the names of all."""
    header = read_header(path)
    count = re.search(r"^element vertex (\d+)", header, re.MULTILINE)
    names = re.findall(r"^property float(?:32)? (\w+)", header, re.MULTILINE)
    if not count or FORMAT not in header or not set(wanted) <= set(names):
        raise UserError(f"{path} is not a binary PLY file with the fields of {kind} ({', '.join(wanted)}).")
    if Path(path).stat().st_size != len(header) + 4 * len(names) * int(count[1]):
        raise UserError(f"{path} is cut short, or holds more than {count[1]} rows of floats.")
    rows = np.fromfile(path, "<f4", offset=len(header)).reshape(-1, len(names))
    return torch.from_numpy(rows[:, [names.index(name) for name in wanted]]), names


def read_gaussians(path: str | Path) -> Gaussians:
    """Harmonics above degree 0 are left out."""
    table, _ = _read_columns(path, FIELDS[:3] + FIELDS[6:], "3D Gaussians")
    means, harmonics, logits, log_scales, rotations = table.split([3, 3, 1, 3, 4], -1)
    return Gaussians(means, rotations, log_scales.exp(), logits[:, 0].sigmoid(), harmonics * SH_CONSTANT + 0.5)


def read_surfels(path: str | Path) -> Surfels:
    """Also those of 2D Gaussian Splatting, which have two scales. Harmonics above degree 1 are left out."""
    table, names = _read_columns(path, [name for name in FIELDS[:3] + FIELDS[6:] if name != "scale_2"], "surfels")
    means, constant, logits, log_scales, rotations = table.split([3, 3, 1, 2, 4], -1)
    each, linear = sum(name.startswith("f_rest_") for name in names) // 3, torch.zeros(len(table), 3, 3)
    if each:
        wanted = [f"f_rest_{channel * each + order}" for channel in range(3) for order in range(3)]
        linear = _read_columns(path, wanted, "surfels")[0].view(-1, 3, 3)
    colours = from_harmonics(torch.cat([constant[..., None], linear], -1))
    return Surfels(means, rotations, log_scales.exp(), logits[:, 0].sigmoid(), *colours)


def write_mesh(path: str | Path, mesh: Mesh) -> None:
    """With its vertices' colours. A mesh without faces is a point cloud."""
    assert mesh.colours is not None
    vertices = np.empty(len(mesh.vertices), [("position", "<f4", 3), ("colour", "u1", 3)])
    vertices["position"], vertices["colour"] = mesh.vertices.cpu(), (mesh.colours.clamp(0, 1) * 255).round().cpu()
    faces = np.empty(len(mesh.faces), [("count", "u1"), ("corners", "<i4", 3)])
    faces["count"], faces["corners"] = 3, mesh.faces.cpu()
    header = [f"element vertex {len(vertices)}", *(f"property float {axis}" for axis in "xyz")]
    header += [f"property uchar {name}" for name in ("red", "green", "blue")]
    header += [f"element face {len(faces)}", "property list uchar int vertex_indices"] if len(faces) else []
    _write(path, header, vertices, faces)
