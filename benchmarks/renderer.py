"""The three renderers' time and peak memory, projection included: on CUDA where there is one, or else on the CPU.

    python -m benchmarks.renderer [gaussians] [surfels] [mesh]

Each renderer has a process of its own, and draws its smallest scene first. The last line printed is JSON.
"""

import json
import multiprocessing
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import torch
import trimesh
from torch import Tensor

from benchmarks.timing import median_seconds, peak_gb
from mvh_models.engine.machine import best_device, keep_freed_memory, usable_cores
from mvh_models.geometry.batch import map_tensors, to_device
from mvh_models.geometry.camera import Camera, intrinsics
from mvh_models.geometry.gaussians import Gaussians
from mvh_models.geometry.mesh import Mesh
from mvh_models.geometry.surfels import Surfels
from mvh_models.render.gaussians import render_gaussians
from mvh_models.render.mesh import rasterize
from mvh_models.render.outlines import outlined
from mvh_models.render.surfels import render_surfels

REPEATS = 5


def facing(side: int) -> Camera:
    return Camera(intrinsics(side, side / 2, side / 2), torch.eye(4), side, side)


def scattered(count: int, side: int, pixels: float = 1) -> Gaussians:
    """All over the picture, with standard deviations of 0.3 to 0.7 times `pixels`."""
    depth = 2 + torch.rand(count)
    means = facing(side).unproject(side * torch.rand(count, 2), depth)
    scales = pixels * depth[:, None] / side * (0.3 + 0.4 * torch.rand(count, 3))
    return Gaussians(means, torch.randn(count, 4), scales, 0.5 + torch.rand(count) / 2, torch.rand(count, 3))


def discs(count: int, side: int) -> Surfels:
    round_ones = scattered(count, side, pixels=3)
    return Surfels(**vars(round_ones) | {"scales": round_ones.scales[:, :2]}, sheen=0.1 * torch.randn(count, 3, 3))


def bumpy_ball(count: int, side: int) -> Mesh:
    """With at least `count` faces. It covers a third of the picture, as a person does."""
    ball = trimesh.creation.icosphere(next(level for level in range(12) if 20 * 4**level >= count))
    unit = torch.tensor(ball.vertices).float()
    vertices = unit * (0.77 + 0.06 * (9 * unit).sin().prod(1, keepdim=True)) + torch.tensor([0, 0, 2.5])
    return Mesh(vertices, torch.tensor(ball.faces), torch.rand_like(vertices))


def draw_gaussians(gaussians: Gaussians, camera: Camera) -> list[Tensor]:
    return [render_gaussians(gaussians, camera).image]


def draw_surfels(surfels: Surfels, camera: Camera) -> list[Tensor]:
    return list(vars(render_surfels(surfels, camera)).values())


def draw_mesh(mesh: Mesh, camera: Camera) -> list[Tensor]:
    assert mesh.colours is not None
    seen = rasterize(mesh, camera)
    return [outlined(mesh, camera, seen, seen.interpolate(mesh.colours))]


Draw = Callable[[Any, Camera], list[Tensor]]
DRAW: dict[str, Draw] = {"gaussians": draw_gaussians, "surfels": draw_surfels, "mesh": draw_mesh}
SCENES: dict[str, dict[str, tuple[Callable[[int, int], Any], int, int]]] = {
    "gaussians": {
        "small": (scattered, 25_000, 256),
        "wide": (partial(scattered, pixels=16), 10_000, 512),
        "large": (scattered, 400_000, 1024),
    },
    "surfels": {"small": (discs, 16_000, 256), "large": (discs, 200_000, 1024)},
    "mesh": {"small": (bumpy_ball, 5120, 256), "large": (bumpy_ball, 81_920, 1024)},
}
"""What makes each scene, the number of its Gaussians, surfels or faces, and the side of its picture."""


def seconds(draw: Draw, scene: Any, camera: Camera) -> dict[str, float]:
    def with_backward() -> None:
        leaves = map_tensors(scene, lambda tensor: tensor.detach().requires_grad_(tensor.is_floating_point()))
        maps = draw(leaves, camera)
        torch.autograd.backward(maps, [drawn.detach() for drawn in maps])  # Of half the sum of squares.

    return {
        "forward": median_seconds(partial(draw, scene, camera), REPEATS),
        "with_backward": median_seconds(with_backward, REPEATS),
    }


def measure(renderer: str) -> dict[str, Any]:
    keep_freed_memory()  # As training does.
    device, results = best_device(), {}
    for name, (make, count, side) in SCENES[renderer].items():
        torch.manual_seed(0)
        scene, camera, times = to_device(make(count, side), device), to_device(facing(side), device), {}
        for threads in (1, 2)[: usable_cores() if device.type == "cpu" else 1]:
            torch.set_num_threads(threads)
            place = f"threads={threads}" if device.type == "cpu" else device.type
            times[place] = found = seconds(DRAW[renderer], scene, camera)
            figures = ", ".join(f"{part} {1000 * value:.1f} ms" for part, value in found.items())
            print(f"{renderer:<10}{name:<6}{count:>7} at {side:>4}, {place}: {figures}", flush=True)
        results[name] = {"count": count, "side": side, "seconds": times, "peak_gb": peak_gb(device)}
    return results


def main(renderers: list[str]) -> None:
    if unknown := set(renderers) - set(SCENES):
        sys.exit(f"There is no renderer {min(unknown)}. Choose among {', '.join(SCENES)}.")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as fresh:
        print(json.dumps(dict(zip(renderers, fresh.map(measure, renderers), strict=True))))


if __name__ == "__main__":
    main(sys.argv[1:] or list(SCENES))
