"""The reference picture, framed by its own outline so that a user's photo and a capture's view look alike."""

from pathlib import Path

import cv2
import numpy as np
import torch
from jaxtyping import Float, UInt8
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample

from mvh_models.data.white import WHITE
from mvh_models.errors import UserError
from mvh_models.families.mvdream.settings import NetSettings
from mvh_models.geometry.precision import full_precision
from mvh_models.io.images import read_rgba

FILL = 0.92
NARROWEST = 0.7
"""A person is not flat: seen from the side, the card keeps this share of its width."""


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


@full_precision
def as_card(latents: Float[Tensor, "n 4 h w"], cosines: Float[Tensor, "n"]) -> Float[Tensor, "n 4 h w"]:
    """References as flat cards, seen from azimuths with these cosines: narrower from the side, mirrored from behind."""
    warp = torch.eye(2, 3, device=latents.device).repeat(len(latents), 1, 1)
    warp[:, 0, 0] = 1 / cosines.abs().clamp_min(NARROWEST).copysign(cosines)
    grid = affine_grid(warp, list(latents.shape), align_corners=False)
    # Clamped here because Apple's GPUs have no border padding.
    edge = 1 - 1 / latents.shape[-1]
    return grid_sample(
        latents.float(), torch.stack([grid[..., 0].clamp(-edge, edge), grid[..., 1]], -1), align_corners=False
    )


def read_reference(path: Path, net: NetSettings) -> UInt8[Tensor, "3 height width"]:
    rgba = read_rgba(path)
    pixels = (255 - (255 - rgba[..., :3]) * (rgba[..., 3:] / np.float32(255))).round().astype(np.uint8)
    ground = pixels.min(-1) >= WHITE * 255
    if ground.all() or np.r_[ground[0], ground[-1], ground[:, 0], ground[:, -1]].mean() < 0.5:
        raise UserError(f"image={path} is not a person cut out. Make its background transparent or white.")
    return framed(pixels, net)
