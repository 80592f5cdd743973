"""3x3 convolutions by Winograd's F(4x4, 3x3) (Lavin and Gray, 2016), with a quarter of the multiplications.

Maps are cut into tiles of 6x6 points, where a convolution is 36 matrix products over the channels. A strip is one row
of a sample's tiles.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numba
import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from mvh_models.render.compiling import Index, embedded, follow_torch_threads, kernel, serial

Array = np.ndarray
Maps = Float[Tensor, "n _c _h _w"]
Tiles = Float[Tensor, "36 tiles c"]
TILE, POINTS = 4, 6
CHUNK, FEWEST_TILES = 2**20, 256
"""This many transformed numbers stay in the cache, and this many tiles repay reading the filters."""


def _values_at_points(terms: int) -> Array:
    """Of a polynomial, from its coefficients. The last point is infinity; the others are chosen to round little."""
    powers = np.vander([0, 2 / 3, -2 / 3, 3 / 2, -3 / 2], terms, increasing=True)
    return np.pad(np.vstack([powers, np.eye(terms)[-1]]), ((0, 0), (0, POINTS - terms))).astype(np.float32)


OF_FILTERS, OF_RESULTS = _values_at_points(3), _values_at_points(TILE)
OF_INPUTS = np.linalg.inv(_values_at_points(POINTS)).T.copy()


@embedded
def _mix(weights: Array, source: Array, start: int, step: int, out: Array, at: int, length: int, plus: Any) -> None:
    """The weighted sum of six runs of `source` that lie `step` apart."""
    a, b, c, d, e, f = weights[0], weights[1], weights[2], weights[3], weights[4], weights[5]
    first, gap, to = Index(start), Index(step), Index(at)
    for i in range(Index(length)):
        j = first + i
        k = j + gap + gap + gap
        total = a * source[j] + b * source[j + gap] + c * source[j + gap + gap]
        total += d * source[k] + e * source[k + gap] + f * source[k + gap + gap]
        out[to + i] = total if plus is None else total + plus[i]


@serial
def _cut_strip(maps: Array, matrix: Array, top: int, padding: int, tiles: Array, strip: int) -> None:
    (height, width, channels), (_, strips, across, _) = maps.shape, tiles.shape
    length, flat = width * channels, tiles.reshape(-1)
    if 0 <= top <= height - POINTS:
        rows = maps[top : top + POINTS]
    else:
        rows = np.zeros((POINTS, width, channels), np.float32)
        for row in range(max(top, 0), min(top + POINTS, height)):
            rows[row - top] = maps[row]
    source, line = rows.reshape(-1), np.zeros((TILE * across + POINTS) * channels, np.float32)
    for row in range(POINTS):
        _mix(matrix[row], source, 0, length, line, padding * channels, length, None)
        for column in range(POINTS):
            weights, first = matrix[column], ((row * POINTS + column) * strips + strip) * across
            for tile in range(across):
                _mix(weights, line, TILE * tile * channels, channels, flat, (first + tile) * channels, channels, None)


@serial
def _join_strip(tiles: Array, strip: int, matrix: Array, bias: Array, top: int, maps: Array) -> None:
    (height, width, channels), (_, strips, across, _) = maps.shape, tiles.shape
    length, source, flat = across * channels, tiles.reshape(-1), maps.reshape(-1)
    lines = np.empty(POINTS * length, np.float32)
    for row in range(min(TILE, height - top)):
        for column in range(POINTS):
            start = (column * strips + strip) * length
            _mix(matrix[row], source, start, POINTS * strips * length, lines, column * length, length, None)
        for column in range(TILE):
            weights, first = matrix[column], (top + row) * width
            for x in range(column, width, TILE):
                _mix(weights, lines, x // TILE * channels, length, flat, (first + x) * channels, channels, bias)


@kernel
def _cut(maps: Array, matrix: Array, padding: int, down: int, first: int, tiles: Array) -> None:
    for strip in numba.prange(tiles.shape[1]):
        place = first + np.int64(strip)
        _cut_strip(maps[place // down], matrix, place % down * TILE - padding, padding, tiles, np.int64(strip))


@kernel
def _join(tiles: Array, matrix: Array, bias: Array, down: int, first: int, maps: Array) -> None:
    for strip in numba.prange(tiles.shape[1]):
        place = first + np.int64(strip)
        _join_strip(tiles, np.int64(strip), matrix, bias, place % down * TILE, maps[place // down])


class _Tiling:
    """Of maps of this shape, in chunks of strips. Filters are maps too: one tile for each output channel."""

    def __init__(self, shape: Sequence[int], channels: int | None = None) -> None:
        """Chunks suit a convolution with so many `channels`. Without them there is one."""
        follow_torch_threads()
        self.shape, self.down, self.across = shape, -(-shape[2] // TILE), -(-shape[3] // TILE)
        step = strips = shape[0] * self.down
        if channels:
            threads, tiles = torch.get_num_threads(), max(CHUNK // (POINTS**2 * channels), min(FEWEST_TILES, channels))
            step = threads * -(-tiles // (self.across * threads))
        self.chunks = [range(first, min(first + step, strips)) for first in range(0, strips, step)]

    def cut(self, maps: Maps, matrix: Array, padding: int = 0) -> Iterator[Tiles]:
        array = maps.detach().movedim(1, -1).contiguous().numpy()
        for chunk in self.chunks:
            tiles = maps.new_empty(POINTS**2, len(chunk), self.across, maps.shape[1])
            _cut(array, matrix, padding, self.down, chunk.start, tiles.numpy())
            yield tiles.flatten(1, 2)

    def join(self, parts: Iterable[Tiles], matrix: Array, bias: Tensor | None = None) -> Maps:
        """The transpose of cutting with `matrix`."""
        maps = torch.empty(self.shape, dtype=torch.float32, device="cpu", memory_format=torch.channels_last)
        shifts = (maps.new_zeros(self.shape[1]) if bias is None else bias.detach().contiguous()).numpy()
        array, transposed = maps.movedim(1, -1).numpy(), matrix.T.copy()
        for chunk, tiles in zip(self.chunks, parts, strict=True):
            _join(tiles.unflatten(1, (len(chunk), -1)).numpy(), transposed, shifts, self.down, chunk.start, array)
        return maps


def _spread(gradient: Maps, weight: Float[Tensor, "out c 3 3"], padding: int) -> Maps:
    """From a result's gradient to its input's."""
    return Winograd.apply(gradient, weight.transpose(0, 1).flip(2, 3), None, 2 - padding)


class Winograd(torch.autograd.Function):
    """In fp32 on a CPU, with a padding of at most 2. The result is channels-last."""

    @staticmethod
    def forward(ctx: Any, x: Maps, weight: Float[Tensor, "out c 3 3"], bias: Tensor | None, padding: int) -> Maps:
        ctx.save_for_backward(x if ctx.needs_input_grad[1] else None, weight)
        ctx.padding = padding
        size = [side + 2 * padding - 2 for side in x.shape[2:]]
        tiling = _Tiling([len(x), len(weight), *size], max(weight.shape[:2]))
        (filters,) = _Tiling(weight.shape).cut(weight, OF_FILTERS)
        return tiling.join(
            (torch.bmm(tiles, filters.mT) for tiles in tiling.cut(x, OF_INPUTS, padding)), OF_RESULTS, bias
        )

    @staticmethod
    def backward(ctx: Any, gradient: Maps) -> tuple[Tensor | None, Tensor | None, Tensor | None, None]:
        (x, weight), (of_x, of_weight, of_bias, _) = ctx.saved_tensors, ctx.needs_input_grad
        gradient = gradient.contiguous(memory_format=torch.channels_last)
        return (
            _spread(gradient, weight, ctx.padding) if of_x else None,
            _WeightGradient.apply(x, gradient, ctx.padding) if of_weight else None,
            gradient.sum((0, 2, 3)) if of_bias else None,
            None,
        )


class _WeightGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Maps, gradient: Maps, padding: int) -> Float[Tensor, "out c 3 3"]:
        ctx.save_for_backward(x, gradient)
        ctx.padding, total = padding, x.new_empty(POINTS**2, gradient.shape[1], x.shape[1])
        tiling = _Tiling(gradient.shape, max(total.shape[1:]))
        pairs = zip(tiling.cut(gradient, OF_RESULTS), tiling.cut(x, OF_INPUTS, padding), strict=True)
        for index, (above, below) in enumerate(pairs):
            total.baddbmm_(above.mT, below, beta=min(index, 1))
        return _Tiling([*total.shape[1:], 3, 3]).join([total], OF_FILTERS)

    @staticmethod
    def backward(ctx: Any, change: Float[Tensor, "out c 3 3"]) -> tuple[Tensor, Tensor, None]:
        x, gradient = ctx.saved_tensors
        return _spread(gradient, change, ctx.padding), Winograd.apply(x, change, None, ctx.padding), None
