"""Pictures, masks and depth maps on disk."""

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from io import BytesIO
from pathlib import Path

import cv2
import numpy as np
import OpenEXR
import torch
from jaxtyping import Float, UInt8
from PIL import ExifTags, Image, ImageOps
from torch import Tensor

from mvh_models.errors import DataError
from mvh_models.io.sparse_png import read_lit_part

MAX_PIXELS = 80_000_000
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff")
JPEG_REDUCTIONS = (1, 2, 4, 8)
"""Factors by which a JPEG can be shrunk as it is decoded."""
BASELINE_FRAME, BEFORE_FRAME = 0xC0, {0xC4, 0xDB, 0xDD, 0xFE, *range(0xE0, 0xF0)}
"""JPEG's markers: tables, comments and application data may come before the frame header."""
LARGEST_BLOCK = 32
LARGEST_LABEL = 32
"""A mask with no value above this holds part labels, or 0 and 1, and not shades of grey."""


def picture_files(names: Sequence[str]) -> list[Path]:
    """The files named, or the pictures in the one folder named."""
    paths = [Path(name) for name in names]
    if len(paths) == 1 and paths[0].is_dir():
        return sorted(p for p in paths[0].iterdir() if p.suffix.lower() in IMAGE_SUFFIXES and p.name[0] != ".")
    return paths


def distinct_names(paths: Sequence[Path]) -> list[str]:
    """The files' stems; numbered if two would be one file on a disk that ignores case."""
    clash = len({path.stem.casefold() for path in paths}) < len(paths)
    return [f"{index:02d}_{path.stem}" if clash else path.stem for index, path in enumerate(paths)]


def _check_size(path: Path, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise DataError(f"{path} is {width}x{height}; the limit is {MAX_PIXELS // 10**6} megapixels. Resize it.")


def _top_of_jpeg(content: bytes, rows: int) -> bytes:
    """With a lesser height in its frame header, so that the decoder stops soon after `rows`.

    Colour is interpolated between blocks, so one more row of them is kept. Anything but a baseline JPEG stays whole.
    """
    start = 2
    while start + 7 <= len(content) and content[start] == 0xFF:
        marker, length, _, height = struct.unpack_from(">xBHBH", content, start)
        if marker == BASELINE_FRAME:
            kept = min((-(-rows // LARGEST_BLOCK) + 1) * LARGEST_BLOCK, height)
            return b"".join([content[: start + 5], struct.pack(">H", kept), memoryview(content)[start + 7 :]])
        if marker not in BEFORE_FRAME:
            break
        start += 2 + length
    return content


@contextmanager
def _opened(path: Path, rows: int | None = None) -> Iterator[Image.Image]:
    """With `rows`, the file is a JPEG of which no more than these are needed."""
    try:
        with Image.open(path if rows is None else BytesIO(_top_of_jpeg(path.read_bytes(), rows))) as image:
            _check_size(path, *image.size)
            yield image
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise DataError(f"Cannot read the picture {path} ({error}). Restore or remove it.") from error


@contextmanager
def _decoded(path: Path) -> Iterator[Image.Image]:
    with _opened(path) as image:
        ImageOps.exif_transpose(image, in_place=True)
        yield image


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
        return _rgb(image)


def _rgb(image: Image.Image) -> UInt8[np.ndarray, "h w 3"]:
    return np.array(image if image.mode == "RGB" else image.convert("RGB"))


class Picture:
    """What `read_image` gives, but an upright JPEG is decoded only when, and as far as, its pixels are asked for."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with _opened(path) as image:
            self._deferred = image.format == "JPEG" and image.getexif().get(ExifTags.Base.Orientation, 1) == 1
            self.size: tuple[int, int] = image.size
        if not self._deferred:
            self.size = (self.pixels.shape[1], self.pixels.shape[0])

    @cached_property
    def pixels(self) -> UInt8[np.ndarray, "h w 3"]:
        return read_image(self.path)

    def substitute(self, pixels: UInt8[np.ndarray, "h w 3"]) -> None:
        self.pixels, self._deferred = pixels, False

    def region(self, left: int, top: int, width: int, height: int, reduction: int) -> UInt8[np.ndarray, "h w 3"]:
        """A rectangle whose edges are multiples of `reduction`, one of `JPEG_REDUCTIONS`, shrunk by that factor."""
        if self._deferred:
            with _opened(self.path, rows=top + height) as image:
                draft = image.draft("RGB", (image.width // reduction, image.height // reduction))
                step = round(self.size[0] / draft[1][2]) if draft else 1
                pixels = _rgb(image.crop((left // step, top // step, (left + width) // step, (top + height) // step)))
        else:
            pixels = self.pixels[top : top + height, left : left + width]
        return cv2.resize(pixels, (width // reduction, height // reduction), interpolation=cv2.INTER_AREA)


def _lit(image: Image.Image) -> np.ndarray:
    grey = np.asarray(image if image.mode == "L" else image.convert("L"))
    brightest = int(grey.max())
    return grey > (brightest // 2 if brightest > LARGEST_LABEL else 0)


def read_rgba(path: Path) -> np.ndarray:
    """(H, W, 4) uint8."""
    with _eight_bit(path) as image:
        return np.array(image.convert("RGBA"))


def read_mask(path: Path) -> np.ndarray:
    """(H, W) bool, from luminance; from alpha only in a cut-out, where alpha varies."""
    with _opened(path) as image:
        if image.format == "PNG" and (found := read_lit_part(path, *image.size)):
            part, left, top = found
            mask = np.zeros((image.height, image.width), bool)
            mask[top : top + part.height, left : left + part.width] = _lit(part)
            return mask
    with _eight_bit(path) as image:
        if image.has_transparency_data:
            alpha = np.asarray(image.convert("RGBA"))[..., 3]
            if alpha.min() < 128 <= alpha.max():
                return alpha >= 128
        return _lit(image)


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
    try:
        OpenEXR.File(header, {"Y": np.ascontiguousarray(depth, np.float32)}).write(str(path))
    except RuntimeError as error:  # Its word for a full disk.
        raise OSError(str(error).rstrip(".")) from error


def to_tensor(pixels: np.ndarray) -> Float[Tensor, "3 h w"]:
    return torch.from_numpy(pixels).permute(2, 0, 1) / 255


def to_bytes(values: Float[Tensor, "*shape"]) -> UInt8[Tensor, "*shape"]:
    return (values.detach().float().clamp(0, 1) * 255).round().byte()


def to_pixels(image: Float[Tensor, "3 h w"]) -> np.ndarray:
    return to_bytes(image).permute(1, 2, 0).contiguous().cpu().numpy()


def write_image(path: Path, image: Float[Tensor, "3 h w"]) -> None:
    Image.fromarray(to_pixels(image)).save(path)
