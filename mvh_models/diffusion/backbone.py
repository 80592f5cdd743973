"""Stable Diffusion: an autoencoder, a text encoder, a UNet and a noise schedule."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from diffusers import AutoencoderKL, DDPMScheduler, DPMSolverMultistepScheduler, UNet2DConditionModel
from jaxtyping import Float, Int, UInt8
from torch import Tensor, nn
from transformers import CLIPTextModel, CLIPTokenizer

from mvh_models.data.memo import Memo
from mvh_models.diffusion import scratch
from mvh_models.diffusion.pretrained import load_frozen, loading
from mvh_models.diffusion.settings import BackboneSettings
from mvh_models.diffusion.sources import parts_source
from mvh_models.errors import UserError
from mvh_models.geometry.precision import full_precision, require_finite

Latents = Float[Tensor, "n 4 h w"]
Denoiser = Callable[[Latents, Int[Tensor, "n"]], Latents]
LORA_TARGETS = ["to_q", "to_k", "to_v", "to_out.0"]
KL_WEIGHT = 0.002
HUE_WEIGHT = 3
"""Unweighted, a small autoencoder spends its four channels on outlines, and pink and green fade."""
NOISE_SHIFT = 3
"""Without a base. Only heavy noise hides a garment's colour, so only there is its name worth learning."""


def part_folder(net: BackboneSettings, part: str, weights: bool = True) -> Path:
    assert net.base is not None
    return parts_source(net.base, net.revision, part, weights=weights).fetch() / part


def signed(pictures: UInt8[Tensor, "*shape"]) -> Float[Tensor, "*shape"]:
    return pictures / 127.5 - 1


class Backbone(nn.Module):
    def __init__(self, net: BackboneSettings, cache_gb: float, unet: UNet2DConditionModel | None = None) -> None:
        """`unet` takes the place of the usual one. With a base, the parameters that are borrowed are frozen."""
        super().__init__()
        self.net, self.latent_memo, self.text_memo = net, Memo(cache_gb), Memo(cache_gb)
        if net.base is None:
            self.tokenizer, self.schedule = scratch.new_tokenizer(net), scratch.new_schedule()
            self.text_encoder, self.vae = scratch.new_text_encoder(net, self.tokenizer), scratch.new_autoencoder(net)
            self.unet = unet or scratch.new_unet(net)
            return
        with loading(Path(net.base)):
            self.tokenizer = CLIPTokenizer.from_pretrained(part_folder(net, "tokenizer"))
            self.schedule = DDPMScheduler.from_pretrained(part_folder(net, "scheduler"))
        self.text_encoder = load_frozen(CLIPTextModel, part_folder(net, "text_encoder"))
        self.vae = load_frozen(AutoencoderKL, part_folder(net, "vae"))
        self.unet = unet or load_frozen(UNet2DConditionModel, part_folder(net, "unet"))
        layout = self.unet.config
        if (layout.in_channels, layout.addition_embed_type, len(self.vae.config.block_out_channels)) != (4, None, 4):
            raise UserError(f"model.net.base={net.base} is not a text-to-image Stable Diffusion 1.5 or 2.1.")

    def unfreeze(self) -> None:
        """Open the base's UNet to training as `tune` says."""
        if self.net.base and self.net.tune == "lora":
            from peft import LoraConfig, inject_adapter_in_model

            rank, trained = self.net.lora_rank, [p for p in self.unet.parameters() if p.requires_grad]
            inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=rank, target_modules=LORA_TARGETS), self.unet)
            for parameter in trained:
                parameter.requires_grad_()
        elif self.net.tune == "full":
            self.unet.requires_grad_()

    # Text

    def overflow(self, prompt: str) -> int:
        """How many tokens of a prompt the encoder has no room for."""
        return max(len(self.tokenizer(prompt).input_ids) - self.text_encoder.config.max_position_embeddings, 0)

    def tokens(self, prompt: str) -> Int[Tensor, "tokens"]:
        """Cut to the encoder's length. The tokenizer keeps no state for this, so loader threads may share it."""
        ids, length = self.tokenizer(prompt).input_ids, self.text_encoder.config.max_position_embeddings
        kept = [*ids[:-1][: length - 1], ids[-1]]
        return torch.tensor(kept + [self.tokenizer.pad_token_id] * (length - len(kept)), device="cpu")

    def encode_text(self, tokens: Int[Tensor, "n tokens"]) -> Float[Tensor, "n tokens width"]:
        def encode(rows: Tensor) -> Tensor:
            with rows.device:
                return self.text_encoder(rows).last_hidden_state

        if self.net.base is None or not torch.is_grad_enabled():
            return encode(tokens)
        rows = zip(map(tuple, tokens.tolist()), tokens.split(1), strict=True)
        return torch.cat([self.text_memo.get(key, partial(encode, row)).to(row.device) for key, row in rows])

    # Pictures

    @torch.no_grad()
    def encode(self, pictures: UInt8[Tensor, "n 3 height width"]) -> Latents:
        return self.vae.encode(signed(pictures)).latent_dist.mode() * self.vae.config.scaling_factor

    def latents(self, pictures: UInt8[Tensor, "n 3 height width"], keys: Int[Tensor, "n"]) -> Latents:
        """Pictures with equal keys are encoded once. A CPU takes them singly, so that resuming there stays exact."""
        names, memo = keys.tolist(), self.latent_memo
        unseen = [index for index, name in enumerate(names) if name not in memo.entries]
        batches = pictures[unseen].split(1 if pictures.is_cpu else len(pictures)) if unseen else ()
        fresh = dict(zip(unseen, (latent.clone() for batch in batches for latent in self.encode(batch)), strict=True))
        found = [memo.get(name, partial(fresh.__getitem__, index)) for index, name in enumerate(names)]
        return torch.stack([latent.to(pictures.device, torch.float32) for latent in found])

    @full_precision
    def decode(self, latents: Latents) -> Float[Tensor, "n 3 height width"]:
        """In [0, 1]. Half precision overflows in this decoder."""
        pictures = torch.cat(
            [self.vae.decode(z.float() / self.vae.config.scaling_factor).sample for z in latents.split(1)]
        )
        require_finite("a picture", pictures, remedy="Lower guidance=, or try device=cpu.")
        return (pictures / 2 + 0.5).clamp(0, 1)

    def autoencoder_terms(self, pictures: UInt8[Tensor, "n 3 height width"], noise: Latents) -> dict[str, Tensor]:
        truth = signed(pictures)
        mean, log_variance = self.vae.encode(truth).latent_dist.parameters.float().chunk(2, 1)
        log_variance = log_variance.clamp(-20, 10)
        error = self.vae.decode(mean + (log_variance / 2).exp() * noise).sample.float() - truth
        divergence = (mean.square() + log_variance.exp() - 1 - log_variance) / 2
        return {
            "reconstruction": (error.abs() + 2 * error.square()).mean(),
            "hue": HUE_WEIGHT * (error - error.mean(1, keepdim=True)).abs().mean(),
            "divergence": KL_WEIGHT * divergence.mean(),
        }

    # Noise

    def draw_time(self, rng: np.random.Generator) -> Int[Tensor, ""]:
        """Even with a base. Without one, shifted towards noise as by Esser et al. (2024)."""
        share, shift = rng.random(), 1 if self.net.base else NOISE_SHIFT
        return torch.tensor(int(len(self.schedule) * shift * share / (1 + (shift - 1) * share)), device="cpu")

    def denoising_loss(self, denoise: Denoiser, latents: Latents, noise: Latents, times: Int[Tensor, "n"]) -> Tensor:
        kept = self.schedule.alphas_cumprod.to(latents.device)[times].view(-1, 1, 1, 1)
        signal, spread = kept.sqrt(), (1 - kept).sqrt()
        target = signal * noise - spread * latents if self.schedule.config.prediction_type == "v_prediction" else noise
        with latents.device:
            return (denoise(signal * latents + spread * noise, times).float() - target).square().mean()

    def solver(self) -> Any:
        return DPMSolverMultistepScheduler.from_config(self.schedule.config)

    @torch.no_grad()
    def sample(self, denoise: Denoiser, noise: Latents, steps: int, guidance: float) -> Latents:
        """`denoise` takes the latents twice over: first for the negative prompt, then for the prompt."""
        solver, latents = self.solver(), noise
        solver.set_timesteps(steps)
        for time in solver.timesteps:
            with self.precision():
                plain, prompted = denoise(
                    latents.repeat(2, 1, 1, 1), time.to(noise.device).expand(2 * len(noise))
                ).chunk(2)
            latents = solver.step(torch.lerp(plain.float(), prompted.float(), guidance), time, latents).prev_sample
        return latents

    def precision(self) -> AbstractContextManager[Any]:
        """Autocast, if the UNet's borrowed weights are kept in half precision."""
        weight = self.unet.conv_out.weight
        return nullcontext() if weight.dtype == torch.float32 else torch.autocast(weight.device.type, weight.dtype)
