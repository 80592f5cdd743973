"""People cut out on white, at one scale from every side, with the camera that saw them."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import TypeVar

import numpy as np
import torch
from jaxtyping import UInt8
from torch import Tensor

from mvh_models.data.capture import Capture
from mvh_models.data.crop import Subject, crop, frame_person, locate, outline_rays
from mvh_models.data.memo import Memo
from mvh_models.data.orbit import bearings, facing
from mvh_models.data.splits import without_depth
from mvh_models.data.view import View
from mvh_models.data.views import spread
from mvh_models.data.white import on_white
from mvh_models.errors import DataError, UserError
from mvh_models.gan.cameras import camera_labels, mirrored
from mvh_models.gan.family import Group
from mvh_models.gan.networks import Labels
from mvh_models.gan.settings import PictureSettings, PortraitSettings
from mvh_models.geometry.camera import Camera
from mvh_models.io.images import to_bytes

ZOOM = 0.95
SURVEYS, PROBES, CACHE_GB, SITTINGS = 4, 50, 3, 20_000
T = TypeVar("T")


def usable_frames(capture: Capture, settings: PortraitSettings) -> list[str]:
    frames = [frame for frame in capture.frames if settings.any_pose or frame.startswith("A-")]
    if not frames:
        raise DataError(f"{capture.folder} has no A-pose frame, and this model draws only that pose.")
    return frames


def filled(first: T, size: int, outfits: int, rng: np.random.Generator, draw: Callable[[int], T]) -> list[T]:
    """`first`, and others from random outfits. An unusable one is reported when its own turn comes."""
    members = [first]
    while len(members) < size:
        with suppress(DataError):
            members.append(draw(int(rng.integers(outfits))))
    return members


def random_seed(rng: np.random.Generator) -> Tensor:
    return torch.tensor(rng.integers(2**56), device="cpu")


@dataclass(frozen=True)
class Portraits:
    pictures: UInt8[Tensor, "n 4 h w"]
    """On white, and their masks."""
    labels: Labels


class Sitting:
    """One frame of a capture. A few views round the person set the scale of all."""

    without_fit = "Train without cameras, with model.net.cameras=false."

    def __init__(self, capture: Capture, frame: str, net: PictureSettings, oriented: bool = True) -> None:
        self.capture, self.net, self.size = capture, net, net.width_and_height
        self.read = partial(capture.closeup, frame, size=net.size)
        front = facing(capture, frame) if oriented else capture.up.roll(1)
        if front is None:
            raise DataError(
                f"{capture.name}/{frame} has no body fit, which says where the front is. {self.without_fit}"
            )
        widest = capture.cameras[int((capture.poses[:, 2, :3] @ front).abs().argmax())]
        views = [self.read(name) for name in dict.fromkeys([widest, *spread(capture.cameras, SURVEYS)])]
        self.front, self.surveys, self.subject = front, [view.camera for view in views], locate(views)

    def portraits(self, names: Sequence[str]) -> Portraits:
        views = [self.read(name) for name in names]
        offsets = torch.stack([view.camera.position for view in views]) - self.subject.centre
        azimuths, elevations = map(torch.from_numpy, bearings(offsets, self.front, self.capture.up))
        crops = (crop(view, self.camera(view)) for view in views)
        pictures = torch.stack([torch.cat([on_white(c), to_bytes(c.mask[None])]) for c in crops])
        return Portraits(pictures, self._labels(azimuths, elevations, offsets.norm(dim=1)))

    def _labels(self, azimuths: Tensor, elevations: Tensor, distances: Tensor) -> Labels:
        return camera_labels(azimuths, elevations)

    def camera(self, view: View) -> Camera:
        subject = Subject(self.subject.centre, [outline_rays(view), *self.subject.outlines])
        return frame_person([view.camera, *self.surveys], subject, self.capture.up, *self.size, ZOOM)[0]


class Groups:
    """The pictures of a group are drawn independently, as the generator's are."""

    notes: Sequence[str] = ()

    def __init__(self, captures: Sequence[Capture], settings: PortraitSettings, kind: type[Sitting] = Sitting) -> None:
        self.captures, self.settings, self.memo = without_depth(captures), settings, Memo(CACHE_GB)
        self.sitting = lru_cache(SITTINGS)(partial(kind, net=settings.net, oriented=settings.net.cameras))
        frames = (frame for capture in spread(captures, PROBES) for frame in capture.frames)
        if not settings.any_pose and not any(frame.startswith("A-") for frame in frames):
            raise UserError(
                "No frame left for training is an A-pose, whose name begins with A-. Train on every frame with "
                "model.any_pose=true, or make procedural ones with data.people.a_pose=true."
            )

    def __len__(self) -> int:
        return len(self.captures)

    def _portrait(self, index: int, rng: np.random.Generator) -> tuple[str, Portraits]:
        capture = self.captures[index]
        frame, camera = str(rng.choice(usable_frames(capture, self.settings))), str(rng.choice(capture.cameras))
        name = f"{capture.name}/{frame}/{camera}"
        return name, self.memo.get(name, lambda: self.sitting(capture, frame).portraits([camera]))

    def draw(self, index: int, rng: np.random.Generator, stage: str) -> tuple[str, Group]:
        portrait = partial(self._portrait, rng=rng)
        names, members = zip(*filled(portrait(index), self.settings.group, len(self), rng, portrait), strict=True)
        pictures, labels = torch.cat([m.pictures for m in members]), torch.cat([m.labels for m in members])
        flipped = torch.from_numpy(rng.random(len(members)) < 0.5 * self.settings.mirror)
        pictures[flipped], labels[flipped] = pictures[flipped].flip(-1), mirrored(labels[flipped])
        return "+".join(names), Group(pictures, labels, random_seed(rng))
