"""The steps that follow the fit: masks, normals, depth and the overlay video. Files that exist are kept."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch

from mvh_models.annotate.depth import label_depth
from mvh_models.annotate.expectation import Expectation, Room
from mvh_models.annotate.markers import keypoint_weights
from mvh_models.annotate.masks import Segmenter
from mvh_models.annotate.motion_steps import Result, Take, save_picture
from mvh_models.annotate.networks import load_estimator
from mvh_models.annotate.normals import body_normals, encoded, estimated_normals
from mvh_models.annotate.overlay import TILE, mosaic, tile
from mvh_models.data.capture import Capture
from mvh_models.data.layouts.easymocap import EasyMocap
from mvh_models.data.view import View
from mvh_models.data.views import spread
from mvh_models.geometry.mesh import Mesh
from mvh_models.io.atomic import atomic, write_text
from mvh_models.io.progress import progress
from mvh_models.io.video import Video, write_video

OVERLAID_VIEWS, ROOM_FRAMES = 8, 12


def _mesh(take: Take, capture: Capture, frame: str) -> Mesh | None:
    params = capture.body(frame)
    return Mesh(take.body(params).vertices[0], take.body.faces) if params else None


def _missing(take: Take, capture: Capture, tree: str) -> Iterator[tuple[str, str, Mesh, Path]]:
    """This process's share of the views that have a body and no file in `tree`, camera by camera."""
    views = [(frame, name) for name in capture.cameras for frame in take.frames]
    for frame, name in progress(take.runtime.share(views), tree, leave=False, disable=not take.runtime.is_main):
        path = take.shop.out / tree / name / f"{frame}.png"
        if not path.is_file() and (mesh := _mesh(take, capture, frame)):
            yield frame, name, mesh, path


def masks(take: Take) -> Result:
    capture, review = EasyMocap(take.shop.out), take.shop.out / "review"
    segment, weights = Segmenter(take.settings.estimators, take.runtime.device), keypoint_weights(take.body)

    def sight(frame: str, name: str, mesh: Mesh) -> tuple[View, Expectation | None]:
        view, found = capture.view(frame, name), capture.keypoints2d(frame, name)
        return view, Expectation.of(mesh, weights @ mesh.vertices, found, view.camera, capture.up)

    @lru_cache(1)
    def room(name: str) -> Room:
        meshes = ((frame, _mesh(take, capture, frame)) for frame in spread(list(take.frames), ROOM_FRAMES))
        sights = (sight(frame, name, mesh) for frame, mesh in meshes if mesh)
        return Room((view.pixels, body) for view, body in sights if body)

    for frame, name, mesh, path in _missing(take, capture, "mask"):
        view, expected = sight(frame, name, mesh)
        if expected:
            mask, doubts = segment(view.pixels, expected, room(name))
            if doubts:
                picture = tile(replace(view, mask=torch.from_numpy(mask)), None, None, 2 * TILE)
                save_picture(review / f"{name} {frame} {' and '.join(doubts)}.jpg", picture)
            save_picture(path, mask.view(np.uint8) * 255)
    take.runtime.accelerator.wait_for_everyone()
    lines = [f"- [{path.stem}](<{path.name}>)" for path in sorted(review.glob("[!.]*.jpg"))]
    pairs = [(frame, name) for frame in take.frames for name in capture.cameras]
    lines += [
        f"- {name} {frame} has no mask: the performer was not found"
        for frame, name in pairs
        if not capture.mask_file(frame, name)
    ]
    if take.runtime.is_main and lines:
        write_text(
            review / "README.md",
            "# Masks to look at\n\nCorrect them in `mask/`, where they are kept.\n\n" + "\n".join(lines) + "\n",
        )
        print(f"{len(lines)} of {len(pairs)} masks need a look: {review / 'README.md'}")
    return {"to_review": len(lines)}


def normals(take: Take) -> Result:
    capture, location = EasyMocap(take.shop.out), take.settings.estimators.normals
    network = location and load_estimator("AutoModelForNormalEstimation", "normals", location, take.runtime.device)
    for frame, name, mesh, path in _missing(take, capture, "normals"):
        view = capture.view(frame, name)
        if view.mask is not None and (mask := view.mask.numpy()).any():
            found = estimated_normals(network, view.pixels, mask) if network else body_normals(mesh, view.camera, mask)
            save_picture(path, encoded(found, mask))
    return {}


def depth(take: Take) -> Result:
    capture = EasyMocap(take.shop.out)
    frames = [(capture, frame, take.shop.out / "depths") for frame in take.frames]
    return {"skipped": len(label_depth(take.runtime, frames, take.settings.surfels, take.settings.body))}


def overlay(take: Take) -> Result:
    capture, path = EasyMocap(take.shop.out), take.shop.out / "overlay.mp4"

    def sheets() -> Iterator[np.ndarray]:
        for frame in progress(take.frames, "overlay", leave=False):
            points, mesh = capture.keypoints3d(frame), _mesh(take, capture, frame)
            yield mosaic(
                [tile(capture.view(frame, name), points, mesh) for name in spread(capture.cameras, OVERLAID_VIEWS)]
            )

    if take.runtime.is_main:
        with atomic(path) as partial:
            write_video(partial, Video(sheets(), max(round(take.recordings[0].fps / take.settings.every), 1)))
        print(path)
    return {}
