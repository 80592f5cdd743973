"""The real textures of a run: the user's folder, or the procedural outfits' own."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from jaxtyping import UInt8
from torch import Tensor

from mvh_models.data.capture import Capture
from mvh_models.data.memo import Memo
from mvh_models.data.splits import TEST_SHARE
from mvh_models.errors import DataError, UserError
from mvh_models.gan.portraits import CACHE_GB, filled
from mvh_models.io.images import IMAGE_SUFFIXES, read_image


def read_texture(path: Path, size: int | None = None) -> UInt8[Tensor, "3 size size"]:
    pixels = read_image(path)
    if pixels.shape[0] != pixels.shape[1]:
        raise DataError(f"{path} is {pixels.shape[1]}x{pixels.shape[0]}, and a texture is square. Leave it out.")
    if size:
        pixels = cv2.resize(
            pixels, (size, size), interpolation=cv2.INTER_AREA if size < len(pixels) else cv2.INTER_CUBIC
        )
    return torch.from_numpy(pixels).permute(2, 0, 1)


def _in_folder(folder: Path, held_out: bool) -> list[Path]:
    """Every tenth is held out."""
    visible = (path for path in folder.rglob("*") if not any(part[0] == "." for part in path.relative_to(folder).parts))
    paths = sorted(path for path in visible if path.suffix.lower() in IMAGE_SUFFIXES)
    if len(paths) < 2:
        raise UserError(f"model.textures={folder} holds {len(paths)} pictures. Give a folder with two or more.")
    return [path for index, path in enumerate(paths) if (index % round(1 / TEST_SHARE) == 0) == held_out]


class Textures:
    def __init__(self, captures: Sequence[Capture], folder: str | None, layout: str, size: int, held_out: bool) -> None:
        self.size, self.memo = size, Memo(CACHE_GB)
        if folder:
            self.paths = _in_folder(Path(folder), held_out)
        else:
            self.paths = [path for capture in captures if layout == "open" and (path := capture.texture_file())]
        if not self.paths:
            raise UserError(
                f"These outfits have no textures for the {layout} body. Name a folder of them with model.textures=DIR; "
                "SURREAL's also need model.net.layout=smpl."
            )

    def __getitem__(self, index: int) -> UInt8[Tensor, "3 size size"]:
        return self.memo.get(index, lambda: read_texture(self.paths[index], self.size))

    def random(self, count: int, rng: np.random.Generator) -> UInt8[Tensor, "count 3 size size"]:
        first = self[int(rng.integers(len(self.paths)))]
        return torch.stack(filled(first, count, len(self.paths), rng, self.__getitem__))
