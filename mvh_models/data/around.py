"""Samples for models that see a person from all round: drawn for training, and held out."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from mvh_models.data.augment import log_gains, miscalibrated, with_colour_cast, with_rough_mask
from mvh_models.data.capture import Capture, View
from mvh_models.data.crop import Crops, check_depth, locate
from mvh_models.data.cube import Sources, as_sources, crop_sources, square_crop
from mvh_models.data.sphere import Sphere
from mvh_models.data.views import ViewChoice, choose_views, random_frame
from mvh_models.geometry.batch import stack
from mvh_models.geometry.camera import Camera

MOST_DETAIL = 1024


@dataclass(frozen=True)
class Around:
    name: str
    frame: str
    sources: Sources
    truth: Crops
    """The targets and then the sources, without faults. Cameras are in the cube's frame, and depths in metres."""


@dataclass(frozen=True)
class HeldOutSample:
    sources: Sources
    detail: Sources
    """At the pictures' own scale, for the baseline."""
    image: Float[Tensor, "3 h w"]
    mask: Bool[Tensor, "h w"]
    camera: Camera


def draw_around(
    capture: Capture,
    count: int,
    angles: tuple[float, float],
    target_count: int,
    size: int,
    faults: float,
    rng: np.random.Generator,
) -> Around:
    """`count` sources in any order, and targets from anywhere. In a share of `faults` the sources have a real rig's."""
    frame = random_frame(capture, rng)
    sources = rng.permutation(choose_views(capture, frame, count, angles, rng).sources).tolist()
    targets = rng.choice(capture.cameras, target_count, target_count > len(capture.cameras)).tolist()
    read = {name: capture.closeup(frame, name, size) for name in dict.fromkeys(sources + targets)}
    views, faulty = [read[name] for name in sources], rng.random() < faults
    if faulty:
        views = [with_rough_mask(view, rng, blunders=0.8) if rng.random() < 0.5 else view for view in views]
        views = [miscalibrated(view, rng) if rng.random() < 0.4 else view for view in views]
    subject = locate(views)
    sphere, light = Sphere.around(views, subject, capture.up), log_gains(rng)
    for view in read.values():
        check_depth(view, subject)

    def cropped(view: View, own: bool) -> Crops:
        gains = np.exp(light + own * log_gains(rng) / 2)
        return with_colour_cast(square_crop(view, sphere, size), torch.from_numpy(gains).float())

    true = {name: cropped(view, False) for name, view in read.items()}
    crops = [cropped(view, True) for view in views] if faulty else [true[name] for name in sources]
    given, every = as_sources(views, crops, sphere), stack([true[name] for name in targets + sources])
    every = replace(every, camera=given.cube.inside(every.camera))
    return Around(f"{capture.name}/{frame}/{'+'.join(sources)}", frame, given, every)


def held_out(choice: ViewChoice, size: int) -> HeldOutSample:
    """Nothing of the target but its camera reaches the model."""
    located, target = choice.load()
    stored = min(max(target.camera.width, target.camera.height), MOST_DETAIL)
    crop = partial(crop_sources, located.views, located.subject, choice.capture.up)
    sources, detail = crop(size), crop(stored, least=0.5)
    return HeldOutSample(sources, detail, target.image, torch.from_numpy(target.person()), target.camera)
