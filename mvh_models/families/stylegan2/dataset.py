"""People cut out on white, at one scale from every side, with the camera that saw them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
import torch
from jaxtyping import Float, UInt8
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
from mvh_models.families.stylegan2.settings import StyleGANSettings
from mvh_models.gan.family import Group

DISTANCE, FOCAL = 2.7, 1.4
"""Of every label, in metres and picture heights: the crops hide a camera's own."""
ZOOM = 0.95
SURVEYS, PROBES, CACHE_GB, SITTINGS = 4, 50, 3, 20_000


def camera_labels(azimuths: Float[Tensor, "n"], elevations: Float[Tensor, "n"]) -> Float[Tensor, "n 25"]:
    """EG3D's: camera-to-world with OpenCV's axes, then the lens. The person faces +z, with +y up and +x their left."""
    around, above = azimuths.deg2rad(), elevations.deg2rad()
    outward = torch.stack([above.cos() * around.sin(), above.sin(), above.cos() * around.cos()], 1)
    right = torch.stack([around.cos(), torch.zeros_like(around), -around.sin()], 1)
    pose = torch.stack([right, torch.linalg.cross(right, outward), -outward, DISTANCE * outward], 2).flatten(1)
    rest = pose.new_tensor([0, 0, 0, 1, FOCAL, 0, 0.5, 0, FOCAL, 0.5, 0, 0, 1])
    return torch.cat([pose, rest.expand(len(pose), -1)], 1)


def usable_frames(capture: Capture, settings: StyleGANSettings) -> list[str]:
    return [frame for frame in capture.frames if settings.any_pose or frame.startswith("A-")]


@dataclass(frozen=True)
class Portraits:
    pictures: UInt8[Tensor, "n 3 h w"]
    azimuths: Float[Tensor, "n"]
    elevations: Float[Tensor, "n"]


class Sitting:
    """One frame of a capture. A few views round the person set the scale of all."""

    def __init__(self, capture: Capture, frame: str, settings: StyleGANSettings) -> None:
        self.capture, self.net = capture, settings.net
        self.read = partial(capture.closeup, frame, size=settings.crop_size)
        self.front = facing(capture, frame) if settings.net.cameras else capture.up.roll(1)
        if self.front is None:
            raise DataError(
                f"{capture.name}/{frame} has no body fit, which says where the front is. "
                "Train without cameras, with model.net.cameras=false."
            )
        widest = capture.cameras[int((capture.poses[:, 2, :3] @ self.front).abs().argmax())]
        views = [self.read(name) for name in dict.fromkeys([widest, *spread(capture.cameras, SURVEYS)])]
        self.surveys, self.subject = [view.camera for view in views], locate(views)

    def portraits(self, names: Sequence[str]) -> Portraits:
        assert self.front is not None
        views = [self.read(name) for name in names]
        offsets = torch.stack([view.camera.position for view in views]) - self.subject.centre
        angles = (torch.from_numpy(part) for part in bearings(offsets, self.front, self.capture.up))
        return Portraits(torch.stack([self._picture(view) for view in views]), *angles)

    def _picture(self, view: View) -> UInt8[Tensor, "3 h w"]:
        subject = Subject(self.subject.centre, [outline_rays(view), *self.subject.outlines])
        size = self.net.width_at(self.net.size), self.net.size
        return on_white(
            crop(view, frame_person([view.camera, *self.surveys], subject, self.capture.up, *size, ZOOM)[0])
        )


class Groups:
    """The pictures of a group are drawn independently, as the generator's are."""

    notes: Sequence[str] = ()

    def __init__(self, captures: Sequence[Capture], settings: StyleGANSettings) -> None:
        self.captures, self.settings, self.memo = without_depth(captures), settings, Memo(CACHE_GB)
        self.sitting = lru_cache(SITTINGS)(partial(Sitting, settings=settings))
        if not any(usable_frames(capture, settings) for capture in spread(captures, PROBES)):
            raise UserError(
                "No frame left for training is an A-pose, whose name begins with A-. Train on every frame with "
                "model.any_pose=true, or make procedural ones with data.people.a_pose=true."
            )

    def __len__(self) -> int:
        return len(self.captures)

    def _portrait(self, capture: Capture, rng: np.random.Generator) -> tuple[str, Portraits]:
        if not (frames := usable_frames(capture, self.settings)):
            raise DataError(f"{capture.folder} has no A-pose frame.")
        frame, camera = str(rng.choice(frames)), str(rng.choice(capture.cameras))
        name = f"{capture.name}/{frame}/{camera}"
        return name, self.memo.get(name, lambda: self.sitting(capture, frame).portraits([camera]))

    def draw(self, index: int, rng: np.random.Generator, stage: str) -> tuple[str, Group]:
        names, pictures, labels = [], [], []
        members = [self._portrait(self.captures[index], rng)]
        while len(members) < self.settings.group:
            with suppress(DataError):  # An unusable outfit is reported when its own turn comes.
                members.append(self._portrait(self.captures[rng.integers(len(self))], rng))
        for name, found in members:
            mirrored = self.settings.mirror and rng.random() < 0.5
            names.append(name)
            pictures.append(found.pictures.flip(-1) if mirrored else found.pictures)
            labels.append(camera_labels(-found.azimuths if mirrored else found.azimuths, found.elevations))
        seed = torch.tensor(rng.integers(2**56), device="cpu")
        return "+".join(names), Group(torch.cat(pictures), torch.cat(labels), seed)
