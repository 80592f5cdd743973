"""Gaussians in the PLY layout of 3D Gaussian Splatting."""

from pathlib import Path

import numpy as np
import torch
from numpy.lib.recfunctions import structured_to_unstructured, unstructured_to_structured
from plyfile import PlyData, PlyElement, PlyParseError
from torch.nn.functional import normalize

from mvh_models.errors import UserError
from mvh_models.geometry.gaussians import Gaussians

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
    rows = unstructured_to_structured(table, np.dtype([(name, "<f4") for name in FIELDS]))
    PlyData([PlyElement.describe(rows, "vertex")]).write(str(path))


def read_gaussians(path: str | Path) -> Gaussians:
    """Harmonics above degree 0 are left out."""
    try:
        rows = PlyData.read(str(path))["vertex"].data[FIELDS[:3] + FIELDS[6:]]
    except (OSError, KeyError, ValueError, PlyParseError) as error:
        raise UserError(f"{path} is not a PLY file of Gaussians: {error}") from error
    table = torch.from_numpy(structured_to_unstructured(rows, np.float32, copy=True))
    means, harmonics, logits, log_scales, rotations = table.split([3, 3, 1, 3, 4], -1)
    return Gaussians(means, rotations, log_scales.exp(), logits[:, 0].sigmoid(), harmonics * SH_CONSTANT + 0.5)
