"""Gaussians in the PLY layout of 3D Gaussian Splatting: one binary table of floats."""

import re
from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import normalize

from mvh_models.errors import UserError
from mvh_models.geometry.gaussians import Gaussians

FORMAT = "format binary_little_endian 1.0"
MAX_HEADER = 65536
SH_CONSTANT = 0.28209479177387814
FIELDS = ["x", "y", "z", "nx", "ny", "nz", "f_dc_0", "f_dc_1", "f_dc_2", "opacity"]
FIELDS += ["scale_0", "scale_1", "scale_2", "rot_0", "rot_1", "rot_2", "rot_3"]


def write_gaussians(path: str | Path, gaussians: Gaussians) -> None:
    """Colour is the degree-0 harmonic, opacity a logit and scale a logarithm. Features are not kept."""
    columns = [
        gaussians.means,
        torch.zeros_like(gaussians.means),
        (gaussians.colours[:, :3] - 0.5) / SH_CONSTANT,
        gaussians.opacities.logit(1e-6)[:, None],
        gaussians.scales.log(),
        normalize(gaussians.rotations, dim=-1),
    ]
    table = torch.cat(columns, -1).detach().float().cpu().numpy()
    header = ["ply", FORMAT, f"element vertex {len(table)}", *(f"property float {name}" for name in FIELDS)]
    Path(path).write_bytes("\n".join([*header, "end_header\n"]).encode() + table.astype("<f4").tobytes())


def read_gaussians(path: str | Path) -> Gaussians:
    """Harmonics above degree 0 are left out."""
    with Path(path).open("rb") as stream:
        start = re.match(rb"ply\r?\n.*?end_header\r?\n", stream.read(MAX_HEADER), re.DOTALL)
    header = start[0].decode("latin1") if start else ""
    count = re.search(r"^element vertex (\d+)", header, re.MULTILINE)
    names = re.findall(r"^property float(?:32)? (\w+)", header, re.MULTILINE)
    wanted = FIELDS[:3] + FIELDS[6:]
    if not count or FORMAT not in header or not set(wanted) <= set(names):
        raise UserError(f"{path} is not a binary PLY file with the fields of 3D Gaussians ({', '.join(wanted)}).")
    if Path(path).stat().st_size != len(header) + 4 * len(names) * int(count[1]):
        raise UserError(f"{path} is cut short, or holds more than {count[1]} rows of floats.")
    rows = np.fromfile(path, "<f4", offset=len(header)).reshape(-1, len(names))
    table = torch.from_numpy(rows[:, [names.index(name) for name in wanted]])
    means, harmonics, logits, log_scales, rotations = table.split([3, 3, 1, 3, 4], -1)
    return Gaussians(means, rotations, log_scales.exp(), logits[:, 0].sigmoid(), harmonics * SH_CONSTANT + 0.5)
