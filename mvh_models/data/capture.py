"""One outfit filmed from several cameras, whatever its layout on disk."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from mvh_models.body.model import BodyParams
from mvh_models.errors import DataError, UserError
from mvh_models.geometry.camera import Camera
from mvh_models.io.images import IMAGE_SUFFIXES, read_depth, read_image, read_mask, to_tensor


@dataclass(frozen=True)
class View:
    """One picture, at its stored size and free of lens distortion."""

    name: str
    pixels: np.ndarray
    """(h, w, 3) uint8."""
    camera: Camera
    mask: Bool[Tensor, "h w"] | None
    depth: Float[Tensor, "h w"] | None
    """Camera z in metres; 0 off the person."""

    @cached_property
    def image(self) -> Float[Tensor, "3 h w"]:
        return to_tensor(self.pixels)

    def person(self) -> np.ndarray:
        """The mask, for work that cannot go on without one."""
        if self.mask is None:
            raise DataError(f"{self.name} has no mask. Add one with the picture's name under masks/CAMERA/.")
        if not self.mask.numpy().any():
            raise DataError(f"The mask of {self.name} is empty. Choose another view, or repair the mask.")
        return self.mask.numpy()


def _natural_order(name: str) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def list_names(folder: Path) -> list[str]:
    """A folder's visible entries with numbers in order, so that 2 comes before 10; none if it is missing."""
    try:
        return sorted((name for name in os.listdir(folder) if name[0] != "."), key=_natural_order)  # noqa: PTH208
    except (FileNotFoundError, NotADirectoryError):
        return []


def find_picture(folder: Path, stem: str) -> Path | None:
    suffixes = (*IMAGE_SUFFIXES, *map(str.upper, IMAGE_SUFFIXES))
    return next((path for suffix in suffixes if (path := folder / f"{stem}{suffix}").is_file()), None)


def _resized_to(array: np.ndarray, like: np.ndarray, path: Path) -> np.ndarray:
    if array.shape == like.shape[:2]:
        return array
    (height, width), (own_height, own_width) = like.shape[:2], array.shape
    if abs(own_width * height / (own_height * width) - 1) > 0.01:
        raise DataError(f"{path} is {own_width}x{own_height} but its picture is {width}x{height}. Make them agree.")
    return cv2.resize(array, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)


class Capture(ABC):
    """Files are read when asked for and never written to."""

    split: str | None = None
    """train or test, where the dataset has an official split."""

    def __init__(self, folder: Path, up: Float[Tensor, "3"] | None = None) -> None:
        self.folder = folder
        self.name = folder.name
        self.depth_folder: Path | None = None
        self._up = up

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self.folder)!r})"

    @cached_property
    def cameras(self) -> Sequence[str]:
        images = self.folder / "images"
        return tuple(name for name in list_names(images) if (images / name).is_dir())

    @cached_property
    def frames(self) -> Sequence[str]:
        """Every frame that some camera has, in order."""
        files = {name for camera in self.cameras for name in list_names(self.folder / "images" / camera)}
        stems = {path.stem for path in map(Path, files) if path.suffix.lower() in IMAGE_SUFFIXES}
        return tuple(sorted(stems, key=_natural_order))

    @cached_property
    def poses(self) -> Float[Tensor, "cameras 4 4"]:
        """World-to-camera matrices, in the order of `cameras`."""
        if not self.cameras:
            raise DataError(f"{self.folder / 'images'} has no camera folders. Put pictures in images/CAMERA/.")
        poses = np.stack([self._pose(camera) for camera in self.cameras])
        for camera, pose in zip(self.cameras, poses, strict=True):
            rotation = pose[:3, :3]
            rigid = np.isfinite(pose).all() and abs(rotation @ rotation.T - np.eye(3)).max() < 1e-2
            if not rigid or np.linalg.det(rotation) < 0:
                raise DataError(f"The extrinsics of {camera} in {self.folder} are not a rotation and a translation.")
        return torch.from_numpy(poses).float()

    @cached_property
    def up(self) -> Float[Tensor, "3"]:
        return self._world_up() if self._up is None else self._up

    def view(self, frame: str, camera: str) -> View:
        if camera not in self.cameras:
            raise UserError(f"{self.folder} has no camera {camera!r}. It has {', '.join(self.cameras)}.")
        image_file = find_picture(self.folder / "images" / camera, frame)
        if image_file is None:
            known = f"{self.frames[0]} to {self.frames[-1]}" if self.frames else "none"
            raise DataError(f"{self.folder / 'images' / camera} has no frame {frame!r}. The capture's frames: {known}.")
        pixels, mask, depth = read_image(image_file), None, None
        if mask_file := self._mask_file(frame, camera):
            mask = _resized_to(read_mask(mask_file).view(np.uint8), pixels, mask_file)
        if self.depth_folder and (depth_file := self.depth_folder / camera / f"{frame}.exr").is_file():
            depth = _resized_to(read_depth(depth_file), pixels, depth_file)

        height, width = pixels.shape[:2]
        K = self._intrinsics(camera, width, height)
        if not np.isfinite(K).all() or min(K[0, 0], K[1, 1]) <= 0:
            raise DataError(f"The intrinsics of {camera} in {self.folder} have no positive, finite focal length.")
        pixels = self._undistort(camera, pixels, smooth=True)
        mask, depth = (
            None if plane is None else self._undistort(camera, plane, smooth=False) for plane in (mask, depth)
        )
        if mask is not None and depth is not None:
            depth *= mask
        return View(
            f"{self.name}/{frame}/{camera}",
            pixels,
            Camera(torch.from_numpy(K).float(), self.poses[self.cameras.index(camera)].clone(), width, height),
            None if mask is None else torch.from_numpy(mask.view(bool)),
            None if depth is None else torch.from_numpy(depth),
        )

    def keypoints3d(self, frame: str) -> Float[Tensor, "25 4"] | None:
        """OpenPose's BODY_25 joints in metres with their confidence, where the capture has them."""
        return None

    def body(self, frame: str) -> BodyParams | None:
        """The fitted body, where the capture has one."""
        return None

    def _mask_file(self, frame: str, camera: str) -> Path | None:
        found = (find_picture(self.folder / masks / camera, frame) for masks in ("masks", "mask"))
        return next(filter(None, found), None)

    def _undistort(self, camera: str, picture: np.ndarray, smooth: bool) -> np.ndarray:
        return picture

    @abstractmethod
    def _pose(self, camera: str) -> np.ndarray:
        """(4, 4) world to camera, in metres."""

    @abstractmethod
    def _intrinsics(self, camera: str, width: int, height: int) -> np.ndarray:
        """(3, 3) for a picture of this size, with pixel centres at halves."""

    @abstractmethod
    def _world_up(self) -> Float[Tensor, "3"]: ...
