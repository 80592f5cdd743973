"""Stable Diffusion guided by maps of a posed body through a ControlNet (Zhang et al., 2023)."""

from collections.abc import Sequence
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

import torch
from diffusers import ConfigMixin, ControlNetModel, UNet2DConditionModel
from jaxtyping import Float, UInt8
from torch import Tensor, nn
from torch.nn.functional import interpolate

from mvh_models.config import EvalSettings
from mvh_models.data.bodies import fitted_bodies
from mvh_models.data.capture import Capture
from mvh_models.data.views import held_out_views
from mvh_models.diffusion.attention import Attention
from mvh_models.diffusion.backbone import Backbone, Denoiser
from mvh_models.diffusion.family import DiffusionFamily
from mvh_models.diffusion.pretrained import load_frozen
from mvh_models.diffusion.safety import SafetyCheck
from mvh_models.diffusion.sources import model_source
from mvh_models.errors import UserError
from mvh_models.families.pose_diffusion.dataset import PosedPictures, TrainingSample
from mvh_models.families.pose_diffusion.framing import frame_body, viewpoint
from mvh_models.families.pose_diffusion.scoring import PROTOCOL, HeldOutSample, held_out_sample
from mvh_models.families.pose_diffusion.settings import NetSettings, PoseRequest, PoseSettings
from mvh_models.family import Case, Evaluation
from mvh_models.io.outputs import Outputs
from mvh_models.io.progress import progress
from mvh_models.metrics.scorer import ImageScorer
from mvh_models.render.body_maps import BodyMaps
from mvh_models.synthetic.requested import requested_bodies

PUBLISHED_EMBEDDING = (16, 32, 96, 256)


def new_controlnet(unet: UNet2DConditionModel, net: NetSettings) -> ControlNetModel:
    """A copy of the UNet's encoder."""
    widths = PUBLISHED_EMBEDDING if net.base else net.autoencoder
    return ControlNetModel.from_unet(
        unet, conditioning_channels=3 * len(net.maps), conditioning_embedding_out_channels=widths
    )


def _forget_origin(part: Any) -> None:
    if isinstance(part, ConfigMixin) and "_name_or_path" in part.config:
        part.register_to_config(_name_or_path="")


class PoseDiffusion(DiffusionFamily):
    settings: PoseSettings

    def __init__(self, settings: PoseSettings) -> None:
        super().__init__(settings)
        net = settings.net
        self.backbone = Backbone(net, settings.cache_gb)
        published = [load_frozen(ControlNetModel, model_source(name).fetch()) for name in net.controlnets]
        for name, controlnet in zip(net.controlnets, published, strict=True):
            if controlnet.config.cross_attention_dim != self.backbone.unet.config.cross_attention_dim:
                raise UserError(f"The ControlNet {name} was made for another Stable Diffusion than {net.base}.")
        self.controlnets = nn.ModuleList(published or [new_controlnet(self.backbone.unet, net)])
        self.backbone.unfreeze()
        for network in (self.backbone.unet, *self.controlnets):
            network.set_attn_processor(Attention())

    def denoiser(self, maps: UInt8[Tensor, "n channels h w"], text: Float[Tensor, "n tokens width"]) -> Denoiser:
        guides = (maps / 255).contiguous(memory_format=torch.channels_last).chunk(len(self.controlnets), 1)
        strengths = self.settings.net.strengths or (1.0,)

        def denoise(latents: Tensor, times: Tensor) -> Tensor:
            latents = latents.contiguous(memory_format=torch.channels_last)
            steering = zip(self.controlnets, guides, strengths, strict=False)
            outputs = [controlnet(latents, times, text, guide, strength) for controlnet, guide, strength in steering]
            residuals = ((*output.down_block_res_samples, output.mid_block_res_sample) for output in outputs)
            *skips, middle = (sum(others, first) for first, *others in zip(*residuals, strict=True))
            return self.backbone.unet(
                latents, times, text, down_block_additional_residuals=skips, mid_block_additional_residual=middle
            ).sample

        return denoise

    def generate(
        self, maps: UInt8[Tensor, "channels h w"], text: Tensor, seed: int, steps: int, guidance: float
    ) -> Tensor:
        """A (3, h, w) picture in [0, 1]. `text` is from `prompted`."""
        denoise = self.denoiser(maps.to(self.device).expand(2, -1, -1, -1), text)
        return self.backbone.decode(
            self.backbone.sample(denoise, self.noise(seed, 1, *maps.shape[1:]), steps, guidance)
        )[0]

    # Training

    def training_set(self, captures: Sequence[Capture]) -> PosedPictures:
        return PosedPictures(captures, self.settings, fitted_bodies(captures, self.body), self.backbone)

    def denoising_loss(self, batch: TrainingSample) -> Tensor:
        denoise = self.denoiser(batch.maps, self.backbone.encode_text(batch.tokens))
        return self.backbone.denoising_loss(
            denoise, self.backbone.latents(batch.pictures, batch.keys), batch.noise, batch.times
        )

    # Evaluation

    def protocol(self, scorer: ImageScorer, settings: EvalSettings) -> dict[str, Any]:
        return PROTOCOL | dict(zip(("steps", "guidance"), self.settings.sampling, strict=True))

    def cases(self, captures: Sequence[Capture], protocol: EvalSettings, limit: int) -> list[Case]:
        load = partial(held_out_sample, bodies=fitted_bodies(captures, self.body), net=self.settings.net)
        return [Case(choice.name, {}, partial(load, choice)) for choice in held_out_views(captures, protocol, limit)]

    def evaluate(self, sample: HeldOutSample, scorer: ImageScorer) -> Evaluation:
        options = sample.seed, *self.settings.sampling
        pictures = {
            key: self.generate(sample.maps, self.prompted(text), *options) for key, text in sample.prompts.items()
        }
        pictures["truth/"] = sample.picture
        scores = {
            name: value for key, picture in pictures.items() for name, value in sample.scores(key, picture).items()
        }
        return Evaluation(scores, pictures[""], torch.cat([sample.maps[:3] / 255, *pictures.values()], -1))

    # Inference

    @torch.no_grad()
    def predict(self, request: PoseRequest) -> Outputs:
        net, (text, steps, guidance) = self.settings.net, self.read_request(request)
        body, bodies, up = requested_bodies(request, request.count, self.body)
        height = request.size or net.height
        width = 8 * round(height * net.width / net.height / 8) if request.size else net.width
        check = SafetyCheck(self.settings.net)
        pictures: dict[str, Tensor] = {}
        conditions: Outputs = {}
        for index, posed in enumerate(progress(bodies, "pictures", leave=False)):
            camera = frame_body(posed, viewpoint(posed, up, request.azimuth, request.elevation), up, width, height)
            maps = BodyMaps(body, posed, camera)(net.maps)
            guide = maps if net.base else BodyMaps(body, posed, camera.resized(net.width, net.height))(net.maps)
            picture = self.generate(guide, text, request.seed + index, steps, guidance).cpu()
            pictures[f"{index:03d}.png"] = interpolate(picture[None], (height, width), mode="bicubic", antialias=True)[
                0
            ]
            for suffix, channels in zip(("", *(f"_{kind}" for kind in net.maps[1:])), maps.split(3), strict=True):
                conditions[f"{index:03d}_condition{suffix}.png"] = channels / 255
        return check.screened(pictures) | conditions

    def example(self, capture: Capture) -> PoseRequest:
        return PoseRequest(prompt=self.example_prompt(capture))

    def write_diffusers(self, folder: Path) -> None:
        from diffusers import StableDiffusionControlNetPipeline

        backbone, check = self.backbone, SafetyCheck(self.settings.net)
        if len(self.controlnets) > 1:
            raise UserError("This model only combines published parts, which diffusers loads by their own names.")
        unet = deepcopy(backbone.unet)
        if self.settings.net.base and self.settings.net.tune == "lora":
            unet.fuse_lora()
            unet.unload_lora()
        parts = backbone.vae, backbone.text_encoder, backbone.tokenizer, unet, self.controlnets[0], backbone.solver()
        pipeline = StableDiffusionControlNetPipeline(
            *parts, check.checker, check.extractor, None, check.checker is not None
        )
        for name in ("vae", "unet", "controlnet"):
            pipeline.components[name].to(memory_format=torch.contiguous_format)  # Safetensors takes no other layout.
        for part in pipeline.components.values():  # They remember the folders on this machine that they came from.
            _forget_origin(part)
        pipeline.save_pretrained(folder)
