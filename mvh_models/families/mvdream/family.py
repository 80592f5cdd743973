"""MVDream (Shi et al., 2023), with a reference picture.

The picture is a fifth view, as in ImageDream (Wang and Shi, 2023), and lies beside each view's latent, as in
Zero-1-to-3 (Liu et al., 2023).
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from einops import rearrange
from jaxtyping import Float, UInt8
from torch import Tensor
from torch.nn.functional import pad

from mvh_models.config import EvalSettings
from mvh_models.data.capture import Capture
from mvh_models.data.views import ViewChoice, held_out_views
from mvh_models.diffusion.backbone import Backbone, Denoiser
from mvh_models.diffusion.family import DiffusionFamily
from mvh_models.diffusion.safety import SafetyCheck
from mvh_models.errors import UserError
from mvh_models.families.mvdream.cameras import azimuth_cosines, camera_labels
from mvh_models.families.mvdream.dataset import FourViews, TrainingSample
from mvh_models.families.mvdream.reference import as_card, read_reference
from mvh_models.families.mvdream.scoring import PROTOCOL, HeldOutSample, held_out_sample, mean_image
from mvh_models.families.mvdream.settings import MVDreamRequest, MVDreamSettings
from mvh_models.families.mvdream.unet import VIEWS, multi_view_unet, widen_input
from mvh_models.family import Case, Evaluation
from mvh_models.io.outputs import Outputs
from mvh_models.io.progress import progress
from mvh_models.metrics.scorer import ImageScorer


class MVDream(DiffusionFamily):
    settings: MVDreamSettings

    def __init__(self, settings: MVDreamSettings) -> None:
        super().__init__(settings)
        self.backbone = Backbone(settings.net, settings.cache_gb, multi_view_unet(settings.net))
        if settings.net.reference:
            widen_input(self.backbone.unet)
        self.backbone.unfreeze()

    def denoiser(
        self,
        cameras: Float[Tensor, "b 4 16"],
        text: Float[Tensor, "b tokens width"],
        references: Float[Tensor, "b _views 4 h w"],
    ) -> Denoiser:
        """`references` holds one clean latent per person, zeros for none, or no view if the model takes none."""
        views = VIEWS + references.shape[1]
        labels, text = pad(cameras, (0, 0, 0, views - VIEWS)).flatten(0, 1), text.repeat_interleave(views, 0)
        cosines = pad(azimuth_cosines(cameras), (0, views - VIEWS), value=1).flatten()
        cards = [as_card(reference.repeat_interleave(views, 0), cosines) for reference in references.unbind(1)]

        def denoise(latents: Tensor, times: Tensor) -> Tensor:
            joined = torch.cat([latents.unflatten(0, (-1, VIEWS)), references], 1).flatten(0, 1)
            joined = torch.cat([joined, *cards], 1).contiguous(memory_format=torch.channels_last)
            predicted = self.backbone.unet(joined, times[::VIEWS].repeat_interleave(views), text, labels).sample
            return predicted.unflatten(0, (-1, views))[:, :VIEWS].flatten(0, 1)

        return denoise

    def generate(
        self,
        cameras: Tensor,
        text: Tensor,
        reference: UInt8[Tensor, "3 h w"] | None,
        seed: int,
        steps: int,
        guidance: float,
    ) -> Float[Tensor, "4 3 h w"]:
        net = self.settings.net
        noise = self.noise(seed, VIEWS, net.height, net.width)
        references = noise.new_zeros(2, int(net.reference), *noise.shape[1:])
        if reference is not None:
            references[1] = self.backbone.encode(reference[None].to(self.device))
        denoise = self.denoiser(cameras.to(self.device).expand(2, -1, -1), text, references)
        return self.backbone.decode(self.backbone.sample(denoise, noise, steps, guidance))

    # Training

    def training_set(self, captures: Sequence[Capture]) -> FourViews:
        return FourViews(captures, self.settings, self.backbone)

    def _autoencoder_losses(self, batch: TrainingSample, step: int) -> Any:
        """Two views a person: more would teach the autoencoder little else."""
        return super()._autoencoder_losses(
            replace(batch, pictures=batch.pictures[:, -2:], noise=batch.noise[:, -2:]), step
        )

    def denoising_loss(self, batch: TrainingSample) -> Tensor:
        latents = self.backbone.latents(batch.pictures.flatten(0, 1), batch.keys.flatten()).unflatten(
            0, batch.keys.shape
        )
        references = latents[:, VIEWS:] * rearrange(batch.has_reference, "b -> b 1 1 1 1")
        denoise = self.denoiser(batch.cameras, self.backbone.encode_text(batch.tokens), references)
        clean, noise = (tensor[:, :VIEWS].flatten(0, 1) for tensor in (latents, batch.noise))
        return self.backbone.denoising_loss(denoise, clean, noise, batch.times.repeat_interleave(VIEWS))

    # Evaluation

    def protocol(self, scorer: ImageScorer, settings: EvalSettings) -> dict[str, Any]:
        measures = {name: scorer.protocol[name] for name in ("psnr", "ssim", "lpips")}
        return PROTOCOL | measures | dict(zip(("steps", "guidance"), self.settings.sampling, strict=True))

    def cases(self, captures: Sequence[Capture], protocol: EvalSettings, limit: int) -> list[Case]:
        choices, net = held_out_views(captures, protocol, limit), self.settings.net
        mean = cache(partial(mean_image, choices, net))

        def load(choice: ViewChoice) -> HeldOutSample:
            return replace(held_out_sample(choice, net), mean_image=mean())

        return [Case(choice.name, {}, partial(load, choice)) for choice in choices]

    def evaluate(self, sample: HeldOutSample, scorer: ImageScorer) -> Evaluation:
        assert sample.mean_image is not None
        reference, prompt = (sample.reference, "") if self.settings.net.reference else (None, sample.caption)
        options = sample.seed, *self.settings.sampling
        views = self.generate(sample.cameras, self.prompted(prompt), reference, *options)
        methods = {"": views, "copy/": sample.copy.expand_as(views), "mean_image/": sample.mean_image.expand_as(views)}
        scores = {
            name: value for key, found in methods.items() for name, value in sample.scores(key, found, scorer).items()
        }
        return Evaluation(
            scores, torch.cat([*views], -1), torch.cat([sample.reference / 255, *views, *sample.truth], -1)
        )

    # Inference

    @torch.no_grad()
    def predict(self, request: MVDreamRequest) -> Outputs:
        if request.image and not self.settings.net.reference:
            raise UserError("These weights take a prompt but no image=. Leave it out, or use other weights.")
        text, steps, guidance = self.read_request(request)
        reference = read_reference(Path(request.image), self.settings.net) if request.image else None
        cameras = camera_labels(request.azimuth + 90 * np.arange(VIEWS), np.array(request.elevation))
        check = SafetyCheck(self.settings.net)
        pictures: dict[str, Tensor] = {}
        for index in progress(range(request.count), "people", leave=False):
            views = self.generate(cameras, text, reference, request.seed + index, steps, guidance).cpu()
            pictures |= {f"{index:03d}_view{number}.png": view for number, view in enumerate(views)}
        return check.screened(pictures)

    def example(self, capture: Capture) -> MVDreamRequest:
        return MVDreamRequest(prompt=self.example_prompt(capture))
