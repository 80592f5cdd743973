"""Pairs of pictures as a hand-held camera might frame the person: centred lens, any zoom, slightly askew."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import roma
import torch
from jaxtyping import Bool, Float
from torch import Tensor
from torch.nn.functional import normalize

from mvh_models.data.augment import log_gains
from mvh_models.data.capture import Capture
from mvh_models.data.crop import check_depth, crop, locate, uncut
from mvh_models.data.view import View
from mvh_models.data.views import choose_views, count_without_depth, random_frame
from mvh_models.errors import DataError, UserError
from mvh_models.families.dust3r.settings import DUSt3RSettings, NetSettings
from mvh_models.geometry.batch import stack
from mvh_models.geometry.camera import Camera, intrinsics, look_at


@dataclass(frozen=True)
class Pair:
    pictures: Float[Tensor, "*batch 2 3 h w"]
    depth: Float[Tensor, "*batch 2 h w"]
    """0 off the person and where unknown."""
    background: Bool[Tensor, "*batch 2 h w"]
    camera: Camera
    hips: Float[Tensor, "*batch 3 3"]
    """The body fit's rotation in the world; zeros without one."""


def centred_camera(
    view: View, outline: Tensor, up: Tensor, net: NetSettings, zoom: float, aim: Sequence[float] = (0, 0)
) -> Camera:
    """At `zoom` 1 the outline just fits. `aim` moves the person by shares of the room that a lower zoom leaves."""
    position, size = view.camera.position, torch.tensor([net.width, net.height], device="cpu")
    pose = look_at(position, position + outline.mean(0), up)
    rays = outline @ pose[:3, :3].T
    least, most = (rays[:, :2] / rays[:, 2:].clamp_min(0.1)).aminmax(dim=0)
    focal = zoom * float((size / (most - least)).min())
    middle = (least + most) / 2 + least.new_tensor(aim) * (size / focal - (most - least)) / 2
    pose = look_at(position, position + middle @ pose[:2, :3] + pose[2, :3], up)
    return Camera(intrinsics(focal, net.width / 2, net.height / 2), pose, net.width, net.height)


def outlines_of(views: Sequence[View]) -> list[Tensor]:
    """Of views whose depth is there and fits their cameras."""
    subject = locate(views)
    for view in views:
        if view.depth is None or not (view.depth * torch.from_numpy(view.person())).any():
            raise DataError(f"{view.name} has no depth map, which dust3r needs.")
        check_depth(view, subject)
    return subject.outlines


class Pairs:
    def __init__(self, captures: Sequence[Capture], settings: DUSt3RSettings) -> None:
        self.captures, self.settings = captures, settings
        missing, probed = count_without_depth(captures)
        if missing == probed:
            raise UserError("dust3r trains on depth maps, and this data has none. See data.depth in --help.")
        note = f"{missing} of {probed} outfits looked at have no depth maps, and will be skipped."
        self.notes: Sequence[str] = [note] if missing else []

    def __len__(self) -> int:
        return len(self.captures)

    def draw(self, index: int, rng: np.random.Generator, stage: str) -> tuple[str, Pair]:
        capture, settings = self.captures[index], self.settings
        frame, cut_out = random_frame(capture, rng), rng.random() < settings.cut_out
        names = choose_views(capture, frame, 2, settings.angles, rng).sources
        views = [capture.closeup(frame, n, settings.crop_size) if cut_out else capture.view(frame, n) for n in names]
        parts = []
        for view, outline in zip(views, outlines_of(views), strict=True):
            up = normalize(capture.up + torch.from_numpy(rng.normal(0, 0.05, 3)).float(), dim=0)
            zoom, aim = 1 - 0.45 * rng.random() ** 2, rng.uniform(-0.7, 0.7, 2).tolist()
            crops = crop(view, centred_camera(view, outline, up, settings.net, zoom, aim))
            gains = torch.from_numpy(np.exp(log_gains(rng))).float()[:, None, None]
            picture = crops.image if cut_out else uncut(view, crops.camera)
            parts.append(replace(crops, image=(picture * gains).clamp_max(1)))
        both, hips = stack(parts), torch.zeros(3, 3, device="cpu")
        with suppress(DataError):
            if settings.net.head == "posed" and (fit := capture.body(frame)):
                hips = roma.rotvec_to_rotmat(fit.global_orient[0])
        pair = Pair(both.image, both.person_depth, both.mask == 0, both.camera, hips)
        return f"{capture.name}/{frame}/{'+'.join(names)}", pair
