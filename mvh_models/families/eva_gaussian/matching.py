"""Products of each ray's query with the keys at places along it in another view."""

from typing import Any

import numba
import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn.functional import grid_sample, pad

from mvh_models.geometry.precision import full_precision
from mvh_models.nn.pixels import contiguous_gradient
from mvh_models.render.compiling import Index, embedded, follow_torch_threads, kernel

Array = np.ndarray
Single = np.float32
HALF, ONE = Single(0.5), Single(1)


@full_precision
def sample(maps: Float[Tensor, "views c h w"], places: Float[Tensor, "views n d 2"]) -> Float[Tensor, "views c n d"]:
    """Bilinear, and zero outside the maps, which run from -1 to 1."""
    return grid_sample(maps.float().contiguous(), places, align_corners=False)


def head_scores(
    queries: Float[Tensor, "views n c"],
    keys: Float[Tensor, "views c h w"],
    places: Float[Tensor, "views n d 2"],
    heads: int,
) -> Float[Tensor, "views n d heads"]:
    """No gradient reaches `places`."""
    scores = _Scores.apply if keys.device.type == "cpu" else sampled_scores
    return scores(queries.float(), keys.float(), places.detach(), heads)


def sampled_scores(queries: Tensor, keys: Tensor, places: Tensor, heads: int) -> Tensor:
    products = sample(keys, places) * queries.mT.contiguous()[..., None]
    return contiguous_gradient(products.unflatten(1, (heads, -1)).sum(2)).movedim(1, -1)


@embedded
def _corners(x: Any, y: Any, height: int, width: int, channels: int) -> tuple[Any, Any, Any]:
    """Whether a place touches the map, its four pixels' offsets in the map with a border, and their weights."""
    x, y = ((x + ONE) * Single(width) + ONE) * HALF, ((y + ONE) * Single(height) + ONE) * HALF
    inside = 0 < x < Single(width + 1) and 0 < y < Single(height + 1)
    left, top = (int(x), int(y)) if inside else (0, 0)
    across, down = x - Single(left), y - Single(top)
    upper = Index((top * (width + 2) + left) * channels)
    lower, step = upper + Index((width + 2) * channels), Index(channels)
    weights = (ONE - across) * (ONE - down), across * (ONE - down), (ONE - across) * down, across * down
    return inside, (upper, upper + step, lower, lower + step), weights


@embedded
def _score_ray(query: Array, keys: Array, places: Array, height: int, width: int, scores: Array) -> None:
    channels, (depths, heads) = len(query), scores.shape
    products = np.zeros((depths, channels), Single)
    for d in range(depths):
        inside, (i, j, k, m), (p, q, r, s) = _corners(places[d, 0], places[d, 1], height, width, channels)
        for c in range(Index(channels if inside else 0)):
            products[d, c] = query[c] * (p * keys[i + c] + q * keys[j + c] + r * keys[k + c] + s * keys[m + c])
    parts, totals = products.reshape(depths * heads, -1), scores.reshape(-1)
    for part in range(parts.shape[1]):
        for row in range(len(totals)):
            totals[row] += parts[row, part]


@embedded
def _score_ray_backward(
    query: Array, keys: Array, places: Array, height: int, width: int, d_scores: Array, d_query: Array, d_keys: Array
) -> None:
    channels, (depths, heads) = len(query), d_scores.shape
    d_products = np.empty((depths, channels), Single)
    d_parts, d_totals = d_products.reshape(depths * heads, -1), d_scores.reshape(-1)
    for part in range(d_parts.shape[1]):
        for row in range(len(d_totals)):
            d_parts[row, part] = d_totals[row]
    for d in range(depths):
        inside, (i, j, k, m), (p, q, r, s) = _corners(places[d, 0], places[d, 1], height, width, channels)
        if inside:
            for c in range(Index(channels)):
                d_query[c] += d_products[d, c] * (p * keys[i + c] + q * keys[j + c] + r * keys[k + c] + s * keys[m + c])
            for corner, weight in ((i, p), (j, q), (k, r), (m, s)):
                for c in range(Index(channels)):
                    d_keys[corner + c] += weight * d_products[d, c] * query[c]


@kernel
def _score(queries: Array, keys: Array, places: Array, height: int, width: int, scores: Array) -> None:
    for ray in numba.prange(queries.shape[1]):
        for view in range(len(queries)):
            _score_ray(queries[view, ray], keys[view], places[view, ray], height, width, scores[view, ray])


@kernel
def _score_backward(
    queries: Array,
    keys: Array,
    places: Array,
    height: int,
    width: int,
    d_scores: Array,
    d_queries: Array,
    d_keys: Array,
) -> None:
    """One thread adds up each view's `d_keys`, so results do not depend on the number of threads."""
    for view in numba.prange(len(queries)):
        for ray in range(queries.shape[1]):
            query, place, d_score = queries[view, ray], places[view, ray], d_scores[view, ray]
            _score_ray_backward(query, keys[view], place, height, width, d_score, d_queries[view, ray], d_keys[view])


class _Scores(torch.autograd.Function):
    """`sampled_scores` without the sampled keys in memory; on a CPU, PyTorch also reads them a channel at a time."""

    @staticmethod
    def forward(ctx: Any, queries: Tensor, keys: Tensor, places: Tensor, heads: int) -> Tensor:
        follow_torch_threads()
        ctx.size = keys.shape[2:]
        bordered = pad(keys.permute(0, 2, 3, 1), (0, 0, 1, 1, 1, 1)).flatten(1)
        inputs = [x.detach().contiguous() for x in (queries, bordered, places)]
        ctx.save_for_backward(*inputs)
        scores = queries.new_zeros(*places.shape[:3], heads)
        _score(*(x.numpy() for x in inputs), *ctx.size, scores.numpy())
        return scores

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_scores: Tensor) -> tuple[Tensor, Tensor, None, None]:
        inputs, (height, width) = ctx.saved_tensors, ctx.size
        d_queries, d_keys = map(torch.zeros_like, inputs[:2])
        gradients = d_scores.contiguous(), d_queries, d_keys
        _score_backward(*(x.numpy() for x in inputs), height, width, *(x.numpy() for x in gradients))
        return (
            d_queries,
            d_keys.unflatten(1, (height + 2, width + 2, -1))[:, 1:-1, 1:-1].permute(0, 3, 1, 2),
            None,
            None,
        )
