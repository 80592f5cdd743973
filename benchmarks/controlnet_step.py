"""A `pose_diffusion` training step beside the recipe of diffusers' ControlNet example, on one model and precision.

    python -m benchmarks.controlnet_step [--size 512] [--batch 1] [--steps 3]

The model has Stable Diffusion 1.5's size and random weights, so nothing is downloaded. Both sides use bf16 autocast
with the frozen UNet in bf16, AdamW and gradient clipping. Reading files is left out of both.
"""

import argparse
import tempfile
from pathlib import Path

import torch
from diffusers import AutoencoderKL, ControlNetModel, DDPMScheduler, UNet2DConditionModel
from torch import Tensor
from transformers import CLIPTextModel

from benchmarks.stand_ins import write_stable_diffusion
from benchmarks.timing import seconds_per_step
from mvh_models.config import build
from mvh_models.engine.machine import best_device, keep_freed_memory
from mvh_models.families.pose_diffusion.dataset import TrainingSample
from mvh_models.families.pose_diffusion.settings import PoseSettings
from mvh_models.geometry.batch import to_device
from mvh_models.zoo.registry import build_family

DEVICE = best_device()


def example(base: Path, batch: TrainingSample, steps: int) -> float:
    """Pictures and text are encoded at every step, by frozen bf16 models outside autocast."""
    unet, schedule = (
        UNet2DConditionModel.from_pretrained(base / "unet"),
        DDPMScheduler.from_pretrained(base / "scheduler"),
    )
    controlnet = ControlNetModel.from_unet(unet).to(DEVICE, torch.float32).train()
    vae, text_encoder = (
        AutoencoderKL.from_pretrained(base / "vae"),
        CLIPTextModel.from_pretrained(base / "text_encoder"),
    )
    for frozen in (unet, vae, text_encoder):
        frozen.requires_grad_(False).to(DEVICE, torch.bfloat16)

    def loss() -> Tensor:
        latents = vae.encode((batch.pictures / 127.5 - 1).bfloat16()).latent_dist.sample() * vae.config.scaling_factor
        noisy = schedule.add_noise(latents.float(), batch.noise, batch.times).bfloat16()
        text = text_encoder(batch.tokens)[0]
        with torch.autocast(DEVICE.type, torch.bfloat16):
            skips, middle = controlnet(noisy, batch.times, text, (batch.maps / 255).bfloat16(), return_dict=False)
        residuals = {"down_block_additional_residuals": skips, "mid_block_additional_residual": middle}
        return (unet(noisy, batch.times, text, **residuals).sample.float() - batch.noise).square().mean()

    return seconds_per_step(loss, torch.optim.AdamW(controlnet.parameters(), 1e-5), steps)


def ours(base: Path, batch: TrainingSample, steps: int) -> dict[str, float]:
    family = build_family(
        build(PoseSettings, {"net.base": str(base), "net.maps": "depth", "optimizer": "adamw", "rate": 1e-5})
    )
    (stage,) = family.to(DEVICE).stages(steps)
    optimizer = stage.optimizers()["main"]

    def loss() -> Tensor:
        with torch.autocast(DEVICE.type, torch.bfloat16):
            return stage.phases[0].loss(batch, 0).terms["denoising"]

    def first_sight() -> Tensor:
        batch.keys.add_(len(batch.keys))
        return loss()

    return {
        name: seconds_per_step(f, optimizer, steps) for name, f in (("cached", loss), ("new pictures", first_sight))
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("size", 512), ("batch", 1), ("steps", 3)):
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    count, size = options.batch, options.size
    pictures, maps = torch.randint(256, (2, count, 3, size, size), dtype=torch.uint8)
    noise, times = torch.randn(count, 4, size // 8, size // 8), torch.randint(1000, (count,))
    batch = to_device(
        TrainingSample(pictures, torch.arange(count), maps, torch.randint(500, (count, 77)), noise, times), DEVICE
    )
    with tempfile.TemporaryDirectory() as folder:
        write_stable_diffusion(Path(folder))
        theirs = example(Path(folder), batch, options.steps)
        print(f"{DEVICE}, {size} px, batch {count}\nthe example's recipe: {theirs:.2f} s a step", flush=True)
        keep_freed_memory()  # As training does.
        for name, seconds in ours(Path(folder), batch, options.steps).items():
            print(f"ours, {name}: {seconds:.2f} s a step, {theirs / seconds:.2f}x")


if __name__ == "__main__":
    main()
