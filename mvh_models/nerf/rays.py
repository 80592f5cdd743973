"""Rays, and the stretches of them that are worth sampling."""

from dataclasses import dataclass
from typing import Any, Self

import torch
from jaxtyping import Bool, Float, UInt8
from torch import Tensor
from torch.nn.functional import pad

from mvh_models.geometry.batch import map_tensors
from mvh_models.geometry.camera import Camera
from mvh_models.geometry.precision import full_precision


@dataclass(frozen=True)
class Rays:
    origins: Float[Tensor, "*batch rays 3"]
    directions: Float[Tensor, "*batch rays 3"]
    """Scaled to advance their camera's z by one."""

    @classmethod
    def through(cls, camera: Camera, pixels: Tensor) -> Self:
        """`pixels` index the flattened picture."""
        directions = camera.directions(camera.pixel_centres(pixels))
        return cls(camera.position[..., None, :].expand_as(directions), directions)

    def __getitem__(self, index: Any) -> Self:
        return map_tensors(self, lambda tensor: tensor[index])

    def at(self, depths: Float[Tensor, "rays samples"]) -> Float[Tensor, "3 rays samples"]:
        return torch.addcmul(self.origins.T.contiguous()[..., None], self.directions.T.contiguous()[..., None], depths)

    def within(self, box: Float[Tensor, "2 3"]) -> tuple[Float[Tensor, "rays"], Float[Tensor, "rays"]]:
        """The depths at which they enter and leave a box. For a ray that misses it the first is not the smaller."""
        low, high = (box[:, None] - self.origins) / self.directions.masked_fill(self.directions == 0, 1e-12)
        return low.minimum(high).amax(1).clamp_min(0), low.maximum(high).amin(1)


@dataclass(frozen=True)
class Spans:
    """Rays cut into equal steps, of which only the occupied ones get samples."""

    rays: Rays
    near: Float[Tensor, "rays"]
    step: Float[Tensor, "rays"]
    counts: Float[Tensor, "rays steps+1"]
    """The running sum of the steps' occupancy, from 0."""

    def __getitem__(self, index: Any) -> Self:
        return map_tensors(self, lambda tensor: tensor[index])

    @property
    def hit(self) -> Bool[Tensor, "rays"]:
        return self.counts[:, -1] > 0

    def depths(self, shares: Float[Tensor, "rays samples"]) -> Float[Tensor, "rays samples"]:
        """Where these shares of each ray's occupancy are behind it."""
        total = self.counts[:, -1:]
        along = shares * total
        # Counts are whole numbers, so this finds the last occupied step for a share of 1.
        end = torch.searchsorted(self.counts, along.minimum(total - 0.5), right=True).clamp_min(1)
        before, after = self.counts.gather(1, end - 1), self.counts.gather(1, end)
        return self.near[:, None] + (end - 1 + (along - before) / (after - before).clamp_min(1)) * self.step[:, None]


def bounds(occupied: UInt8[Tensor, "cells cells cells"]) -> Float[Tensor, "2 3"]:
    places = occupied.nonzero()
    return torch.stack([places.amin(0), places.amax(0) + 1]) / len(occupied) - 0.5


@full_precision
def probe(rays: Rays, occupied: UInt8[Tensor, "cells cells cells"], box: Float[Tensor, "2 3"]) -> Spans:
    """In as many steps across `box` as the grid has cells along a side."""
    side = len(occupied)
    near, far = rays.within(box)
    crosses = far > near
    near, step = near * crosses, (far - near) * crosses / side
    middles = near[:, None] + step[:, None] * (torch.arange(side, device=near.device) + 0.5)
    x, y, z = rays.at(middles).add_(0.5).mul_(side).clamp_(0, side - 1).int()
    found = occupied.flatten().index_select(0, ((x * side + y) * side + z).flatten()).view_as(x)
    return Spans(rays, near, step, pad(found * crosses[:, None], (1, 0)).cumsum(1, dtype=near.dtype))


def even_shares(spans: Spans, count: int, jitter: Float[Tensor, "rays count"] | None) -> Float[Tensor, "rays count"]:
    """From 0 to 1. With `jitter`, each is anywhere nearer to its place than to the next."""
    shares = torch.linspace(0, 1, count, device=spans.near.device).expand(len(spans.near), -1)
    if jitter is None:
        return shares
    low, high = ((shares + side / (count - 1)).clamp(0, 1) for side in (-0.5, 0.5))
    return low.lerp(high, jitter)


def likely_shares(
    shares: Float[Tensor, "rays samples"], weights: Float[Tensor, "rays samples"], quantiles: Float[Tensor, "rays more"]
) -> Float[Tensor, "rays more"]:
    """NeRF's importance sampling: the quantiles of where the rays end, between the middles of the samples."""
    edges, mass = (shares[:, 1:] + shares[:, :-1]) / 2, weights[:, 1:-1] + 1e-5
    below = pad(mass / mass.sum(1, keepdim=True), (1, 0)).cumsum(1)
    index = torch.searchsorted(below[:, 1:-1].contiguous(), quantiles.contiguous(), right=True)
    start, share = below.gather(1, index), below.diff(dim=1).gather(1, index)
    fraction = (quantiles - start) / share.masked_fill(share < 1e-5, 1)
    return edges.gather(1, index).lerp(edges.gather(1, index + 1), fraction)
