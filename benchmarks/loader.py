"""Milliseconds of CPU time per view, on one thread, from 2048x1500 JPEG and PNG files to 512x512 crops.

    python -m benchmarks.loader

The last line printed is JSON.
"""

import json
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image

from benchmarks.timing import peak_gb
from mvh_models.data.capture import Capture, View
from mvh_models.data.crop import crop, frame_person, locate
from mvh_models.data.discovery import open_captures
from mvh_models.engine.machine import keep_freed_memory
from mvh_models.geometry.camera import Camera, intrinsics, look_at

WIDTH, HEIGHT, FOCAL, SIZE = 2048, 1500, 1182.7, 512
"""MVHumanNet's 48-camera rig, whose cameras stand 2 m from the middle."""
STATURES = (1.55, 1.62, 1.69, 1.76, 1.83, 1.9)
CAMERAS = ("cam_00", "cam_01")
ROUNDS = 7
LIMBS = [((0, 0.92), (0, 0.95), 0.06), ((0, 0.55), (0, 0.76), 0.1)] + [
    limb
    for side in (-1, 1)
    for limb in (((0.1 * side, 0.8), (0.24 * side, 0.5), 0.03), ((0.05 * side, 0.5), (0.1 * side, 0.04), 0.045))
]
"""The two ends (across, up) and the radius of each, in statures."""


def texture(rng: np.random.Generator) -> np.ndarray:
    """Detail at every scale and sensor noise, as in a photograph."""
    picture = np.full((HEIGHT, WIDTH, 3), 120, np.float32)
    for cell, strength, channels in ((256, 35, 3), (64, 15, 3), (16, 8, 1), (4, 3, 1), (1, 1.5, 1)):
        noise = strength * rng.standard_normal((HEIGHT // cell, WIDTH // cell, channels), np.float32)
        picture += np.atleast_3d(cv2.resize(noise, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC))
    return picture.clip(0, 255).astype(np.uint8)


def silhouette(camera: Camera, stature: float, rng: np.random.Generator) -> np.ndarray:
    mask = np.zeros((HEIGHT, WIDTH), np.uint8)
    for *ends, radius in LIMBS:
        pixels, depths = camera.project(stature * torch.tensor([[0, across, -up] for across, up in ends]))
        start, end = pixels.round().int().tolist()
        cv2.line(mask, start, end, (255,), round(2 * radius * stature * FOCAL / float(depths.mean())))
    folds = cv2.resize(rng.normal(128, 35, (HEIGHT // 12, WIDTH // 12)), (WIDTH, HEIGHT)).clip(20, 235)
    return (cv2.blur(mask, (15, 15)) > folds).astype(np.uint8) * 255


def write_outfit(folder: Path) -> None:
    rng = np.random.default_rng(0)
    for name, azimuth in zip(CAMERAS, (0, np.pi / 4), strict=True):
        position = torch.tensor([2 * np.cos(azimuth), 2 * np.sin(azimuth), -1.59]).float()
        pose = look_at(position, torch.tensor([0, 0, -1.0]), torch.tensor([0, 0, -1.0]))
        camera = Camera(intrinsics(FOCAL, WIDTH / 2, HEIGHT / 2), pose, WIDTH, HEIGHT)
        for tree in ("cameras", "images", "masks"):
            (folder / tree / name).mkdir(parents=True)
        np.savez(folder / "cameras" / name / "camera.npz", intrinsic=camera.K.numpy(), extrinsic=pose.numpy())
        picture = Image.fromarray(texture(rng))
        for frame, stature in enumerate(STATURES):
            picture.save(folder / "images" / name / f"{frame}.jpg", quality=90)
            Image.fromarray(silhouette(camera, stature, rng)).save(folder / "masks" / name / f"{frame}.png")


def with_pillow(capture: Capture, frame: str) -> list[torch.Tensor]:
    tensors = []
    for camera in capture.cameras:
        image = Image.open(capture.folder / "images" / camera / f"{frame}.jpg").convert("RGB")
        mask = Image.open(capture.folder / "masks" / camera / f"{frame}.png").convert("L")
        left, top, right, bottom = mask.getbbox() or (0, 0, *mask.size)
        side = round(1.04 * max(right - left, bottom - top))
        left, top = (left + right - side) // 2, (top + bottom - side) // 2
        for picture in (image, mask):
            square = picture.crop((left, top, left + side, top + side)).resize((SIZE, SIZE), Image.Resampling.BILINEAR)
            tensors.append(torch.from_numpy(np.atleast_3d(np.array(square))).permute(2, 0, 1).contiguous() / 255)
    return tensors


def cropped(capture: Capture, views: list[View]) -> object:
    cameras = frame_person([view.camera for view in views], locate(views), capture.up, SIZE, SIZE)
    return [crop(view, camera) for view, camera in zip(views, cameras, strict=True)]


def from_whole_views(capture: Capture, frame: str) -> object:
    return cropped(capture, [capture.view(frame, camera) for camera in capture.cameras])


def as_in_training(capture: Capture, frame: str) -> object:
    return cropped(capture, [capture.closeup(frame, camera, SIZE) for camera in capture.cameras])


def milliseconds(load: Callable[[Capture, str], object], capture: Capture) -> float:
    started = time.process_time()
    for frame in capture.frames:
        load(capture, frame)
    return 1000 * (time.process_time() - started) / (len(capture.frames) * len(capture.cameras))


def main() -> None:
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    keep_freed_memory()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["MVH_CACHE"] = str(Path(scratch, "cache"))
        for name in ("plain", "prepared"):
            write_outfit(Path(scratch, "data", name))
        plain, prepared = open_captures(Path(scratch, "data"))
        for frame in prepared.frames:
            for camera in prepared.cameras:
                prepared.prepare(frame, camera, SIZE)
        loaders = {
            "Pillow": (with_pillow, plain),
            "whole views": (from_whole_views, plain),
            "training": (as_in_training, plain),
            "training, prepared": (as_in_training, prepared),
        }
        rounds = [{name: milliseconds(*loader) for name, loader in loaders.items()} for _ in range(ROUNDS)]
        medians = {name: statistics.median(times[name] for times in rounds) for name in loaders}
        for name, median in medians.items():
            print(f"{name:<20}{median:6.2f} ms a view {medians['Pillow'] / median:5.1f}x")
        kilobytes = {}
        for name, folder in (("source", plain.folder), ("cache", Path(scratch, "cache"))):
            size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
            kilobytes[name] = round(size / 1000 / len(STATURES) / len(CAMERAS))
            print(f"{name:<20}{kilobytes[name]:6} kB a view")
    seconds = {name: round(median / 1000, 5) for name, median in medians.items()}
    print(json.dumps({"seconds_a_view": seconds, "kb_a_view": kilobytes, "peak_gb": peak_gb(torch.device("cpu"))}))


if __name__ == "__main__":
    main()
