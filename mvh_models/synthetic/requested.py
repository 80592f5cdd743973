"""The bodies that a request asks for: those of a file, or a standing one."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from mvh_models.body.model import SOURCES, Body, PosedBody, find_body_file, load_body
from mvh_models.config import BodySettings, PosedRequest
from mvh_models.data.bodies import on_body
from mvh_models.data.pose_files import PoseFile, read_pose_file
from mvh_models.errors import UserError
from mvh_models.geometry.batch import map_tensors
from mvh_models.synthetic.motion.keys import Arm, Key, Leg, still_pose

STANDING = Key(Arm(0.13, -0.46, 0.05), Arm(0.13, -0.46, 0.05), Leg(5, 10, 4), Leg(spread=2))


def _frames(file: PoseFile, request: PosedRequest, count: int) -> list[int]:
    usable = torch.cat([file.params.global_orient, file.params.body_pose], 1).isfinite().all(1)
    if request.frame is None:
        found = usable.nonzero()[:, 0].tolist()
        return [found[int((index + 0.5) * len(found) / count)] for index in range(count)]
    if request.frame >= len(usable) or not usable[request.frame]:
        raise UserError(
            f"frame={request.frame} is not a sound frame of {request.smpl}, which has 0 to {len(usable) - 1}."
        )
    return [request.frame] * count


def _up(file: PoseFile, request: PosedRequest) -> Float[Tensor, "3"]:
    direction = file.world_up(request.up)
    axis = int(np.abs(direction).argmax())
    name = "-" * bool(direction[axis] < 0) + "xyz"[axis]
    if not (request.up or file.up):
        if abs(direction[axis]) < 0.75:
            raise UserError(
                f"{request.smpl} does not say which way is up, and its person is not upright. Add up=y, z or -y."
            )
        print(f"Taking up={name}, the way the trunk points. Set up= if the person is not upright.")
    return torch.eye(3)[axis] * float(np.sign(direction[axis]))


def requested_bodies(
    request: PosedRequest, count: int, settings: BodySettings, model: str | None = None
) -> tuple[Body, list[PosedBody], Float[Tensor, "3"]]:
    """The body model, `count` posed bodies, and the up direction. The model is the file's own unless one is named."""
    file = read_pose_file(Path(request.smpl)) if request.smpl else PoseFile(still_pose(STANDING), "y", 1)
    params = map_tensors(file.params, torch.nan_to_num)
    params = replace(params, transl=torch.zeros_like(params.transl))
    if model:
        params = on_body(params, model)
    elif params.model in SOURCES and (
        settings.stand_in or not (settings.models and find_body_file(params.model, settings.models))
    ):
        print(f"The pose goes on the open body; body.models=DIR with the {params.model.upper()} file keeps its shape.")
        params = on_body(params, "open")
    body, frames = load_body(params.model, settings.models), _frames(file, request, count)
    if len(params.transl) > 1 and request.frame is None:
        print(f"Using frame {', '.join(map(str, frames))} of {len(params.transl)}.")
    posed = {frame: body(map_tensors(params, lambda rows, f=frame: rows[f : f + 1])) for frame in set(frames)}  # type: ignore[misc]
    return body, [posed[frame] for frame in frames], _up(file, request)
