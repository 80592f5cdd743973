"""The Inception network of 2015 that FID is defined on, under the names of torch-fidelity's port of its weights."""

from functools import partial
from pathlib import Path

import torch
from filelock import FileLock
from jaxtyping import Float, UInt8
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, max_pool2d

from mvh_models.errors import UserError
from mvh_models.geometry.precision import full_precision
from mvh_models.io.state_dicts import as_safetensors, load_strictly, renamed
from mvh_models.io.tensors import read_tensors
from mvh_models.paths import cache_folder

URL = "https://github.com/toshas/torch-fidelity/releases/download/v0.2.0/weights-inception-2015-12-05-6726825d.pth"
SIDE, WIDTH = 299, 2048
ROW, COLUMN = (1, 7), (7, 1)
POOLS = {
    "mean": partial(avg_pool2d, kernel_size=3, stride=1, padding=1, count_include_pad=False),
    "max": partial(max_pool2d, kernel_size=3, stride=1, padding=1),
    "halve": partial(max_pool2d, kernel_size=3, stride=2),
}
Layer = tuple[int, int | tuple[int, int]] | tuple[int, int, int]
"""Channels and kernel, and a stride where the picture is not padded."""


class Unit(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernel: int | tuple[int, int], stride: int | None = None) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride or 1, "valid" if stride else "same", bias=False)
        self.bn = nn.BatchNorm2d(outputs, 1e-3)

    def forward(self, x: Tensor) -> Tensor:
        return self.bn(self.conv(x)).relu_()


class Mixed(nn.Module):
    def __init__(
        self, inputs: int, branches: dict[str, list[Layer]], pool: str, pooled: int = 0, forks: bool = False
    ) -> None:
        """With `forks`, a branch of several layers ends in a row and a column filter side by side."""
        super().__init__()
        self.pool, self.paths = POOLS[pool], []
        for name, layers in branches.items():
            stages, width = [], inputs
            for number, layer in enumerate(layers, 1):
                stem = f"branch{name}_{number}" if len(layers) > 1 else f"branch{name}"
                forked = forks and number == len(layers) > 1
                units = {f"{stem}a": (layer[0], (1, 3)), f"{stem}b": (layer[0], (3, 1))} if forked else {stem: layer}
                for key, shape in units.items():
                    self.add_module(key, Unit(width, *shape))
                stages.append(list(units))
                width = layer[0]
            self.paths.append(stages)
        self.branch_pool = Unit(inputs, pooled, 1) if pooled else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        outputs = []
        for stages in self.paths:
            found = [x]
            for names in stages:
                found = [self.get_submodule(name)(found[0]) for name in names]
            outputs += found
        return torch.cat([*outputs, self.branch_pool(self.pool(x))], 1)


def _fine(inputs: int, pooled: int) -> Mixed:
    return Mixed(
        inputs, {"1x1": [(64, 1)], "5x5": [(48, 1), (64, 5)], "3x3dbl": [(64, 1), (96, 3), (96, 3)]}, "mean", pooled
    )


def _middle(width: int) -> Mixed:
    once: list[Layer] = [(width, 1), (width, ROW), (192, COLUMN)]
    twice: list[Layer] = [(width, 1), (width, COLUMN), (width, ROW), (width, COLUMN), (192, ROW)]
    return Mixed(768, {"1x1": [(192, 1)], "7x7": once, "7x7dbl": twice}, "mean", 192)


def _coarse(inputs: int, pool: str) -> Mixed:
    branches: dict[str, list[Layer]] = {"1x1": [(320, 1)], "3x3": [(384, 1), (384, 3)]}
    return Mixed(inputs, branches | {"3x3dbl": [(448, 1), (384, 3), (384, 3)]}, pool, 192, forks=True)


def _resized(x: Tensor, axis: int) -> Tensor:
    """As TensorFlow 1 does it: bilinear from the first pixel's corner, with no filter against aliasing."""
    places = torch.arange(SIDE, device=x.device) * (x.shape[axis] / SIDE)
    before = places.long()
    first, second = (x.index_select(axis, index) for index in (before, (before + 1).clamp_max(x.shape[axis] - 1)))
    return first.lerp(second, (places - before).view(-1, *[1] * (-1 - axis)))


class Inception(nn.Sequential):
    def __init__(self) -> None:
        super().__init__()
        layers = {
            "Conv2d_1a_3x3": Unit(3, 32, 3, 2),
            "Conv2d_2a_3x3": Unit(32, 32, 3, 1),
            "Conv2d_2b_3x3": Unit(32, 64, 3),
            "first_pool": nn.MaxPool2d(3, 2),
            "Conv2d_3b_1x1": Unit(64, 80, 1),
            "Conv2d_4a_3x3": Unit(80, 192, 3, 1),
            "second_pool": nn.MaxPool2d(3, 2),
            "Mixed_5b": _fine(192, 32),
            "Mixed_5c": _fine(256, 64),
            "Mixed_5d": _fine(288, 64),
            "Mixed_6a": Mixed(288, {"3x3": [(384, 3, 2)], "3x3dbl": [(64, 1), (96, 3), (96, 3, 2)]}, "halve"),
            **{f"Mixed_6{letter}": _middle(width) for letter, width in zip("bcde", (128, 160, 160, 192), strict=True)},
            "Mixed_7a": Mixed(
                768,
                {"3x3": [(192, 1), (320, 3, 2)], "7x7x3": [(192, 1), (192, ROW), (192, COLUMN), (192, 3, 2)]},
                "halve",
            ),
            "Mixed_7b": _coarse(1280, "mean"),
            "Mixed_7c": _coarse(WIDTH, "max"),
        }
        for name, layer in layers.items():
            self.add_module(name, layer)

    @torch.no_grad()
    @full_precision
    def forward(self, pictures: UInt8[Tensor, "n 3 h w"]) -> Float[Tensor, "n 2048"]:
        x = (_resized(_resized(pictures.float(), -1), -2) - 128) / 128
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            return super().forward(x.contiguous(memory_format=torch.channels_last)).mean((2, 3))


def usual_weights() -> Path:
    """Downloaded once, and checked against the start of their SHA-256, which ends their name."""
    path = cache_folder() / "weights" / URL.rpartition("/")[2]
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        try:
            if not path.is_file():
                torch.hub.download_url_to_file(URL, str(path), path.stem.rpartition("-")[2])
        except (OSError, RuntimeError) as error:
            raise UserError(
                f"Cannot fetch {URL} ({error}). Get it elsewhere, and give it as inception=FILE."
            ) from error
    return path


def load_inception(path: Path) -> Inception:
    network, unused = Inception(), {r"^fc\.|num_batches_tracked": None}
    counters = {key: value for key, value in network.state_dict().items() if key.endswith("num_batches_tracked")}
    load_strictly(network, renamed(read_tensors(as_safetensors(path)), unused) | counters, path)
    return network.eval()
