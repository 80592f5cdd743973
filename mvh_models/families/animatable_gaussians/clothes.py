"""The surface of loose clothes in the template's pose, carved from the masks of several poses."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from jaxtyping import Bool, Float
from scipy.ndimage import distance_transform_edt, gaussian_filter, label
from skimage.measure import marching_cubes
from torch import Tensor

from mvh_models.body.skeleton import FINGERS, JOINT
from mvh_models.data.view import View
from mvh_models.errors import DataError
from mvh_models.families.animatable_gaussians.skeleton import JOINTS, WRISTS, Figure, Motions, blended, moved
from mvh_models.geometry.camera import Camera, values_at
from mvh_models.geometry.mesh import Mesh

REACH = 0.25
"""Metres from the skin within which clothes are looked for."""
AGREEMENT = 0.7
"""A place is clothed if it lies within the masks in this share of the poses."""
SOFTNESS = 0.2
"""Skin that is further from a point than the nearest skin, by this share, has 1/e of its say in the point's weights."""
HANDS = WRISTS + [index for name, index in JOINT.items() if any(finger in name for finger in FINGERS)]
LEAST_VIEWS = 3
LEAST_IN_MASKS = 0.25
"""Share of the fitted body. Even a poor fit has far more."""
CHUNK = 2048
MISPLACED = "The fitted bodies lie outside the masks. Check the fits' units and the cameras with `mvh check`."
Frames = Sequence[tuple[Motions, Sequence[View]]]


def diffused_weights(figure: Figure, points: Float[Tensor, "n 3"], spacing: float) -> Float[Tensor, "n 55"]:
    """Skinning weights off the skin, which is sampled `spacing` apart. A skirt passes smoothly from leg to leg."""
    cells = (figure.mesh.vertices / spacing).floor().numpy()
    kept = torch.from_numpy(np.unique(cells, axis=0, return_index=True)[1])
    skin, weights, found = figure.mesh.vertices[kept], figure.weights[kept], points.new_empty(len(points), JOINTS)
    for chunk, rows in zip(points.split(CHUNK), found.split(CHUNK), strict=True):
        distances = torch.cdist(chunk, skin)
        nearest = distances.amin(1, keepdim=True)
        # The floor keeps the exponentials clear of denormal numbers, which are slow.
        rows.copy_(((nearest - distances) / (SOFTNESS * (nearest + spacing))).clamp_min(-30).softmax(1) @ weights)
    return found


def _in_picture(pixels: Float[Tensor, "n 2"], depth: Float[Tensor, "n"], camera: Camera) -> Bool[Tensor, "n"]:
    x, y = pixels.T
    return (x >= 0) & (x < camera.width) & (y >= 0) & (y < camera.height) & (depth > 0)


def require_fits_in_masks(figure: Figure, frames: Frames) -> None:
    """A body that is elsewhere would train without complaint, and learn nothing."""
    shares = []
    for motions, views in frames:
        skin = moved(blended(motions, figure.weights[::10].T), figure.mesh.vertices[::10].T).T
        for view in views:
            pixels, depth = view.camera.project(skin)
            inside = values_at(torch.from_numpy(view.person()).float(), pixels)
            shares.append(float((inside * _in_picture(pixels, depth, view.camera)).mean()))
    if shares and np.mean(shares) < LEAST_IN_MASKS:
        raise DataError(MISPLACED)


def _outside(points: Float[Tensor, "n 3"], views: Sequence[View]) -> Float[Tensor, "n"]:
    """Metres by which points lie outside the mask that they miss most; negative within all that see them."""
    furthest = torch.full((len(points),), -torch.inf)
    for view in views:
        mask, camera = view.person().view(np.uint8), view.camera
        outer, inner = (cv2.distanceTransform(side, cv2.DIST_L2, 3) for side in (1 - mask, mask))
        pixels, depth = camera.project(points)
        signed = values_at(torch.from_numpy(outer - inner + mask - 0.5), pixels) * depth / camera.focal
        furthest = torch.where(_in_picture(pixels, depth, camera), furthest.maximum(signed), furthest)
    return furthest.nan_to_num(neginf=REACH)


def carve_clothes(figure: Figure, frames: Frames, cell: float) -> Mesh:
    """Each cell near the body is skinned into each frame and looked up in its masks. Hands are left to the body."""
    if not (frames := [frame for frame in frames if len(frame[1]) >= LEAST_VIEWS]):
        raise DataError(
            f"Fitting the template to the clothes needs frames with masks in {LEAST_VIEWS} training cameras. "
            "Add masks, or use model.template=body."
        )
    skin = figure.mesh.vertices
    corner = skin.amin(0) - REACH - 2 * cell
    far = np.ones(((skin.amax(0) - skin.amin(0) + 2 * REACH) / cell + 5).long().tolist(), bool)
    far[*((skin - corner) / cell).round().long().numpy().T] = False
    cells = np.argwhere(distance_transform_edt(far) * cell < REACH)
    points = corner + cell * torch.from_numpy(cells).float()
    weights = diffused_weights(figure, points, 0.05)
    clothed = weights[:, HANDS].sum(1) < 0.5
    points, weights, cells = points[clothed].T.contiguous(), weights[clothed].T.contiguous(), cells[clothed.numpy()]
    misses = [_outside(moved(blended(motions, weights), points).T, views).numpy() for motions, views in frames]
    volume = np.full(far.shape, 2 * cell, np.float32)
    volume[*cells.T] = np.quantile(misses, AGREEMENT, axis=0).clip(-2 * cell, 2 * cell)
    volume = gaussian_filter(volume, 0.6)
    # A cell that hangs free under an arm lands in the trunk whenever the arm is down.
    parts, _ = label(volume < 0)
    volume[~np.isin(parts, parts[~far]) & (volume < 0)] = cell
    if volume.min() >= 0:
        raise DataError(MISPLACED)
    grid, faces, _, _ = marching_cubes(volume, 0, allow_degenerate=False)
    return Mesh(corner + cell * torch.from_numpy(grid.copy()), torch.from_numpy(faces.astype(np.int64)))
