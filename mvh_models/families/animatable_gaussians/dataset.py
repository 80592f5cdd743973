"""One outfit's frames and cameras: which are trained on, their poses, and pictures cut to the person."""

import math
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import cv2
import numpy as np
import roma
import torch
from jaxtyping import Float, Int, UInt8
from torch import Tensor
from torch.nn.functional import pad

from mvh_models.body.skeleton import BODY_JOINTS
from mvh_models.config import BodySettings
from mvh_models.data.bodies import fitted_bodies
from mvh_models.data.capture import Capture
from mvh_models.data.splits import without_depth
from mvh_models.data.view import View
from mvh_models.data.views import spread
from mvh_models.errors import DataError
from mvh_models.families.animatable_gaussians.settings import AvatarSettings
from mvh_models.families.animatable_gaussians.skeleton import Figure, Pose, figure_of, pose_of
from mvh_models.geometry.camera import Camera

MARGIN = 0.05
"""Of a mask's longer side, all round it, in which stray Gaussians are seen."""


@dataclass(frozen=True)
class Shot:
    pose: Pose
    layers: UInt8[Tensor, "*views size size 5"]
    """The person over black, their mask, and how far each pixel is judged."""
    extent: Int[Tensor, "*views 2"]
    """The width and height that are filled, from the top left."""
    camera: Camera
    background: Float[Tensor, "*views 3"]
    """Random, so that Gaussians cannot hide in the ground's colour."""


@dataclass(frozen=True)
class HeldOut:
    pose: Pose
    view: View
    is_new_pose: bool


def _perturbed(pose: Pose, frame: str, degrees: float) -> Pose:
    """The error belongs to the frame, as that of a poor fit does."""
    noise = np.random.default_rng(zlib.crc32(frame.encode())).normal(0, math.radians(degrees), (BODY_JOINTS, 3))
    angles = roma.rotvec_composition([pose.angles[:BODY_JOINTS], torch.from_numpy(noise).float()])
    return Pose(torch.cat([angles, pose.angles[BODY_JOINTS:]]), pose.pelvis)


def _cut_out(view: View, size: int, border: int) -> tuple[UInt8[np.ndarray, "h w 5"], Camera]:
    """A person who fits in `size` keeps every pixel."""
    mask = view.person().view(np.uint8)
    left, top, width, height = cv2.boundingRect(mask)
    margin = math.ceil(MARGIN * max(width, height)) + border
    box = np.s_[max(top - margin, 0) : top + height + margin, max(left - margin, 0) : left + width + margin]
    mask, square = mask[box], np.ones((2 * border + 1, 2 * border + 1), np.uint8)
    judged = 1 - cv2.morphologyEx(mask, cv2.MORPH_GRADIENT, square)
    parts = [view.pixels[box] * mask[..., None], 255 * mask, 255 * judged]
    camera = view.camera.window(box[1].start, box[0].start, *mask.shape[::-1])
    if (scale := size / max(mask.shape)) < 1:
        camera = camera.resized(max(round(camera.width * scale), 1), max(round(camera.height * scale), 1))
        parts = [cv2.resize(part, (camera.width, camera.height), interpolation=cv2.INTER_AREA) for part in parts]
    return np.dstack(parts), camera


class Outfit:
    def __init__(self, capture: Capture, settings: AvatarSettings, body: BodySettings) -> None:
        (self.capture,), self.settings = without_depth([capture]), settings
        self.bodies = fitted_bodies([capture], body)
        cameras, every = spread(capture.cameras, settings.cameras), settings.hold_out
        self.new_cameras = cameras[every - 1 :: every] if every else []
        self.cameras = [name for name in cameras if name not in self.new_cameras]
        kept = max(len(capture.frames) - math.ceil(round(len(capture.frames) * settings.new_poses, 6)), 1)
        self.frames, self.new_frames = capture.frames[:kept], capture.frames[kept:]

    def pose(self, frame: str) -> Pose:
        pose = pose_of(self.bodies.body, self.bodies.params(self.capture, frame))
        noise = self.settings.fit_noise
        return _perturbed(pose, frame, noise) if noise and frame not in self.new_frames else pose

    def held_out(self, frame: str, camera: str) -> HeldOut:
        (view := self.capture.view(frame, camera)).person()
        return HeldOut(self.pose(frame), view, frame in self.new_frames)

    def scored(self, limit: int) -> list[tuple[str, str]]:
        """Frames and cameras, by turns of a training pose and of a new one, all from the held-out cameras."""
        cameras, groups = self.new_cameras or self.cameras, []
        new = min(limit // 2, len(self.new_frames) * len(cameras))
        for frames, count in ((self.frames, limit - new), (self.new_frames, new)):
            # Each frame is seen from the next camera, and from more of them once all frames have been taken.
            chosen = spread(frames, count)
            pairs = [
                (f, cameras[(i + turn) % len(cameras)]) for turn in range(len(cameras)) for i, f in enumerate(chosen)
            ]
            groups.append(pairs[:count])
        return [group[index] for index in range(limit) for group in groups if index < len(group)]


class Shots:
    """Every training frame that has a body fit, from every training camera."""

    def __init__(self, outfit: Outfit) -> None:
        self.outfit, self.poses, reason = outfit, {}, ""
        for frame in outfit.frames:
            try:
                self.poses[frame] = outfit.pose(frame)
            except DataError as error:
                reason = str(error)
        if not self.poses:
            raise DataError(f"No training frame can be posed; lower model.new_poses, or add fits. {reason}")
        self.frames, lacking = list(self.poses), len(outfit.frames) - len(self.poses)
        self.notes: Sequence[str] = [
            *outfit.bodies.notes,
            f"The avatar is of {outfit.capture.name}: {len(self.frames)} frames from {len(outfit.cameras)} cameras. "
            f"{len(outfit.new_frames)} frames and {len(outfit.new_cameras)} cameras are held out.",
            *([f"{lacking} of the training frames are left out. The last: {reason}"] if lacking else []),
        ]

    def __len__(self) -> int:
        return len(self.frames) * len(self.outfit.cameras)

    def figure(self) -> Figure:
        """With the mean of the fits' shapes."""
        bodies, capture = self.outfit.bodies, self.outfit.capture
        betas = torch.stack([bodies.params(capture, frame).betas for frame in spread(self.frames, 100)])
        return figure_of(bodies.body, betas.mean(0))

    def views(self, frame: str) -> Iterator[View]:
        """Those of the training cameras that have a picture and a mask."""
        for camera in self.outfit.cameras:
            with suppress(DataError):
                (view := self.outfit.capture.view(frame, camera)).person()
                yield view

    def draw(self, index: int, rng: np.random.Generator, stage: str) -> tuple[str, Shot]:
        outfit, size = self.outfit, self.outfit.settings.size
        frame, name = self.frames[index // len(outfit.cameras)], outfit.cameras[index % len(outfit.cameras)]
        view = outfit.capture.view(frame, name)
        layers, camera = _cut_out(view, size, outfit.settings.border)
        padded = pad(torch.from_numpy(layers), (0, 0, 0, size - camera.width, 0, size - camera.height))
        extent, background = torch.tensor([camera.width, camera.height]), torch.from_numpy(rng.random(3, "f"))
        return view.name, Shot(self.poses[frame], padded, extent, camera.window(0, 0, size, size), background)
