"""One outfit filmed from several cameras, whatever its layout on disk."""

import errno
import os
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from mvh_models.body.model import BodyParams
from mvh_models.config import Axis
from mvh_models.data.calibration import axis_vector, undistorted
from mvh_models.errors import DataError, UserError
from mvh_models.geometry.camera import Camera
from mvh_models.io.images import IMAGE_SUFFIXES, read_image, read_mask, to_tensor

PASSING_ERRORS = (errno.EIO, errno.ESTALE, errno.ETIMEDOUT, errno.EAGAIN)
"""What a network disk answers while it recovers."""
RETRY_SECONDS = (0.5, 5.0, 20.0)


@dataclass(frozen=True)
class ReadOptions:
    depth: Path | Literal["none"] | None = None
    """The depth tree of MVHumanNet++, where it is not beside the outfits; "none" leaves depth unread."""
    up: Axis | None = None


DEFAULT_OPTIONS = ReadOptions()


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


def fitted_to(array: np.ndarray, camera: Camera, path: Path) -> np.ndarray:
    """A mask or depth map at the size of the camera's picture."""
    width, height, (own_height, own_width) = camera.width, camera.height, array.shape
    if (own_width, own_height) == (width, height):
        return array
    if abs(own_width * height / (own_height * width) - 1) > 0.01:
        raise DataError(f"{path} is {own_width}x{own_height} but its picture is {width}x{height}. Make them agree.")
    return cv2.resize(array, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)


def first_file(*paths: Path) -> Path | None:
    return next((path for path in paths if path.is_file()), None)


class Capture(ABC):
    """Files are read when asked for and never written to. A layout says where they are and what their numbers mean."""

    images = "images"
    """The folder with one folder of pictures per camera."""
    masks = ("masks", "mask")
    """The folders that may hold masks likewise; the first with the frame wins."""
    picture_tail = mask_tail = ""
    """What follows the frame in the stem of a picture, and of a mask."""

    def __init__(self, folder: Path, options: ReadOptions = DEFAULT_OPTIONS) -> None:
        self.folder, self.options = folder, options
        self.name = folder.name
        self.split = folder.parent.name if folder.parent.name in ("train", "test") else None
        self.person = self._person()
        """Outfits with the same value stay in one split."""
        self.depth_folder = None if options.depth == "none" else self._depth_folder()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self.folder)!r})"

    @staticmethod
    @abstractmethod
    def recognises(folder: Path) -> bool: ...

    @cached_property
    def cameras(self) -> Sequence[str]:
        images = self.folder / self.images
        return tuple(name for name in list_names(images) if (images / name).is_dir())

    @cached_property
    def frames(self) -> Sequence[str]:
        """Every frame that some camera has, in order."""
        files = {name for camera in self.cameras for name in list_names(self.folder / self.images / camera)}
        stems = {path.stem for path in map(Path, files) if path.suffix.lower() in IMAGE_SUFFIXES}
        return tuple(sorted((stem.removesuffix(self.picture_tail) for stem in stems), key=_natural_order))

    @cached_property
    def poses(self) -> Float[Tensor, "cameras 4 4"]:
        """World-to-camera matrices, in the order of `cameras`."""
        if not self.cameras:
            raise DataError(f"{self.folder / self.images} has no camera folders, each with that camera's pictures.")
        poses = np.stack([self._pose(camera) for camera in self.cameras])
        for camera, pose in zip(self.cameras, poses, strict=True):
            rotation = pose[:3, :3]
            rigid = np.isfinite(pose).all() and abs(rotation @ rotation.T - np.eye(3)).max() < 1e-2
            if not rigid or np.linalg.det(rotation) < 0:
                raise DataError(f"The extrinsics of {camera} in {self.folder} are not a rotation and a translation.")
        return torch.from_numpy(poses).float()

    @cached_property
    def up(self) -> Float[Tensor, "3"]:
        return self._world_up() if self.options.up is None else axis_vector(self.options.up)

    def view(self, frame: str, camera: str) -> View:
        if camera not in self.cameras:
            raise UserError(f"{self.folder} has no camera {camera!r}. It has {', '.join(self.cameras)}.")
        for pause in RETRY_SECONDS:
            try:
                return self._read_view(frame, camera)
            except (DataError, OSError) as error:
                if getattr(error.__cause__ or error, "errno", None) not in PASSING_ERRORS:
                    raise
                time.sleep(pause)
        return self._read_view(frame, camera)

    def _read_view(self, frame: str, name: str) -> View:
        if (image_file := self.image_file(frame, name)) is None:
            known = f"{self.frames[0]} to {self.frames[-1]}" if self.frames else "none"
            raise DataError(f"Camera {name} of {self.folder} has no frame {frame!r}. The capture's frames: {known}.")
        pixels, mask = read_image(image_file), None
        height, width = pixels.shape[:2]
        K = self._intrinsics(name, width, height)
        if not np.isfinite(K).all() or min(K[0, 0], K[1, 1]) <= 0:
            raise DataError(f"The intrinsics of {name} in {self.folder} have no positive, finite focal length.")
        camera = Camera(torch.from_numpy(K).float(), self.poses[self.cameras.index(name)].clone(), width, height)
        distortion = self._distortion(name)
        if mask_file := self.mask_file(frame, name):
            stored = fitted_to(read_mask(mask_file).view(np.uint8), camera, mask_file)
            mask = torch.from_numpy(undistorted(stored, K, distortion, smooth=False).view(bool))
        depth = self._depth(frame, name, camera) if self.depth_folder else None
        if mask is not None and depth is not None:
            depth = depth * mask.numpy()
        pixels = undistorted(pixels, K, distortion, smooth=True)
        return View(
            f"{self.name}/{frame}/{name}", pixels, camera, mask, None if depth is None else torch.from_numpy(depth)
        )

    def image_file(self, frame: str, camera: str) -> Path | None:
        return find_picture(self.folder / self.images / camera, frame + self.picture_tail)

    def mask_file(self, frame: str, camera: str) -> Path | None:
        found = (find_picture(self.folder / masks / camera, frame + self.mask_tail) for masks in self.masks)
        return next(filter(None, found), None)

    def keypoints3d(self, frame: str) -> Float[Tensor, "25 4"] | None:
        """OpenPose's BODY_25 joints in metres with their confidence, where the capture has them."""
        return None

    def body(self, frame: str) -> BodyParams | None:
        """The fitted body, where the capture has one and the fit did not fail."""
        return None

    def _person(self) -> str:
        return str(self.folder)

    def _depth_folder(self) -> Path | None:
        return None

    def _depth(self, frame: str, name: str, camera: Camera) -> np.ndarray | None:
        """(h, w) float32 camera z in metres, as `camera` sees it; 0 where unknown."""
        return None

    def _distortion(self, camera: str) -> Sequence[float]:
        """OpenCV's coefficients."""
        return ()

    def _world_up(self) -> Float[Tensor, "3"]:
        """The mean of the pictures' up directions."""
        mean = -self.poses[:, 1, :3].mean(0)
        if mean.norm() < 0.5:
            raise UserError(
                f"The cameras of {self.folder} do not agree on which way is up. "
                "Name the world's up axis with data.up=z (up=z for inference)."
            )
        return mean / mean.norm()

    @abstractmethod
    def _pose(self, camera: str) -> np.ndarray:
        """(4, 4) world to camera, in metres."""

    @abstractmethod
    def _intrinsics(self, camera: str, width: int, height: int) -> np.ndarray:
        """(3, 3) for a picture of this size, with pixel centres at halves."""
