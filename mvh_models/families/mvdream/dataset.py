"""Four views round a person at one scale, and a fifth as the reference."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from jaxtyping import Float, Int, UInt8
from torch import Tensor

from mvh_models.data.capture import Capture
from mvh_models.data.crop import crop, locate
from mvh_models.data.memo import Memo, key_of
from mvh_models.data.orbit import bearings, facing
from mvh_models.data.sphere import Sphere
from mvh_models.data.splits import without_depth
from mvh_models.data.view import View
from mvh_models.data.views import random_frame, spread
from mvh_models.data.white import on_white
from mvh_models.diffusion.backbone import Backbone
from mvh_models.diffusion.pictures import latent_noise
from mvh_models.diffusion.prompts import caption_notes, training_prompt
from mvh_models.errors import DataError
from mvh_models.families.mvdream.cameras import camera_labels
from mvh_models.families.mvdream.reference import framed
from mvh_models.families.mvdream.settings import MVDreamSettings, NetSettings
from mvh_models.families.mvdream.unet import VIEWS

SURVEYS = 4
"""Views that find the person and their size."""
PICTURE_ALONE = 0.4
"""Share of the samples with a reference that lose their prompt."""
Reader = Callable[[str], View]


class Orbit(Sphere):
    """The sphere round the person of one frame, and the views of it."""

    @classmethod
    def of(cls, capture: Capture, read: Reader) -> "Orbit":
        if len(capture.cameras) < VIEWS:
            raise DataError(
                f"{capture.folder} has {len(capture.cameras)} cameras, and {VIEWS} round the person are needed."
            )
        views = [read(name) for name in spread(capture.cameras, SURVEYS)]
        return cls.around(views, locate(views), capture.up)

    def picture(self, view: View, net: NetSettings) -> UInt8[Tensor, "3 h w"]:
        return on_white(crop(view, self.camera(view.camera.position, net.width, net.height)))

    def choose(
        self, capture: Capture, reference: str, start: float, rng: np.random.Generator, front: Tensor | None = None
    ) -> tuple[list[str], Tensor]:
        """The cameras nearest to a quarter turn apart from `start` degrees, and their labels. Azimuths count from the
        direction `front`, or else from the reference, which is a view only where the rig has no camera to spare."""
        names = [reference, *(name for name in capture.cameras if name != reference)]
        poses = capture.poses[[capture.cameras.index(name) for name in names]]
        offsets = -(poses[:, :3, :3] * poses[:, :3, 3:]).sum(1) - self.centre
        azimuths, elevations = bearings(offsets, offsets[0] if front is None else front, self.up)
        penalty, chosen = rng.uniform(0, 3, len(names)), []
        penalty[0] += 360 * (len(names) > VIEWS)
        for wanted in start + 90 * np.arange(VIEWS):
            chosen.append(int((np.abs((azimuths - wanted + 180) % 360 - 180) + penalty).argmin()))
            penalty[chosen[-1]] = np.inf
        return [names[index] for index in chosen], camera_labels(azimuths[chosen], elevations[chosen])


def as_reference(picture: UInt8[Tensor, "3 h w"], net: NetSettings) -> UInt8[Tensor, "3 h w"]:
    return framed(picture.permute(1, 2, 0).contiguous().numpy(), net)


@dataclass(frozen=True)
class TrainingSample:
    pictures: UInt8[Tensor, "*batch views 3 h w"]
    """The reference comes last, where the model takes one."""
    keys: Int[Tensor, "*batch views"]
    noise: Float[Tensor, "*batch views 4 _h _w"]
    cameras: Float[Tensor, "*batch 4 16"]
    tokens: Int[Tensor, "*batch tokens"]
    times: Int[Tensor, "*batch"]
    has_reference: Float[Tensor, "*batch"]


class FourViews:
    def __init__(self, captures: Sequence[Capture], settings: MVDreamSettings, backbone: Backbone) -> None:
        self.captures, self.settings, self.backbone = without_depth(captures), settings, backbone
        self.notes: Sequence[str] = caption_notes(captures, backbone)
        self.memo = Memo(settings.cache_gb)

    def __len__(self) -> int:
        return len(self.captures)

    def draw(self, index: int, rng: np.random.Generator, stage: str) -> tuple[str, TrainingSample]:
        capture, settings, net = self.captures[index], self.settings, self.settings.net
        frame = random_frame(capture, rng)
        name, read = f"{capture.name}/{frame}", partial(capture.closeup, frame, size=settings.crop_size)
        orbit = self.memo.get(name, partial(Orbit.of, capture, read))

        def picture(camera: str) -> Tensor:
            return self.memo.get((name, camera), lambda: orbit.picture(read(camera), net))

        prompt = training_prompt(capture, settings, rng)
        # Guidance compares with a pass that has neither prompt nor reference, so half the promptless samples are such.
        dropout = settings.reference_dropout if prompt else 0.5 if capture.caption else settings.prompt_dropout
        has_reference = net.reference and rng.random() >= dropout
        prompt = "" if has_reference and rng.random() < PICTURE_ALONE else prompt
        reference, front = str(rng.choice(capture.cameras)), None if has_reference else facing(capture, frame)
        cameras, labels = orbit.choose(capture, reference, rng.uniform(0, 360), rng, front)
        pictures, keys = [*map(picture, cameras)], [key_of(name, camera) for camera in cameras]
        if net.reference:
            pictures.append(as_reference(picture(reference), net))
            keys.append(key_of(name, reference, "reference"))
        stacked = torch.stack(pictures)
        time, flag = self.backbone.draw_time(rng), torch.tensor(float(has_reference), device="cpu")
        noise = latent_noise(rng, stacked, net.stride)
        return name, TrainingSample(stacked, torch.stack(keys), noise, labels, self.backbone.tokens(prompt), time, flag)
