"""What the networks are given: upright crops of the person, with their cameras."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from mvh_models.data.capture import View
from mvh_models.data.crop import Crops, Subject, check_depth, crop, frame_person, locate
from mvh_models.data.views import ViewChoice
from mvh_models.families.eva_gaussian.settings import NetSettings
from mvh_models.geometry.batch import map_tensors, stack
from mvh_models.geometry.camera import Camera

MOST_DETAIL = 1536
"""Tallest crop from which Gaussians take their colours."""


@dataclass(frozen=True)
class Sources:
    crops: Crops
    """(*batch, views)."""
    centre: Float[Tensor, "*batch 3"]
    up: Float[Tensor, "*batch 3"]
    detail: Crops | None = None
    """The same crops a whole number of times larger, where the pictures have the pixels for it."""

    def batched(self) -> "Sources":
        return map_tensors(self, lambda tensor: tensor[None])


@dataclass(frozen=True)
class TrainingSample:
    sources: Sources
    others: Crops | None
    """(*batch, views): the novel view first, then any that only check the geometry."""


@dataclass(frozen=True)
class HeldOutSample:
    sources: Sources
    image: Float[Tensor, "3 h w"]
    mask: Bool[Tensor, "h w"]
    camera: Camera


def flatten_views(crops: Crops) -> Crops:
    return map_tensors(crops, lambda tensor: tensor.flatten(0, 1))


def crop_sources(
    views: Sequence[View], up: Float[Tensor, "3"], net: NetSettings, zoom: float = 1, subject: Subject | None = None
) -> Sources:
    subject = subject or locate(views)
    for view in views:
        check_depth(view, subject)
    cameras = frame_person([view.camera for view in views], subject, up, net.width, net.height, zoom)
    return Sources(stack([crop(view, camera) for view, camera in zip(views, cameras, strict=True)]), subject.centre, up)


def detailed_sources(
    views: Sequence[View], up: Float[Tensor, "3"], net: NetSettings, subject: Subject | None = None
) -> Sources:
    sources = crop_sources(views, up, net, subject=subject)
    camera = sources.crops.camera
    available = float((torch.stack([view.camera.focal for view in views]) / camera.focal).max())
    factor = min(round(available), MOST_DETAIL // net.height)
    if factor < 2:
        return sources
    larger = camera.resized(net.width * factor, net.height * factor)
    return replace(sources, detail=stack([crop(view, larger[index]) for index, view in enumerate(views)]))


def held_out_sample(choice: ViewChoice, net: NetSettings) -> HeldOutSample:
    """Nothing of the target but its camera reaches the model."""
    located, target = choice.load()
    mask = torch.from_numpy(target.person())
    sources = detailed_sources(located.views, choice.capture.up, net, located.subject)
    return HeldOutSample(sources, target.image, mask, target.camera)
