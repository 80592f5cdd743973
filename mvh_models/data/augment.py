"""Faults of real rigs, and symmetries, applied to training crops."""

from dataclasses import replace

import cv2
import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from mvh_models.data.capture import View
from mvh_models.data.crop import Crops

MIRROR = torch.tensor([-1.0, 1, 1, 1], device="cpu")
"""Reflects x, in the world and in each camera."""


def mirrored(crops: Crops) -> Crops:
    """The same scene in a mirror. World points go with it when multiplied by `MIRROR[:3]`."""
    K = crops.camera.K.clone()
    K[..., 0, 2] = crops.camera.width - K[..., 0, 2]
    K[..., 0, 1] *= -1
    camera = replace(crops.camera, K=K, world_to_camera=crops.camera.world_to_camera * MIRROR * MIRROR[:, None])
    return Crops(crops.image.flip(-1), crops.mask.flip(-1), crops.depth.flip(-1), camera)


def log_gains(rng: np.random.Generator) -> Float[np.ndarray, "3"]:
    """A random change of exposure and colour balance."""
    return rng.normal(0, 0.15) + rng.normal(0, 0.06, 3)


def with_colour_cast(crops: Crops, gains: Float[Tensor, "*views 3"]) -> Crops:
    return replace(crops, image=torch.minimum(crops.image * gains[..., None, None], crops.mask[..., None, :, :]))


def _with_border(view: View, border: int) -> View:
    """A copy of the mask's rectangle, with black around it."""
    left, top, width, height = cv2.boundingRect(view.person().view(np.uint8))

    def framed(array: np.ndarray) -> np.ndarray:
        return np.pad(array[top : top + height, left : left + width], [(border,) * 2] * 2 + [(0, 0)] * (array.ndim - 2))

    camera = view.camera.window(left - border, top - border, width + 2 * border, height + 2 * border)
    depth = None if view.depth is None else torch.from_numpy(framed(view.depth.numpy()))
    return View(view.name, framed(view.pixels), camera, torch.from_numpy(framed(view.person())), depth)


def miscalibrated(view: View, rng: np.random.Generator) -> View:
    """With a camera that misplaces the person by about a centimetre or two."""
    camera, size = view.camera, max(cv2.boundingRect(view.person().view(np.uint8))[2:])
    across, down = rng.normal(0, 0.012 * size, 2).tolist()
    return replace(view, camera=camera.window(across, down, camera.width, camera.height))


def with_rough_mask(view: View, rng: np.random.Generator, blunders: float = 0.3) -> View:
    """A mask as segmenters get it wrong: a wavering edge, and in a share of `blunders` a part lost or joined on.

    The result shows the person and a border, whatever the size of `view`.
    """
    size = max(cv2.boundingRect(view.person().view(np.uint8))[2:])
    view = _with_border(view, size // 8)
    true = view.person()
    soft = cv2.GaussianBlur(true.astype(np.float32), (0, 0), size * rng.uniform(0.002, 0.007))
    waver = cv2.resize(rng.normal(0.5 + rng.normal(0, 0.1), 0.1, (16, 12)).astype(np.float32), soft.shape[::-1])
    rough = (soft > waver.clip(0.1, 0.9)).astype(np.uint8)
    if rng.random() < blunders:
        rows, columns = np.nonzero(true)
        spot = rows.argmin() if rng.random() < 0.25 else rng.integers(len(rows))  # Heads are lost most often.
        blob = np.zeros_like(rough)
        axes = (size * rng.uniform(0.02, 0.11, 2)).astype(int).tolist()
        cv2.ellipse(blob, (int(columns[spot]), int(rows[spot])), axes, rng.uniform(0, 180), 0, 360, (1,), -1)
        rough = rough & ~blob if rng.random() < 0.5 else rough | blob
    if rough.sum() < true.sum() / 2:
        return view
    view.pixels[(rough > 0) & ~true] = rng.uniform(0, 1) ** 2 * 200 + rng.uniform(0, 50, 3)
    return replace(view, mask=torch.from_numpy(rough.view(bool)))
