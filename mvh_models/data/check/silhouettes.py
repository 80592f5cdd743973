"""Whether the masks of one moment agree: the ray of every mask pixel must pass through all the other masks."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from mvh_models.data.capture import View

TOLERANCE = 0.025
"""Metres by which a point may miss a mask."""
RAYS = 800
OFFSETS = torch.linspace(-1.2, 1.2, 97, device="cpu")
NOTABLE = 0.015
"""Share of a mask that must be affected."""


class Silhouette:
    """A mask grown by the tolerance. What lies beyond the picture's edge is not held against anyone."""

    def __init__(self, view: View, centre: Float[Tensor, "3"]) -> None:
        self.camera = view.camera
        pixels = max(TOLERANCE * float(view.camera.focal / view.camera.depth_of(centre)), 1.5)
        distance = cv2.distanceTransform((~view.person()).view(np.uint8), cv2.DIST_L2, 3)
        self._outside = np.pad(distance > pixels, 1)

    def excludes(self, points: Float[Tensor, "n 3"]) -> np.ndarray:
        column, row = (self.camera.project(points)[0].numpy() + 1).T
        rows, columns = row.clip(0, self.camera.height + 1), column.clip(0, self.camera.width + 1)
        return self._outside[rows.astype(np.int32), columns.astype(np.int32)]


@dataclass(frozen=True)
class Disagreement:
    lacking: float
    """The share of the other masks that only this view contradicts; 0 unless most of them tell the same."""
    surplus: float
    """The share of this mask that the other views contradict."""
    surplus_pixels: Float[Tensor, "n 2"]
    lacking_points: Float[Tensor, "m 3"]


def sample_pixels(view: View, where: np.ndarray) -> tuple[Tensor, Float[Tensor, "n 2"]]:
    """Indices and positions of up to `RAYS` pixels."""
    index = np.flatnonzero(where)
    chosen = torch.from_numpy(np.random.default_rng(0).choice(index, min(RAYS, len(index)), replace=False))
    return chosen, view.camera.pixel_centres(chosen)


def compare(views: Sequence[View], silhouettes: Sequence[Silhouette], centre: Float[Tensor, "3"]) -> list[Disagreement]:
    count = len(views)
    pixels, vetoes, points = [], [], []
    for view in views:
        pixels.append(sample_pixels(view, view.person())[1])
        depths = (view.camera.depth_of(centre) + OFFSETS).clamp_min(0.05)
        points.append(view.camera.position + view.camera.directions(pixels[-1])[:, None] * depths[:, None])
        excluded = [silhouette.excludes(points[-1].flatten(0, 1)) for silhouette in silhouettes]
        vetoes.append(np.stack(excluded).reshape(count, len(pixels[-1]), -1))

    # A view lacks a part when, for the other views, rays have no clear point until it alone is left out.
    lone_vetoes = [veto & (veto.sum(0) == 1) & veto.any(0).all(-1, keepdims=True) for veto in vetoes]
    shares = np.array([lone.any(-1).mean(-1) for lone in lone_vetoes])
    lacking = np.array([np.quantile(np.delete(shares[:, view], view), 0.3, method="lower") for view in range(count)])
    lacking *= (lacking > NOTABLE) & (lacking > lacking.max() / 2) & (count > 2)

    results = []
    for index, veto in enumerate(vetoes):
        contradicted = veto[lacking == 0].any(0).all(-1)
        missed = [ray_points[lone[index]] for ray_points, lone in zip(points, lone_vetoes, strict=True)]
        lacking_points = torch.cat(missed)[: None if lacking[index] else 0]
        results.append(Disagreement(lacking[index], contradicted.mean(), pixels[index][contradicted], lacking_points))
    return results
