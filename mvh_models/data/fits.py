"""Body fits and keypoints in the forms that several layouts share."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import roma
import torch
from jaxtyping import Float
from torch import Tensor

from mvh_models.body.model import BodyParams
from mvh_models.config import Axis
from mvh_models.io.arrays import read_arrays, read_value, reading

_REQUIRED = ("betas", "global_orient", "body_pose", "transl")
# Eye poses are left out: those of MVHumanNet++ are implausible.
_OPTIONAL = ("left_hand_pose", "right_hand_pose", "jaw_pose", "expression")


def _params(model: str, values: Mapping[str, Any]) -> BodyParams | None:
    """None for a failed fit, which datasets mark with NaN."""
    rows: dict[str, Any] = {k: torch.as_tensor(v).detach().float().reshape(1, -1) for k, v in values.items()}
    return BodyParams(model, **rows) if all(row.isfinite().all() for row in rows.values()) else None


def read_smplx_fit(path: Path | None, model: str) -> BodyParams | None:
    """An NPZ file with the arguments of `smplx`."""
    if path is None:
        return None
    arrays = read_arrays(path)
    with reading(path):
        values = {key: arrays[key] for key in _REQUIRED} | {key: arrays[key] for key in _OPTIONAL if key in arrays}
        return _params(str(arrays.get("body_model", model)), values)


def _first_person(path: Path) -> Any:
    content = read_value(path)
    people = content.get("annots", [content]) if isinstance(content, dict) else content
    return people[0] if len(people) else None


def read_easymocap_fit(path: Path | None) -> BodyParams | None:
    """`Rh`, `Th`, `shapes`, and `poses` with 72 values for SMPL or 87 for SMPL-X."""
    if path is None:
        return None
    with reading(path):
        if (fit := _first_person(path)) is None:
            return None
        poses = torch.as_tensor(fit["poses"]).flatten()
        if len(poses) not in (72, 87) or poses[:3].abs().max() > 1e-6:
            raise ValueError(f"`poses` must have 72 or 87 values, the first three zero; it has {len(poses)}")
        values = {"betas": fit["shapes"], "global_orient": fit["Rh"], "transl": fit["Th"], "body_pose": poses[3:]}
        if len(poses) == 87:
            values |= dict(zip(("body_pose", *_OPTIONAL[:3]), poses[3:81].split([63, 6, 6, 3]), strict=True))
            values |= {"expression": fit["expression"]} if "expression" in fit else {}
        params = _params("smplx" if len(poses) == 87 else "smpl", values)
    return params and replace(params, anchor="origin")


def read_matrix_fit(path: Path | None) -> BodyParams | None:
    """MVHumanNet's SMPL pickles: rotation matrices, and world joints in place of a translation."""
    if path is None:
        return None
    arrays = read_arrays(path)
    with reading(path):
        values = {key: roma.rotmat_to_rotvec(arrays[key].detach()) for key in ("global_orient", "body_pose")}
        params = _params("smpl", values | {"betas": arrays["betas"], "transl": arrays["joints"][0, 0]})
    return params and replace(params, anchor="pelvis")


def read_keypoints(path: Path | None) -> Float[Tensor, "25 4"] | None:
    """EasyMocap's list of people, whose first 25 `keypoints3d` are BODY_25."""
    if path is None:
        return None
    with reading(path):
        person = _first_person(path)
        return None if person is None else torch.tensor(person["keypoints3d"][:25], dtype=torch.float32).view(25, 4)


def fit_arrays(params: BodyParams, frame: int, up: Axis | None) -> dict[str, np.ndarray]:
    """One frame, as `read_smplx_fit` and `read_pose_file` take it."""
    rows = {key: value[frame, None].numpy() for key, value in vars(params).items() if isinstance(value, Tensor)}
    return rows | {"body_model": np.array(params.model), "up": np.array(up or "unknown")}
