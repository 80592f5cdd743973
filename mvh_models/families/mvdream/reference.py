"""The reference picture, framed by its own outline so that a user's photo and a capture's view look alike."""

from pathlib import Path

import cv2
import numpy as np
import torch
from jaxtyping import UInt8
from torch import Tensor

from mvh_models.diffusion.pictures import WHITE
from mvh_models.errors import UserError
from mvh_models.families.mvdream.settings import NetSettings
from mvh_models.io.images import read_rgba

FILL = 0.92


def framed(pixels: UInt8[np.ndarray, "h w 3"], net: NetSettings) -> UInt8[Tensor, "3 height width"]:
    """A person on white, centred and filling the model's picture."""
    left, top, width, height = cv2.boundingRect((pixels.min(-1) < WHITE * 255).view(np.uint8))
    canvas = np.full((net.height, net.width, 3), 255, np.uint8)
    if width:
        scale = FILL * min(net.width / width, net.height / height)
        size = max(round(width * scale), 1), max(round(height * scale), 1)
        x, y = (net.width - size[0]) // 2, (net.height - size[1]) // 2
        canvas[y : y + size[1], x : x + size[0]] = cv2.resize(
            pixels[top : top + height, left : left + width], size, interpolation=cv2.INTER_AREA
        )
    return torch.from_numpy(canvas).permute(2, 0, 1)


def read_reference(path: Path, net: NetSettings) -> UInt8[Tensor, "3 height width"]:
    rgba = read_rgba(path)
    pixels = (255 - (255 - rgba[..., :3]) * (rgba[..., 3:] / np.float32(255))).round().astype(np.uint8)
    ground = pixels.min(-1) >= WHITE * 255
    if ground.all() or np.r_[ground[0], ground[-1], ground[:, 0], ground[:, -1]].mean() < 0.5:
        raise UserError(f"image={path} is not a person cut out. Make its background transparent or white.")
    return framed(pixels, net)
