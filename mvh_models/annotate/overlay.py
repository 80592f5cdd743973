"""Pictures of what was found, for the overlay video and the review list."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from mvh_models.annotate.networks import Pixels
from mvh_models.body.keypoints import PARENTS
from mvh_models.data.view import View
from mvh_models.geometry.mesh import Mesh
from mvh_models.render.mesh import rasterize

TILE = 480
GREEN, YELLOW = (40, 255, 80), (255, 220, 0)


def tile(view: View, keypoints: Float[Tensor, "25 4"] | None, body: Mesh | None, side: int = TILE) -> Pixels:
    """The mask's outline in green, the keypoints in yellow, and the body in see-through blue."""
    width, height = (2 * round(own * side / max(view.pixels.shape) / 2) for own in view.pixels.shape[1::-1])
    picture, camera = (
        cv2.resize(view.pixels, (width, height), interpolation=cv2.INTER_AREA),
        view.camera.resized(width, height),
    )
    if body is not None:
        seen = rasterize(body, camera)
        light = (seen.interpolate(body.vertex_normals()) @ camera.forward).abs()[:, None] * torch.tensor([90, 150, 255])
        flat = picture.reshape(-1, 3)
        flat[seen.pixels] = 0.55 * flat[seen.pixels] + 0.45 * light.numpy()
    if view.mask is not None:
        mask = cv2.resize(view.mask.numpy().view(np.uint8), (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
        cv2.drawContours(picture, cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0], -1, GREEN)
    if keypoints is not None:
        points = camera.project(keypoints[:, :3])[0].clamp(-side, 2 * side).int().tolist()
        for joint, parent in enumerate(PARENTS):
            if keypoints[joint, 3] > 0 and keypoints[parent, 3] > 0:
                cv2.line(picture, points[joint], points[parent], YELLOW, 1, cv2.LINE_AA)
    return picture


def mosaic(tiles: Sequence[Pixels]) -> Pixels:
    height, width = np.max([picture.shape[:2] for picture in tiles], 0)
    columns = min(math.ceil(math.sqrt(2 * len(tiles) * height / width)), len(tiles))
    sheet = np.zeros((math.ceil(len(tiles) / columns) * height, columns * width, 3), np.uint8)
    for index, picture in enumerate(tiles):
        top, left = index // columns * height, index % columns * width
        sheet[top : top + len(picture), left : left + picture.shape[1]] = picture
    return sheet
