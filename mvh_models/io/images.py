"""Pictures, masks and depth maps on disk."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import OpenEXR
import torch
from jaxtyping import Float
from PIL import Image, ImageOps
from torch import Tensor

from mvh_models.errors import DataError

MAX_PIXELS = 80_000_000
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff")
LARGEST_LABEL = 32
"""A mask with no value above this holds part labels, or 0 and 1, and not shades of grey."""


def _check_size(path: Path, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise DataError(f"{path} is {width}x{height}; the limit is {MAX_PIXELS // 10**6} megapixels. Resize it.")


@contextmanager
def _decoded(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            _check_size(path, *image.size)
            ImageOps.exif_transpose(image, in_place=True)
            yield image
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise DataError(f"Cannot read the picture {path} ({error}). Restore or remove it.") from error


@contextmanager
def _eight_bit(path: Path) -> Iterator[Image.Image]:
    with _decoded(path) as image:
        deep = image.mode.startswith("I;16") and np.asarray(image).max() > 255
        yield Image.fromarray((np.asarray(image) >> 8).astype(np.uint8)) if deep else image


def read_image(path: Path) -> np.ndarray:
    """(H, W, 3) uint8 RGB, turned as its EXIF tag says, with anything transparent over black."""
    with _eight_bit(path) as image:
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
        return np.array(image.convert("RGB"))


def read_rgba(path: Path) -> np.ndarray:
    """(H, W, 4) uint8."""
    with _eight_bit(path) as image:
        return np.array(image.convert("RGBA"))


def read_mask(path: Path) -> np.ndarray:
    """(H, W) bool, from luminance; from alpha only in a cut-out, where alpha varies."""
    with _eight_bit(path) as image:
        if image.has_transparency_data:
            alpha = np.asarray(image.convert("RGBA"))[..., 3]
            if alpha.min() < 128 <= alpha.max():
                return alpha >= 128
        grey = np.asarray(image.convert("L"))
    brightest = int(grey.max())
    return grey > (brightest // 2 if brightest > LARGEST_LABEL else 0)


def read_depth(path: Path) -> np.ndarray:
    """(H, W) float32 from an EXR file's depth channel, or else its first; 0 where not positive and finite."""
    try:
        with OpenEXR.File(str(path), separate_channels=True) as file:
            channels = file.channels()
            name = next((name for name in ("Z", "Y", "R") if name in channels), next(iter(channels)))
            depth = channels[name].pixels.astype(np.float32)
    except (RuntimeError, ValueError, IndexError, StopIteration) as error:
        raise DataError(f"Cannot read the depth map {path} ({error}). Restore or remove it.") from error
    depth[~((depth > 0) & (depth < np.inf))] = 0
    return depth


def read_integers(path: Path) -> np.ndarray:
    """(H, W) float32 holding the values of a 16-bit picture as they are."""
    with _decoded(path) as image:
        return np.asarray(image, np.float32).reshape(image.height, image.width)


def write_depth(path: Path, depth: np.ndarray) -> None:
    header = {"compression": OpenEXR.ZIP_COMPRESSION, "type": OpenEXR.scanlineimage}
    OpenEXR.File(header, {"Y": np.ascontiguousarray(depth, np.float32)}).write(str(path))


def to_tensor(pixels: np.ndarray) -> Float[Tensor, "3 h w"]:
    return torch.from_numpy(pixels).permute(2, 0, 1) / 255


def to_pixels(image: Float[Tensor, "3 h w"]) -> np.ndarray:
    return (image.detach().float().clamp(0, 1) * 255).round().byte().permute(1, 2, 0).contiguous().cpu().numpy()


def write_image(path: Path, image: Float[Tensor, "3 h w"]) -> None:
    Image.fromarray(to_pixels(image)).save(path)
