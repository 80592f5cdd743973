"""A LaRa training step at the published size, with random weights, on the CPU: ours, or the code in a clone of LaRa.

    python -m benchmarks.lara_speed [--clone FOLDER] [--fp32] [--steps 1]

One person, four sources and eight targets at 512 px, with every loss on. Both sides default to bf16. The published
rasteriser needs CUDA, so ours stands in for it, and its surfels far from the masks are made clear, as training
would make them. The clone needs timm, pytorch-lightning and pytorch-msssim.
"""

import argparse
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
import yaml
from torch import Tensor
from torch.nn.functional import normalize

from benchmarks.timing import LATE, one_sample, our_step, paper_family, seconds_per_step
from mvh_models.families.lara.network import FAINTEST
from mvh_models.geometry.batch import map_tensors
from mvh_models.geometry.camera import Camera, intrinsics
from mvh_models.geometry.precision import full_precision
from mvh_models.geometry.surfels import Surfels, from_harmonics
from mvh_models.render.surfels import render_surfels


class Rasteriser:
    def __init__(self, raster_settings: SimpleNamespace) -> None:
        size, self.ground = raster_settings.image_width, raster_settings.bg[:, None, None]
        lens = intrinsics(size / 2 / raster_settings.tanfovx, size / 2, size / 2)
        self.camera = Camera(lens, raster_settings.viewmatrix.T.float(), size, size)

    @full_precision
    def __call__(self, **given: Tensor) -> tuple[Tensor, None, Tensor]:
        shape = given["means3D"], given["rotations"], given["scales"], given["opacities"][:, 0]
        surfels = Surfels(*shape, *from_harmonics(given["shs"].mT))
        drawn = render_surfels(surfels[(surfels.opacities > FAINTEST).nonzero()[:, 0]], self.camera)
        normals = (self.camera.rotation @ drawn.normals.flatten(1)).view_as(drawn.normals)
        maps = torch.stack([drawn.depth * drawn.alpha, drawn.alpha + 1e-8, *normals, drawn.depth, drawn.distortion])
        return drawn.image + self.ground * (1 - drawn.alpha), None, maps


def published_batch(sample: Any) -> dict[str, Any]:
    """The published code sees its sources as the first four targets, and has one field of view for all."""
    sources, targets = sample.sources, sample.targets
    poses, Ks = (torch.cat([getattr(c.camera, k)[0, :4] for c in (sources, targets)]) for k in ("world_to_camera", "K"))
    camera = Camera(Ks, poses, 512, 512)

    def rays(camera: Camera) -> Tensor:
        directions = normalize(camera.rays(), dim=-1)
        return torch.cat([camera.position[:, None, None].expand_as(directions), directions], -1)

    pictures = torch.cat([sources.pictures[0], (targets.image + 1 - targets.mask[:, :, None])[0, :4]])
    angle, distance = 2 * (256 / camera.focal[0]).atan(), camera.position[0].norm()
    batch = {"tar_rgb": pictures.movedim(1, -1), "tar_w2c": poses, "tar_c2w": poses.inverse(), "tar_ixt": Ks}
    batch |= {"tar_rays": rays(camera), "tar_rays_down": rays(camera.resized(32, 32)), "bg_color": torch.ones(8, 3)}
    batch |= {"fovx": angle, "fovy": angle, "near_far": distance + torch.tensor([-0.8, 0.8])}
    return {key: value[None] for key, value in batch.items()} | {"meta": {"tar_h": [512], "tar_w": [512]}}


def their_step(clone: Path, bf16: bool, steps: int) -> float:
    sys.path.insert(0, str(clone))
    stand_in: Any = SimpleNamespace(GaussianRasterizationSettings=SimpleNamespace, GaussianRasterizer=Rasteriser)
    sys.modules["diff_surfel_rasterization"] = stand_in
    from lightning.loss import Losses
    from lightning.network import Network

    sample = one_sample(paper_family("lara"))
    batch, config = published_batch(sample), (clone / "configs/base.yaml").read_text()
    parts = {name: SimpleNamespace(**yaml.safe_load(config)[name]) for name in ("model", "train")}
    network = Network(SimpleNamespace(n_views=4, **parts)).train()
    far = map_tensors(sample.sources, lambda x: x[0]).gaps(network.group_centers[0]) > 1 / 128
    network.opacity_shift -= 20 * far.view(64, 64, 64, 1, 1).float()

    def loss() -> Tensor:
        with torch.autocast("cpu", torch.bfloat16, bf16):
            found = network(batch, with_fine=True)
        return Losses()(batch, {key: value.float() for key, value in found.items()}, LATE)[0]

    return seconds_per_step(loss, torch.optim.AdamW(network.parameters(), 4e-4, (0.9, 0.95)), steps)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clone", type=Path)
    parser.add_argument("--fp32", action="store_true")
    parser.add_argument("--steps", type=int, default=1)
    options = parser.parse_args()
    if options.clone:
        print(f"published: {their_step(options.clone, not options.fp32, options.steps):.1f} s a step")
    else:
        print(f"ours: {our_step(paper_family('lara'), not options.fp32, options.steps):.1f} s a step")


if __name__ == "__main__":
    main()
