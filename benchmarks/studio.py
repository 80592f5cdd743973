"""Filming a procedural person, or a board, with a rig whose calibration is known."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

from mvh_models.annotate.rig import Lens, easymocap_files
from mvh_models.annotate.triangulation import projected
from mvh_models.data.openpose import PLACES
from mvh_models.geometry.camera import look_at
from mvh_models.io.video import Video, write_video
from mvh_models.synthetic.motion.recordings import open_library
from mvh_models.synthetic.session import plan_session
from mvh_models.synthetic.settings import SynthSettings
from mvh_models.synthetic.staging import stage

UP = torch.tensor([0.0, 0, -1])


def ring(
    count: int = 4,
    size: tuple[int, int] = (160, 200),
    radius: float = 3.0,
    target: tuple[float, ...] = (0.0, 0, -0.9),
    spread: float = 360,
) -> list[Lens]:
    lenses = []
    for index in range(count):
        turn = np.radians(spread * index / count + 10)
        place = torch.tensor([radius * np.cos(turn), radius * np.sin(turn), -1.2 - 0.3 * (index % 2)]).float()
        K = np.array([[1.3 * size[1], 0, size[0] / 2], [0, 1.3 * size[1], size[1] / 2], [0, 0, 1]])
        pose = look_at(place, torch.tensor(target), UP).double().numpy()
        lenses.append(Lens(f"cam{index + 1:02d}", size, K, np.zeros(5), pose))
    return lenses


def performance(action: str) -> Any:
    """A take at 25 frames a second, in a world with -z up."""
    person, rng = plan_session(100_000, SynthSettings()).person, np.random.default_rng(0)
    return stage(person, open_library(None).perform(action, rng, person.girth), rng)


def seen(lenses: list[Lens], points: np.ndarray) -> np.ndarray:
    """(..., views, 25, 3) of (..., 25, 3)."""
    pixels = projected(np.stack([lens.projection for lens in lenses]), points).swapaxes(-2, -3)
    return np.concatenate([pixels, np.full_like(pixels[..., :1], 0.9)], -1)


def write_take(
    folder: Path, lenses: list[Lens], points: np.ndarray, starts: Sequence[int], skeleton: str = "body_25b"
) -> list[str]:
    """Videos whose grey level is the moment, keypoint files with a bystander in them, and the calibration."""
    (folder / "videos").mkdir(parents=True)
    bystander = points[0] + (1.0, 0.9, 0)
    for view, (lens, start) in enumerate(zip(lenses, starts, strict=True)):
        assert lens.size
        moments = range(start, len(points))
        frames = [np.full((*lens.size[::-1], 3), 4 * moment % 256, np.uint8) for moment in moments]
        write_video(folder / f"videos/{lens.name}.mp4", Video(frames, 25))
        (tree := folder / f"pose/{lens.name.upper()}_json").mkdir(parents=True)
        for number, moment in enumerate(moments):
            people = [seen(lenses, body)[view][PLACES[skeleton]] for body in (points[moment], bystander)]
            listed = [{"pose_keypoints_2d": person.ravel().tolist()} for person in people[:: (-1) ** number]]
            (tree / f"take2_{number:012d}_keypoints.json").write_text(json.dumps({"people": listed}))
    renamed = [replace(lens, name=f"cam_{index + 1}") for index, lens in enumerate(lenses)]
    for name, text in easymocap_files(renamed[::-1]).items():
        (folder / name).write_text(text)
    return [f"videos={folder / 'videos'}", f"calibration={folder / 'intri.yml'}", f"keypoints={folder / 'pose'}"]


def film_board(lens: Lens, board: Any, poses: Sequence[np.ndarray], inverted: bool) -> Iterator[np.ndarray]:
    """A board of 0.1 m squares, drawn at twice the size through the lens's distortion."""
    assert lens.size
    columns, rows = board.getChessboardSize()
    printed = cv2.copyMakeBorder(board.generateImage((80 * columns, 80 * rows)), 40, 40, 40, 40, 0, value=255)
    grid = np.dstack(np.meshgrid(*(np.arange(2 * side) / 2 - 0.25 for side in lens.size))).reshape(-1, 1, 2)
    rays = np.c_[cv2.undistortPoints(grid, lens.K, lens.distortion).reshape(-1, 2), np.ones(len(grid))]
    for pose in poses:
        plane = rays @ np.linalg.inv((lens.pose @ pose)[:3, [0, 1, 3]]).T
        places = (plane[:, :2] / plane[:, 2:] * 800 + 39.5).astype("f").reshape(2 * lens.size[1], -1, 2)
        picture = cv2.resize(
            cv2.remap(printed, places, None, cv2.INTER_LINEAR, borderValue=128), lens.size, None, 0, 0, 3
        )
        yield np.dstack([255 - picture if inverted else picture] * 3)
