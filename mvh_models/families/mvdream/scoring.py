"""Held-out people: one view goes in, and the four at 45, 135, 225 and 315 degrees from it are scored."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from statistics import fmean

import numpy as np
import torch
from jaxtyping import Bool, Float, UInt8
from torch import Tensor

from mvh_models.body.model import load_body
from mvh_models.data.memo import key_of
from mvh_models.data.orbit import facing
from mvh_models.data.views import ViewChoice, spread
from mvh_models.diffusion.pictures import colour_scores
from mvh_models.errors import DataError
from mvh_models.families.mvdream.dataset import Orbit, as_reference
from mvh_models.families.mvdream.settings import NetSettings
from mvh_models.metrics.image import psnr, ssim
from mvh_models.metrics.scorer import ImageScorer
from mvh_models.render.body_maps import BodyMaps

START = 45
MEAN_OF = 32
"""Samples whose views make the mean image."""
PROTOCOL = {
    "pictures": "crops at the model's size, on white, of the views nearest to 45 + 90k degrees from the reference",
    "inputs": "the reference picture alone, or the caption for a model that takes no picture",
    "copy": "the reference's own view, framed like the others",
    "mean_image": f"of the views of up to {MEAN_OF} held-out samples",
}


@dataclass(frozen=True)
class HeldOutSample:
    reference: UInt8[Tensor, "3 h w"]
    copy: Float[Tensor, "3 h w"]
    truth: Float[Tensor, "4 3 h w"]
    cameras: Float[Tensor, "4 16"]
    regions: Bool[Tensor, "4 2 h w"]
    novel: Bool[Tensor, "4"]
    """False for the reference's own view, which a rig of four cameras cannot do without."""
    caption: str
    facts: dict[str, str]
    seed: int
    mean_image: Float[Tensor, "3 h w"] | None = None

    def scores(self, prefix: str, views: Float[Tensor, "4 3 h w"], scorer: ImageScorer) -> dict[str, float | None]:
        views, truth, lpips = views[self.novel], self.truth[self.novel], scorer.lpips
        scores: dict[str, float | None] = {
            "psnr": float(psnr(views, truth).mean()),
            "ssim": float(ssim(views, truth).mean()),
        }
        scores["lpips"] = None if lpips is None else float(torch.cat([*map(lpips, views.split(1), truth)]).mean())
        read = [
            colour_scores(view, parts, self.facts) for view, parts in zip(views, self.regions[self.novel], strict=True)
        ]
        for name in read[0]:
            known = [value for row in read if (value := row[name]) is not None]
            scores[name] = fmean(known) if known else None
        return {prefix + name: value for name, value in scores.items()}


def held_out_sample(choice: ViewChoice, net: NetSettings) -> HeldOutSample:
    if choice.problem:
        raise DataError(choice.problem)
    capture, seed = choice.capture, int(key_of(choice.name))
    read = partial(capture.view, choice.frame)
    orbit = Orbit.of(capture, read)
    front = None if net.reference else facing(capture, choice.frame)
    names, cameras = orbit.choose(capture, choice.target, START, np.random.default_rng(seed), front)
    views, own = [read(name) for name in names], orbit.picture(read(choice.target), net)
    regions = torch.zeros(len(views), 2, net.height, net.width, dtype=torch.bool)
    if capture.attributes and (fit := capture.body(choice.frame)) and fit.model == "open":
        maps = partial(BodyMaps, load_body(), load_body()(fit))
        framed = [orbit.camera(view.camera.position, net.width, net.height) for view in views]
        regions = torch.stack([maps(camera).garment_regions() for camera in framed])
    truth = torch.stack([orbit.picture(view, net) for view in views]) / 255
    return HeldOutSample(
        as_reference(own, net),
        own / 255,
        truth,
        cameras,
        regions,
        torch.tensor([name != choice.target for name in names]),
        capture.caption or "",
        dict(capture.attributes),
        seed,
    )


def mean_image(choices: Sequence[ViewChoice], net: NetSettings) -> Float[Tensor, "3 h w"]:
    views = []
    for choice in spread(choices, MEAN_OF):
        with suppress(DataError):
            views.append(held_out_sample(choice, net).truth)
    return torch.cat(views).mean(0) if views else torch.ones(3, net.height, net.width)
