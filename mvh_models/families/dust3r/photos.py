"""Ordinary photos as the network takes them, and its results at each photo's own size."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from jaxtyping import Bool, Float
from PIL import Image
from torch import Tensor

from mvh_models.errors import UserError
from mvh_models.families.dust3r.alignment import Aligned
from mvh_models.geometry.mesh import Mesh
from mvh_models.io.images import picture_files, read_rgba, to_tensor

MOST_PHOTOS = 16
"""Every ordered pair is decoded and kept."""
WIDEST = 4
"""The longer side over the shorter."""


@dataclass(frozen=True)
class Photo:
    picture: Float[Tensor, "3 h w"]
    """Whole, at the model's scale, with anything transparent over black."""
    opaque: Bool[Tensor, "h w"]
    outline: Bool[np.ndarray, "height width"]
    """What is opaque in the upright file."""

    @property
    def size(self) -> tuple[int, int]:
        return self.outline.shape[1], self.outline.shape[0]


def photo_files(names: Sequence[str]) -> list[Path]:
    ours = [Path(name, "preview.png") for name in names if Path(name, "cameras.json").exists()]
    paths = [path for path in picture_files(names) if path not in ours]
    if not 2 <= len(paths) <= MOST_PHOTOS:
        raise UserError(f"dust3r takes 2 to {MOST_PHOTOS} photos, not {len(paths)}. For example: input=a.jpg,b.jpg")
    if twice := [path for path, count in Counter(paths).items() if count > 1]:
        raise UserError(f"input= names {twice[0]} twice.")
    return paths


def read_photo(path: Path, longer_side: int) -> Photo:
    image = Image.fromarray(read_rgba(path))
    if max(image.size) > WIDEST * min(image.size):
        raise UserError(f"{path} is {image.width}x{image.height}. Cut it to at most {WIDEST} times as long as wide.")
    width, height = (round(side * longer_side / max(image.size)) for side in image.size)
    small = to_tensor(np.array(image.convert("RGBa").resize((width, height), Image.Resampling.LANCZOS, reducing_gap=3)))
    if not (opaque := small[3] >= 0.5).any():
        raise UserError(f"{path} is wholly transparent.")
    return Photo(small[:3], opaque, np.asarray(image.getchannel("A")) >= 128)


def point_cloud(photos: Sequence[Photo], scene: Sequence[Aligned], confidence: float) -> Mesh:
    """A point for each confident, opaque pixel at the model's scale."""
    points, colours = [], []
    for photo, view in zip(photos, scene, strict=True):
        kept = photo.opaque & (view.confidence >= confidence)
        points.append((view.camera.position + view.camera.rays() * view.depth[..., None])[kept])
        colours.append(photo.picture.movedim(0, -1)[kept])
    return Mesh(torch.cat(points), torch.zeros(0, 3, dtype=torch.long), torch.cat(colours))


def full_size(photo: Photo, view: Aligned) -> tuple[dict[str, Any], Float[np.ndarray, "h w"]]:
    """The camera, and the depth with 0 where the photo is transparent. No depth is interpolated across an edge."""
    camera = view.camera.resized(*photo.size)
    depth = cv2.resize(view.depth.numpy(), photo.size, interpolation=cv2.INTER_NEAREST_EXACT)
    fields = {"K": camera.K.tolist(), "world_to_camera": camera.world_to_camera.tolist()}
    return {"width": camera.width, "height": camera.height, **fields}, depth * photo.outline
