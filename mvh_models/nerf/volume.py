"""Volume rendering, and whole pictures in chunks."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import pad

from mvh_models.geometry.camera import Camera
from mvh_models.nerf.rays import Rays, Spans, bounds, probe
from mvh_models.nerf.scene import Scene
from mvh_models.nn.threads import shared_out, workers_on

PROBE_BYTES = 48
"""What a step of `probe` takes at most."""
USED = 0.8
"""The share of the memory that a chunk takes. The rest holds the rays that wait their turn."""
CPU_MB = 48
"""Larger chunks fall out of a CPU's caches, and are slower."""


@dataclass(frozen=True)
class Traced:
    weights: Float[Tensor, "rays samples"]
    """The chance that the ray ends at each sample."""
    depths: Float[Tensor, "rays samples"]
    colours: Float[Tensor, "3 rays"]
    """Over black."""


@dataclass(frozen=True)
class Field:
    """A person whose sources are encoded, ready for any number of rays."""

    scene: Scene
    trace: Callable[[Spans, Tensor | None], list[Traced]]
    """Each pass, the best last. Training gives a number from 0 to 1 for each sample, which jitters it."""
    ray_bytes: int
    """The most that tracing one ray takes without gradients."""


@dataclass(frozen=True)
class Rendering:
    image: Float[Tensor, "3 h w"]
    """Over black."""
    alpha: Float[Tensor, "h w"]
    depth: Float[Tensor, "h w"]
    """Camera z in metres; 0 where less than half opaque."""


def endings(densities: Float[Tensor, "rays samples"]) -> Float[Tensor, "rays samples"]:
    """A density is that of a whole step, whatever its length, as in both published models."""
    return -pad(densities.cumsum(1), (1, 0)).neg().exp().diff(dim=1)


def composite(weights: Tensor, depths: Tensor, colours: Float[Tensor, "3 rays*samples"]) -> Traced:
    return Traced(weights, depths, (colours.view(3, *weights.shape) * weights).sum(2))


@torch.no_grad()
def render_field(field: Field, camera: Camera, memory_mb: float) -> Rendering:
    """`camera` is in the capture's world. Only rays that meet the visual hull are traced."""
    occupied, cube = field.scene.occupied, field.scene.sources.cube
    camera, box, device = cube.inside(camera), bounds(occupied), occupied.device
    wanted, workers = _pixels_of(box, camera), workers_on(device)
    room = 2**20 * (min(memory_mb / workers, CPU_MB) if device.type == "cpu" else memory_mb)
    probed, traced = (max(int(USED * room / size), 1) for size in (PROBE_BYTES * len(occupied), field.ray_bytes))
    canvas = torch.zeros(5, camera.height * camera.width, device=device)

    def draw(pixels: Tensor) -> None:
        spans = probe(Rays.through(camera, pixels), occupied, box)
        hits = spans.hit.nonzero()[:, 0]
        for rows in hits.split(traced) if len(hits) else ():
            found = field.trace(spans[rows], None)[-1]
            sums = torch.stack([found.weights.sum(1), (found.weights * found.depths).sum(1)])
            canvas[:, pixels[rows]] = torch.cat([found.colours, sums])

    # Parts differ in how many of their rays hit, so each further worker brings several.
    parts = 1 + 4 * (workers - 1)
    shared_out(draw, wanted.split(min(probed, len(wanted) // parts + 1)), workers)
    layers = canvas.view(5, camera.height, camera.width)
    alpha = layers[3]
    return Rendering(layers[:3], alpha, layers[4] / alpha.clamp_min(0.5) * (alpha >= 0.5) * cube.side)


def _pixels_of(box: Float[Tensor, "2 3"], camera: Camera) -> Tensor:
    """Those of the rectangle that holds the box, or all where part of the box is behind the camera."""
    corners, z = camera.project(torch.cartesian_prod(*box.T))
    if z.min() <= 0:
        return torch.arange(camera.height * camera.width, device=box.device)
    columns, rows = (
        torch.arange(int(axis.min().clamp(0, side)), int(axis.max().ceil().clamp(0, side)), device=box.device)
        for axis, side in zip(corners.T, (camera.width, camera.height), strict=True)
    )
    return (rows[:, None] * camera.width + columns).flatten()
