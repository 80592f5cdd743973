"""One outfit filmed from several cameras, whatever its layout on disk."""

import errno
import os
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Literal, TypeVar

import cv2
import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from mvh_models.body.model import BodyParams
from mvh_models.config import Axis
from mvh_models.data.calibration import axis_vector, same_shape, undistorted, undistorted_points
from mvh_models.data.captions import find_caption
from mvh_models.data.closeup import Closeup, close_in
from mvh_models.data.closeup_files import fingerprint, outfit_folder, read_closeup, write_closeup
from mvh_models.data.detections import Detection
from mvh_models.data.view import View, required_mask
from mvh_models.errors import DataError, UserError
from mvh_models.geometry.camera import Camera
from mvh_models.io.images import IMAGE_SUFFIXES, Picture, read_mask

PASSING_ERRORS = (errno.EIO, errno.ESTALE, errno.ETIMEDOUT, errno.EAGAIN)
"""What a network disk answers while it recovers."""
RETRY_SECONDS = (0.5, 5.0, 20.0)
T = TypeVar("T")
Place = Path | Literal["none"] | None
"""Of a part that is kept outside the outfits: None looks beside them, and "none" leaves it unread."""


@dataclass(frozen=True)
class ReadOptions:
    depth: Place = None
    up: Axis | None = None
    normals: Place = None
    captions: Place = None


DEFAULT_OPTIONS = ReadOptions()


def retried(read: Callable[[], T]) -> T:
    for pause in RETRY_SECONDS:
        try:
            return read()
        except (DataError, OSError) as error:
            if getattr(error.__cause__ or error, "errno", None) not in PASSING_ERRORS:
                raise
            time.sleep(pause)
    return read()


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
    """A mask, depth map or normal map at the size of the camera's picture."""
    width, height, (own_height, own_width) = camera.width, camera.height, array.shape[:2]
    if (own_width, own_height) == (width, height):
        return array
    if not same_shape((own_width, own_height), (width, height)):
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

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self.folder)!r})"

    @staticmethod
    @abstractmethod
    def recognises(folder: Path) -> bool: ...

    @cached_property
    def person(self) -> str:
        """Outfits with the same value stay in one split."""
        return self._person()

    @cached_property
    def depth_folder(self) -> Path | None:
        """Set it to None to leave depth unread."""
        return None if self.options.depth == "none" else self._depth_folder()

    @cached_property
    def normals_folder(self) -> Path | None:
        return None if self.options.normals == "none" else self._normals_folder()

    @cached_property
    def caption(self) -> str | None:
        """What the person looks like and wears."""
        if (given := self.options.captions) == "none":
            return None
        if given is not None:
            places = [given, given / "textual_description"]
        elif own := self._caption():
            return own
        else:
            places = self.trees_beside("textual_description")
        return next(filter(None, (find_caption(place, self.folder.name) for place in places)), None)

    def trees_beside(self, name: str) -> list[Path]:
        """Where a part of the dataset that is a download of its own may have been unpacked."""
        return [parent / name for parent in reversed(self.folder.parents[:3])]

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
        """The whole picture, at its stored size."""
        return retried(partial(self._read_view, frame, camera))

    def closeup(self, frame: str, camera: str, size: int) -> View:
        """Only the person, with enough pixels for crops whose longer side is `size`: the fast way to train.

        It comes from the cache where `prepare` has put it there and its sources are unchanged. Pixels off the
        person may be black.
        """
        found = retried(lambda: self._prepared(frame, camera, size) or self._read_closeup(frame, camera, size))
        return found.view(self._view_name(frame, camera), self._camera(camera, *found.stored_size))

    def prepare(self, frame: str, camera: str, size: int) -> bool:
        """Put a close-up in the cache. False if it was there already."""
        if retried(partial(self._prepared, frame, camera, size)):
            return False
        # Taken first, so that a file that changes while it is read is out of date afterwards.
        files = retried(partial(self._file_fingerprints, frame, camera))
        found = retried(partial(self._read_closeup, frame, camera, size))
        sources = files | self._camera_fingerprint(camera, *found.stored_size)
        write_closeup(self._closeup_file(frame, camera, size), found, sources)
        return True

    def _view_name(self, frame: str, camera: str) -> str:
        return f"{self.name}/{frame}/{camera}"

    def _picture_file(self, frame: str, camera: str) -> Path:
        if camera not in self.cameras:
            raise UserError(f"{self.folder} has no camera {camera!r}. It has {', '.join(self.cameras)}.")
        if (path := self.image_file(frame, camera)) is None:
            known = f"{self.frames[0]} to {self.frames[-1]}" if self.frames else "none"
            raise DataError(f"Camera {camera} of {self.folder} has no frame {frame!r}. The capture's frames: {known}.")
        return path

    def _camera(self, name: str, width: int, height: int) -> Camera:
        K = self._intrinsics(name, width, height)
        if not np.isfinite(K).all() or min(K[0, 0], K[1, 1]) <= 0:
            raise DataError(f"The intrinsics of {name} in {self.folder} have no positive, finite focal length.")
        pose = self.poses.numpy()[self.cameras.index(name)].copy()
        return Camera(torch.from_numpy(K.astype(np.float32)), torch.from_numpy(pose), width, height)

    def _open(self, frame: str, name: str) -> tuple[Picture, Camera, Bool[np.ndarray, "h w"] | None]:
        """The picture and the mask without distortion, and their camera."""
        picture, mask = Picture(self._picture_file(frame, name)), None
        camera = self._camera(name, *picture.size)
        K, distortion = self._intrinsics(name, *picture.size), self._distortion(name)
        if any(distortion):
            picture.substitute(undistorted(picture.pixels, K, distortion, smooth=True))
        if mask_file := self.mask_file(frame, name):
            stored = fitted_to(read_mask(mask_file).view(np.uint8), camera, mask_file)
            mask = undistorted(stored, K, distortion, smooth=False).view(bool)
        return picture, camera, mask

    def _read_depth(self, frame: str, name: str, camera: Camera) -> Float[np.ndarray, "h w"] | None:
        path = self.depth_folder and self._depth_file(self.depth_folder, frame, name)
        return self._depth(path, name, camera) if path else None

    def _read_view(self, frame: str, name: str) -> View:
        picture, camera, mask = self._open(frame, name)
        depth = self._read_depth(frame, name, camera)
        if mask is not None and depth is not None:
            depth = depth * mask
        mask_tensor, depth_tensor = (None if array is None else torch.from_numpy(array) for array in (mask, depth))
        return View(self._view_name(frame, name), picture.pixels, camera, mask_tensor, depth_tensor)

    def _read_closeup(self, frame: str, name: str, size: int) -> Closeup:
        picture, camera, mask = self._open(frame, name)
        mask = required_mask(mask, self._view_name(frame, name))
        return close_in(picture, mask, self._read_depth(frame, name, camera), size)

    @cached_property
    def _cache(self) -> Path:
        return outfit_folder(self.folder)

    def _closeup_file(self, frame: str, camera: str, size: int) -> Path:
        return self._cache / f"{size}/{camera}/{frame}.safetensors"

    def _file_fingerprints(self, frame: str, camera: str) -> dict[str, bytes]:
        sources = {"picture": fingerprint(self._picture_file(frame, camera), self.mask_file(frame, camera))}
        if self.depth_folder:
            sources["depth"] = fingerprint(self._depth_file(self.depth_folder, frame, camera), *self._depth_inputs())
        return sources

    def _camera_fingerprint(self, camera: str, width: int, height: int) -> dict[str, bytes]:
        """Cameras are not cached, so only what the removal of distortion depends on counts."""
        distortion = self._distortion(camera)
        lens = (self._intrinsics(camera, width, height).tolist(), distortion) if any(distortion) else ()
        return {"lens": fingerprint(*lens)}

    def _prepared(self, frame: str, camera: str, size: int) -> Closeup | None:
        def sources(width: int, height: int) -> dict[str, bytes]:
            return self._file_fingerprints(frame, camera) | self._camera_fingerprint(camera, width, height)

        return read_closeup(self._closeup_file(frame, camera, size), sources)

    def image_file(self, frame: str, camera: str) -> Path | None:
        return find_picture(self.folder / self.images / camera, frame + self.picture_tail)

    def mask_file(self, frame: str, camera: str) -> Path | None:
        found = (find_picture(self.folder / masks / camera, frame + self.mask_tail) for masks in self.masks)
        return next(filter(None, found), None)

    def texture_file(self) -> Path | None:
        """The person's colours in the open body's layout, where the capture has them."""
        return first_file(self.folder / "texture.png")

    def normals(self, frame: str, camera: str) -> Float[Tensor, "3 h w"] | None:
        """Unit normals in the camera's OpenCV axes, at the picture's stored size; 0 off the person."""
        return None

    @property
    def attributes(self) -> dict[str, str]:
        """Names for what can be seen, such as `top_colour`, where the capture has them."""
        return {}

    def action(self, frame: str) -> str | None:
        """What the person is doing, where the capture says."""
        return None

    def keypoints2d(self, frame: str, camera: str) -> Float[Tensor, "25 3"] | None:
        """BODY_25 positions in the picture that `view` gives, with their confidence; zeros for a joint not found."""
        path = self._picture_file(frame, camera)
        if (detection := self._detection(frame, camera)) is None:
            return None
        size = Picture(path).size
        if not same_shape(found_in := detection.size or size, size):
            raise DataError(f"The keypoints of {path} were found in a picture of another shape. Detect them again.")
        pixels, confidence = (detection.points[:, :2] + 0.5) * size / found_in, detection.points[:, 2:]
        pixels = undistorted_points(pixels, self._intrinsics(camera, *size), self._distortion(camera))
        return torch.from_numpy(np.where(confidence > 0, np.hstack([pixels, confidence]), 0)).float()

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

    def _depth_file(self, folder: Path, frame: str, camera: str) -> Path | None:
        return find_picture(folder / camera, frame)

    def _depth(self, path: Path, name: str, camera: Camera) -> Float[np.ndarray, "h w"] | None:
        """Camera z in metres, as `camera` sees it; 0 where unknown."""
        return None

    def _depth_inputs(self) -> Sequence[Path]:
        """Other files that `_depth` draws on."""
        return ()

    def _normals_folder(self) -> Path | None:
        return None

    def _caption(self) -> str | None:
        """One that is kept inside the outfit's folder."""
        return None

    def _detection(self, frame: str, camera: str) -> Detection | None:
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
