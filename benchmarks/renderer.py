"""The CPU renderer's time for pixel-sized RGB Gaussians that fill the picture, projection included.

python benchmarks/renderer.py
"""

import timeit
from functools import partial

import torch

from mvh_models.engine.machine import keep_freed_memory
from mvh_models.geometry.camera import Camera, intrinsics
from mvh_models.geometry.gaussians import Gaussians
from mvh_models.render.gaussians import render_gaussians


def render(gaussians: Gaussians, camera: Camera, backward: bool) -> None:
    image = render_gaussians(gaussians, camera).image
    if backward:
        image.square().sum().backward()


def main() -> None:
    keep_freed_memory()
    torch.manual_seed(0)
    for count, size in ((25_000, 256), (100_000, 512), (400_000, 1024)):
        camera = Camera(intrinsics(size, size / 2, size / 2), torch.eye(4), size, size)
        depth = 2 + torch.rand(count)
        means = camera.unproject(size * torch.rand(count, 2), depth)
        scales = depth[:, None] / size * (0.3 + 0.4 * torch.rand(count, 3))
        tensors = (means, torch.randn(count, 4), scales, 0.5 + torch.rand(count) / 2, torch.rand(count, 3))
        gaussians = Gaussians(*(tensor.requires_grad_() for tensor in tensors))
        times = [
            sorted(timeit.repeat(partial(render, gaussians, camera, b), number=1, repeat=9))[4] for b in (False, True)
        ]
        print(
            f"{count:>7} at {size}: forward {1000 * times[0]:.0f} ms, with backward {1000 * times[1]:.0f} ms (medians)"
        )


if __name__ == "__main__":
    main()
