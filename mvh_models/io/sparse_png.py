"""Decoding only the part of a PNG that is not black, which in a mask is a small share of the picture.

PNG stores each byte as its difference from a prediction out of the bytes above and to the left, and undoing that is
most of the cost of decoding. Every predictor gives zero from zeros, so black margins are zeros in the stored rows too.
"""

import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image
from zlib_ng import zlib_ng

SIGNATURE_BYTES = 8
PLAIN_CHUNKS = {b"IHDR", b"IDAT", b"IEND", b"pHYs", b"gAMA", b"cHRM", b"sRGB", b"iCCP", b"tIME", b"bKGD"}
"""Those that neither turn the picture nor make part of it transparent."""
MODES = {(8, 0, 0): "L", (8, 2, 0): "RGB"}
"""By bit depth, colour type and interlacing."""


def _chunks(content: bytes) -> Iterator[tuple[bytes, bytes]]:
    start = SIGNATURE_BYTES
    while start + 8 <= len(content):
        length, kind = struct.unpack_from(">I4s", content, start)
        yield kind, content[start + 8 : start + 8 + length]
        start += length + 12


def read_lit_part(path: Path, width: int, height: int) -> tuple[Image.Image, int, int] | None:
    """A rectangle outside which the picture is black, with its left and top. None where only decoding all can tell."""
    chunks = list(_chunks(path.read_bytes()))
    header = chunks[0][1]
    if not {kind for kind, _ in chunks} <= PLAIN_CHUNKS or not (mode := MODES.get((header[8], header[9], header[12]))):
        return None
    channels = len(mode)
    stream = b"".join(data for kind, data in chunks if kind == b"IDAT")
    length = height * (1 + width * channels)
    try:  # Python's zlib copies a long run byte by byte, which takes as long as decoding the picture.
        stored = zlib_ng.decompressobj().decompress(stream, length + 1)
    except zlib_ng.error:  # type: ignore[misc]
        return None
    if len(stored) != length:
        return None
    rows = np.frombuffer(stored, np.uint8).reshape(height, 1 + width * channels)
    predictors, differences = rows[:, :1], rows[:, 1:]
    if not len(lit_rows := np.flatnonzero(differences.max(1))):
        return None
    top, bottom = int(lit_rows[0]), min(int(lit_rows[-1]) + 2, height)
    lit_columns = np.flatnonzero(differences[top:bottom].max(0)) // channels
    left, right = int(lit_columns[0]), min(int(lit_columns[-1]) + 2, width)
    part = np.hstack([predictors[top:bottom], differences[top:bottom, left * channels : right * channels]])
    size = (right - left, bottom - top)
    image = Image.frombytes(mode, size, zlib_ng.compress(part.data, 0), "zip", mode)
    # Zero differences also continue a lit edge, so the last row and column must come out black.
    runs_down = bottom < height and image.crop((0, size[1] - 1, *size)).getbbox()
    runs_right = right < width and image.crop((size[0] - 1, 0, *size)).getbbox()
    return None if runs_down or runs_right else (image, left, top)
