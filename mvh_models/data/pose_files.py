"""SMPL and SMPL-X parameters in whatever file a user has: one frame or a sequence, axis-angle or matrices."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import numpy as np
import torch
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from mvh_models.body.clip import Clip, turn_to_y_up
from mvh_models.body.model import BodyParams
from mvh_models.body.skeleton import BODY_JOINTS
from mvh_models.config import Axis
from mvh_models.data.calibration import axis_vector
from mvh_models.errors import DataError
from mvh_models.io.arrays import read_arrays, read_value, reading

MAX_BYTES = 500_000_000
SUFFIXES = (".npz", ".npy", ".json", ".pkl")
WHOLE = ("poses", "pose", "full_pose", "fullpose", "thetas", "smpl_poses")
ROOT = ("Rh", "global_orient", "root_orient")
BODY = ("body_pose", "pose_body")
WHOLE_JOINTS, BODY_ONLY_JOINTS = (22, 24, 29, 52, 55), (21, 23)
"""29 stands for EasyMocap's 87 values, and 52 for SMPL-H."""
RATES = ("mocap_framerate", "mocap_frame_rate", "fps")
SHIFTS = ("trans", "transl", "Th", "root_pos")


def _trunk(orientations: Float[np.ndarray, "frames 3"]) -> Float[np.ndarray, "3"]:
    """The mean direction from the pelvis to the head."""
    return Rotation.from_rotvec(orientations[np.isfinite(orientations).all(1)]).apply([0, 1, 0]).mean(0)


@dataclass(frozen=True)
class PoseFile:
    params: BodyParams
    """Frames whose fit failed hold NaN."""
    up: Axis | None
    """Where the kind of file settles it."""
    fps: float

    def world_up(self, up: Axis | None = None) -> Float[np.ndarray, "3"]:
        """Unless known, the direction in which the trunk mostly points."""
        if known := up or self.up:
            return axis_vector(known).numpy()
        return _trunk(self.params.global_orient.numpy())

    def clip(self) -> Clip:
        params, turn = self.params, turn_to_y_up(self.world_up())
        poses = torch.cat([params.global_orient, params.body_pose], 1).view(len(params.transl), -1, 3)[:, :BODY_JOINTS]
        sound = (poses.isfinite().all((1, 2)) & params.transl.isfinite().all(1)).numpy()
        rotations = poses.numpy()[sound].astype(float)
        rotations[:, 0] = (turn * Rotation.from_rotvec(rotations[:, 0])).as_rotvec()
        return Clip(rotations, turn.apply(params.transl.numpy()[sound]), self.fps)


def _entries(path: Path) -> Mapping[str, Any]:
    content = read_arrays(path) if path.suffix.lower() == ".npz" else read_value(path)
    if isinstance(content, Mapping):
        content = next(
            (content[key] for key in ("annots", "smpl", "smplx") if isinstance(content.get(key), list | dict)), content
        )
    if isinstance(content, list) and content and isinstance(content[0], Mapping):
        if len({person.get("id") for person in content}) > 1:
            raise ValueError(f"it holds {len(content)} people; keep one")
        return {key: [frame[key] for frame in content] for key in content[0]}
    return content if isinstance(content, Mapping) else {"poses": content}


def _first(entries: Mapping[str, Any], keys: tuple[str, ...]) -> np.ndarray | None:
    value = next((entries[key] for key in keys if entries.get(key) is not None), None)
    return (
        None if value is None else np.asarray(value.detach() if isinstance(value, torch.Tensor) else value, np.float32)
    )


def _are_matrices(values: np.ndarray) -> bool:
    if values.size == 0 or values.size % 9:
        return False
    matrices = values.reshape(-1, 3, 3)
    errors = np.abs(matrices @ matrices.mT - np.eye(3)).max((1, 2))
    return bool(np.isfinite(errors).any() and np.nanmax(errors) < 0.05)


def _axis_angles(values: np.ndarray, joints: tuple[int, ...]) -> Float[np.ndarray, "frames joints 3"]:
    """The last axes are one frame of any of the `joints` counts."""
    size = 9 if _are_matrices(values) else 3
    count = next((n // size for n in np.cumprod(values.shape[::-1]) if n / size in joints), None)
    if count is None:
        raise ValueError(f"rotations of shape {values.shape} are not axis-angles or matrices of {joints} joints")
    if size == 9:
        matrices = values.reshape(-1, 3, 3)
        sound, values = np.isfinite(matrices).all((1, 2)), np.full((len(matrices), 3), np.nan, np.float32)
        values[sound] = Rotation.from_matrix(matrices[sound]).as_rotvec()
    if np.abs(np.nan_to_num(values)).max() > 4 * np.pi:
        raise ValueError("its angles are too large for radians; convert degrees first")
    return values.reshape(-1, count, 3)


def _rotations(entries: Mapping[str, Any]) -> Float[np.ndarray, "frames joints 3"]:
    root, body, whole = (_first(entries, keys) for keys in (ROOT, BODY, WHOLE))
    if body is not None:
        rotations = np.insert(_axis_angles(body, BODY_ONLY_JOINTS), 0, 0, axis=1)
    elif whole is not None:
        rotations = _axis_angles(whole, WHOLE_JOINTS)
    else:
        raise ValueError(f"it holds no SMPL parameters under any of the names {', '.join(BODY + WHOLE)}")
    if root is not None:
        rotations[:, 0] = _axis_angles(root, (1,))[:, 0]
    return rotations


def _hands(entries: Mapping[str, Any], rotations: np.ndarray) -> list[np.ndarray | None]:
    flat = rotations.reshape(len(rotations), -1)
    if flat.shape[1] == 87:
        return [flat[:, 66:72], flat[:, 72:78]]
    joined = flat[:, -90:] if flat.shape[1] > 90 else _first(entries, ("pose_hand",))
    if joined is not None:
        return [*np.split(joined.reshape(len(flat), 90), 2, 1)]
    hands = (_first(entries, (f"{side}_hand_pose",)) for side in ("left", "right"))
    return [
        h if h is None else (_axis_angles(h, (15,)) if _are_matrices(h) else h).reshape(len(flat), -1) for h in hands
    ]


def _known_up(entries: Mapping[str, Any], rotations: np.ndarray) -> Axis | None:
    if "up" in entries:
        return next((axis for axis in get_args(Axis) if axis == str(entries["up"])), None)
    if "mocap_framerate" in entries or "mocap_frame_rate" in entries:
        return "z"
    # MVHumanNet's JSON is EasyMocap's, whose other users have worlds of their own.
    is_first_release = rotations.shape[1] == 29 and _trunk(rotations[:, 0])[2] < -0.3
    is_plus_plus = {"pose", "scale", "body_pose"} <= {*entries} or "body_model" in entries
    return "-z" if is_first_release or is_plus_plus else "y" if "root_pos" in entries else None


def read_pose_file(path: Path) -> PoseFile:
    if path.suffix.lower() not in SUFFIXES or not path.is_file():
        raise DataError(f"{path} is not a file of SMPL parameters. Give one that ends in {', '.join(SUFFIXES)}.")
    with reading(path):
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is over {MAX_BYTES // 10**6} MB")
        entries = _entries(path)
        rotations = _rotations(entries)
        frames, joints = rotations.shape[:2]
        if not np.isfinite(rotations).all((1, 2)).any():
            raise ValueError("no frame of it has finite angles, as happens where a fit failed")
        model = str(entries.get("body_model", "smpl" if joints == 24 else "smplx"))
        betas, shifts = _first(entries, ("betas", "shapes")), _first(entries, SHIFTS)
        betas = np.zeros(10, np.float32) if betas is None or joints == 52 else betas  # SMPL-H has shapes of its own.
        arrays = [
            np.broadcast_to(betas.reshape(-1, betas.shape[-1])[:, :10], (frames, min(betas.shape[-1], 10))),
            rotations[:, 0],
            rotations[:, 1 : 24 if model == "smpl" else BODY_JOINTS].reshape(frames, -1),
            np.broadcast_to(np.zeros(3, np.float32) if shifts is None else shifts.reshape(-1, 3), (frames, 3)),
            *_hands(entries, rotations),
        ]
        tensors: Any = [None if array is None else torch.tensor(array) for array in arrays]
        rate = _first(entries, RATES)
        return PoseFile(BodyParams(model, *tensors), _known_up(entries, rotations), 30 if rate is None else rate.item())
