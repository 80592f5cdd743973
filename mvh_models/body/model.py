"""Posing a parametric body through `smplx`."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from jaxtyping import Float
from smplx.lbs import batch_rodrigues, lbs
from torch import Tensor, nn
from torch.nn.functional import pad

from mvh_models.errors import UserError
from mvh_models.geometry.precision import full_precision
from mvh_models.io.arrays import read_arrays

OPEN_BODY_FILE = Path(__file__).with_name("open_body.npz")
JOINT_COUNTS = {"open": 55, "smplx": 55, "smpl": 24}
SOURCES = {"smplx": "https://smpl-x.is.tue.mpg.de", "smpl": "https://smpl.is.tue.mpg.de"}
_REQUIRED = ("v_template", "f", "shapedirs", "posedirs", "J_regressor", "kintree_table", "weights")
_HANDS = ("hands_componentsl", "hands_componentsr")


@dataclass(frozen=True)
class BodyParams:
    """Axis-angle parameters in `smplx`'s convention, one row per frame, with a flat hand mean."""

    model: str
    """The body they belong to: open, smplx or smpl."""
    betas: Float[Tensor, "frames betas"]
    global_orient: Float[Tensor, "frames 3"]
    body_pose: Float[Tensor, "frames angles"]
    transl: Float[Tensor, "frames 3"]
    left_hand_pose: Float[Tensor, "frames hand"] | None = None
    """45 angles, or fewer PCA coefficients."""
    right_hand_pose: Float[Tensor, "frames hand"] | None = None
    jaw_pose: Float[Tensor, "frames 3"] | None = None
    expression: Float[Tensor, "frames expressions"] | None = None
    anchor: Literal["smplx", "origin", "pelvis"] = "smplx"
    """What `transl` is: `smplx`'s shift after turning about the pelvis, EasyMocap's after turning about the origin, or
    the pelvis's position. Converting takes the body's shape, so `Body.standardised` does it."""


@dataclass(frozen=True)
class PosedBody:
    vertices: Float[Tensor, "frames vertices 3"]
    joints: Float[Tensor, "frames joints 3"]


class Body(nn.Module):
    """The open body, SMPL-X or SMPL. We read the arrays ourselves because `smplx`'s classes unpickle freely."""

    template: Tensor
    faces: Tensor
    shape_basis: Tensor
    expression_basis: Tensor
    pose_basis: Tensor
    joint_regressor: Tensor
    parents: Tensor
    weights: Tensor
    hand_basis: Tensor

    def __init__(self, name: str, arrays: dict[str, Any]) -> None:
        super().__init__()
        self.name = name
        shapes, poses = arrays["shapedirs"], arrays["posedirs"]
        # SMPL-X 1.1 has 300 shapes and then 100 expressions; 1.0 has ten of each.
        first_expression = shapes.shape[-1] if name == "smpl" else 300 if shapes.shape[-1] >= 400 else 10
        if not poses.any():  # One row of zeros broadcasts, which spares the largest product.
            poses = poses[:1]
        floats = {
            "template": arrays["v_template"],
            "shape_basis": _without_padding(shapes[..., :first_expression]),
            "expression_basis": _without_padding(shapes[..., first_expression:]),
            "pose_basis": poses.reshape(-1, poses.shape[-1]).T,
            "joint_regressor": arrays["J_regressor"],
            "weights": arrays["weights"],
            "hand_basis": np.zeros((2, 0, 45)) if name == "smpl" else np.stack([arrays[key] for key in _HANDS]),
        }
        integers = {"faces": arrays["f"], "parents": [-1, *arrays["kintree_table"][0, 1:].tolist()]}
        for group, dtype in ((floats, np.float32), (integers, np.int64)):
            for key, value in group.items():
                self.register_buffer(key, torch.from_numpy(np.array(value, dtype, order="C")), persistent=False)

    @full_precision
    def standardised(self, params: BodyParams) -> BodyParams:
        """The same pose with `transl` as `smplx` takes it."""
        if params.model != self.name:
            raise UserError(f"These parameters belong to the {params.model} body and cannot pose the {self.name} body.")
        if params.betas.shape[1] > self.shape_basis.shape[-1]:
            raise UserError(f"The {self.name} file has {self.shape_basis.shape[-1]} shapes, fewer than `betas`.")
        if params.anchor == "smplx":
            return params
        shapes = torch.einsum("v,vcb->bc", self.joint_regressor[0], self.shape_basis[..., : params.betas.shape[1]])
        pelvis = self.joint_regressor[0] @ self.template + params.betas @ shapes
        turned = (batch_rodrigues(params.global_orient) @ pelvis[..., None])[..., 0]
        shift = turned - pelvis if params.anchor == "origin" else -pelvis
        return replace(params, transl=params.transl + shift, anchor="smplx")

    @full_precision
    def forward(self, params: BodyParams, offsets: Float[Tensor, "vertices 3"] | None = None) -> PosedBody:
        """Pose the body. `offsets` move rest-pose vertices, as clothes do, and leave the joints in place."""
        params = self.standardised(params)
        coefficients, basis = params.betas, self.shape_basis[..., : params.betas.shape[1]]
        if params.expression is not None:
            count = min(params.expression.shape[1], self.expression_basis.shape[-1])
            coefficients = torch.cat([coefficients, params.expression[:, :count]], -1)
            basis = torch.cat([basis, self.expression_basis[..., :count]], -1)
        template = self.template
        if offsets is not None:
            template = template + offsets * (self.joint_regressor == 0).all(0)[:, None]
        pose = self.full_pose(params)
        vertices, joints = lbs(
            coefficients, pose, template, basis, self.pose_basis, self.joint_regressor, self.parents, self.weights
        )
        return PosedBody(vertices + params.transl[:, None], joints + params.transl[:, None])

    def full_pose(self, params: BodyParams) -> Float[Tensor, "frames angles"]:
        expected = 69 if self.name == "smpl" else 63
        if params.body_pose.shape[1] != expected:
            raise UserError(f"`body_pose` has {params.body_pose.shape[1]} values; {self.name} takes {expected}.")
        parts = [params.global_orient, params.body_pose]
        if self.name != "smpl":
            still = params.body_pose.new_zeros(len(params.body_pose), 45)
            parts.append(pad(still[:, :3] if params.jaw_pose is None else params.jaw_pose, (0, 6)))  # Eyes ahead.
            for hand, basis in zip((params.left_hand_pose, params.right_hand_pose), self.hand_basis, strict=True):
                hand = still if hand is None else hand
                parts.append(hand if hand.shape[1] == 45 else hand @ basis[: hand.shape[1]])
        return torch.cat(parts, -1)


def _without_padding(basis: np.ndarray) -> np.ndarray:
    used = np.flatnonzero(basis.any((0, 1)))
    return basis[..., : used.max(initial=-1) + 1]


def body_files(models: str | Path) -> list[Path]:
    folder = Path(models).expanduser()
    if not folder.is_dir():
        raise UserError(f"body.models={models} is not a folder. Give the folder that holds the SMPL or SMPL-X files.")
    return [path for depth in range(4) for path in sorted(folder.glob("*/" * depth + "*"))]


def find_body_file(name: str, models: str | Path) -> Path | None:
    """The neutral file of `smplx` or `smpl` under a folder, by any of the names it is distributed under."""
    prefixes = ("smplx_neutral",) if name == "smplx" else ("smpl_neutral", "basicmodel_neutral")
    named = (path for path in body_files(models) if path.name.lower().startswith(prefixes))
    return next((path for path in named if path.suffix.lower() in (".npz", ".pkl")), None)


@cache
def _read_body(name: str, path: Path) -> Body:
    required = _REQUIRED if name == "smpl" else _REQUIRED + _HANDS
    arrays = read_arrays(path, required)
    if missing := [key for key in required if key not in arrays]:
        raise UserError(f"{path} is not a whole {name} model: it lacks {', '.join(missing)}. Download it again.")
    joints = arrays["weights"].shape[-1]
    if joints != JOINT_COUNTS[name]:
        raise UserError(f"{path} has {joints} joints, but {name} has {JOINT_COUNTS[name]}. It is another model's file.")
    return Body(name, arrays)


def load_body(name: str = "open", models: str | Path | None = None) -> Body:
    """The bundled open body, or `smplx` or `smpl` from the user's folder of model files."""
    if name == "open":
        return _read_body(name, OPEN_BODY_FILE)
    if name not in SOURCES:
        raise UserError(f"There is no body model {name!r}. Choose from {', '.join(JOINT_COUNTS)}.")
    path = find_body_file(name, models) if models is not None else None
    if path is None:
        raise UserError(
            f"{name.upper()}_NEUTRAL.npz or .pkl was not found. Get it from {SOURCES[name]} and set body.models=DIR."
        )
    return _read_body(name, path)


def load_user_bodies(models: str | Path) -> dict[str, Body]:
    """Every model in the user's folder; a folder with none is an error."""
    bodies = {name: load_body(name, models) for name in SOURCES if find_body_file(name, models)}
    if not bodies:
        raise UserError(f"body.models={models} holds neither SMPLX_NEUTRAL nor SMPL_NEUTRAL (.npz or .pkl).")
    return bodies
