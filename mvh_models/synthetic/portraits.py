"""A contact sheet of procedural people, each from the front."""

from collections.abc import Sequence

import numpy as np
import torch
from jaxtyping import UInt8

from mvh_models.body.skeleton import JOINT
from mvh_models.geometry.camera import Camera, intrinsics, look_at
from mvh_models.synthetic.rigs import UP
from mvh_models.synthetic.session import plan_session
from mvh_models.synthetic.settings import SynthSettings

WIDTH, HEIGHT, COLUMNS = 200, 320, 8
DISTANCE = 4.5


def _portrait(number: int, settings: SynthSettings) -> UInt8[np.ndarray, "h w 3"]:
    session = plan_session(number, settings)
    moment, scene = next(session.scenes())
    joints = torch.from_numpy(session.takes[moment.take].joints[moment.frame])
    left = torch.nn.functional.normalize((joints[JOINT["left_hip"]] - joints[JOINT["right_hip"]]) * (1 + UP), dim=0)
    middle = (scene.mesh.vertices.amin(0) + scene.mesh.vertices.amax(0)) / 2
    pose = look_at(middle + DISTANCE * (0.92 * torch.linalg.cross(left, UP) + 0.35 * left + 0.15 * UP), middle, UP)
    slopes = Camera(intrinsics(1, 0, 0), pose, WIDTH, HEIGHT).project(scene.mesh.vertices)[0].abs().amax(0)
    focal = min(float((0.47 * torch.tensor([WIDTH, HEIGHT]) / slopes).min()), HEIGHT * DISTANCE / 1.9)
    return scene.shoot(Camera(intrinsics(focal, WIDTH / 2, HEIGHT / 2), pose, WIDTH, HEIGHT)).image


def contact_sheet(numbers: Sequence[int], settings: SynthSettings) -> UInt8[np.ndarray, "h w 3"]:
    columns = min(len(numbers), COLUMNS)
    tiles = [_portrait(number, settings) for number in numbers]
    tiles += [np.zeros_like(tiles[0])] * (-len(tiles) % columns)
    return np.vstack([np.hstack(tiles[start : start + columns]) for start in range(0, len(tiles), columns)])
