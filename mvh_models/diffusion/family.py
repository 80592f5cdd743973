"""The base of the diffusion families: two stages, weights borrowed from a base, and guarded pictures."""

from abc import abstractmethod
from collections.abc import Iterable
from functools import partial
from typing import Any, Self

import torch
from jaxtyping import Float
from torch import Tensor, nn

from mvh_models.data.capture import Capture
from mvh_models.diffusion.backbone import Backbone
from mvh_models.diffusion.settings import DiffusionSettings, PictureRequest
from mvh_models.errors import UserError
from mvh_models.family import Family, Losses, Stage
from mvh_models.nn.optimizers import main_optimizer


class DiffusionFamily(Family):
    """A training sample has `pictures`, their `keys`, and `noise` for each, all with one or two leading axes."""

    settings: DiffusionSettings
    backbone: Backbone
    paper_needs = ("captions",)
    runs_on_mps = True

    def placed(self, device: torch.device | str) -> Self:
        if torch.device(device).type != "cpu":
            self._halve_borrowed(torch.float16)
        return super().placed(device)

    def _halve_borrowed(self, dtype: torch.dtype) -> None:
        """Saves half their memory, and autocast's copy at every step. The autoencoder and the text encoder stay."""
        kept = {*self.backbone.vae.parameters(), *self.backbone.text_encoder.parameters()}
        if self.settings.net.tune != "full":
            for parameter in self.parameters():
                if not parameter.requires_grad and parameter not in kept and parameter.dtype != dtype:
                    parameter.data = parameter.data.to(dtype)

    # Training

    def stages(self, steps: int) -> list[Stage]:
        settings, autoencoder = self.settings, list(self.backbone.vae.parameters())
        others = [p for name, p in self.named_parameters() if p.requires_grad and not name.startswith("backbone.vae.")]
        if not others:
            raise UserError("Every part of this model is frozen. Train with model.net.tune=lora or full.")
        for module in self.modules() if settings.checkpointing else ():
            if getattr(module, "_supports_gradient_checkpointing", False) and module is not self.backbone.vae:
                module.enable_gradient_checkpointing()  # type: ignore[operator]

        def optimizers(parameters: Iterable[nn.Parameter]) -> dict[str, torch.optim.Optimizer]:
            name, rate = ("adamw", settings.base_rate) if settings.net.base else (settings.optimizer, settings.rate)
            return main_optimizer(name, parameters, rate, settings.weight_decay, settings.epsilon)

        def stage(name: str, length: int, parameters: list[nn.Parameter], loss: Any) -> Stage:
            return Stage.single(name, length, partial(optimizers, parameters), loss)

        first = 0 if settings.net.base else round(steps * settings.autoencoder_share)
        earlier = [] if settings.net.base else [stage("autoencoder", first, autoencoder, self._autoencoder_losses)]
        return [*earlier, stage("denoising", steps - first, others, self._denoising_losses)]

    def _autoencoder_losses(self, batch: Any, step: int) -> Losses:
        return Losses(self.backbone.autoencoder_terms(batch.pictures.flatten(0, -4), batch.noise.flatten(0, -4)))

    def _denoising_losses(self, batch: Any, step: int) -> Losses:
        if torch.is_autocast_enabled(self.device.type):
            self._halve_borrowed(torch.get_autocast_dtype(self.device.type))
        return Losses({"denoising": self.denoising_loss(batch)})

    @abstractmethod
    def denoising_loss(self, batch: Any) -> Tensor: ...

    # Inference

    def prompted(self, prompt: str, negative: str = "") -> Float[Tensor, "2 tokens width"]:
        """The negative prompt's encoding, then the prompt's."""
        return self.backbone.encode_text(
            torch.stack([self.backbone.tokens(text) for text in (negative, prompt)]).to(self.device)
        )

    def read_request(self, request: PictureRequest) -> tuple[Tensor, int, float]:
        """The encoded prompts, the steps and the guidance."""
        for name, prompt in (("prompt", request.prompt), ("negative_prompt", request.negative_prompt)):
            if extra := self.backbone.overflow(prompt):
                room = self.backbone.text_encoder.config.max_position_embeddings
                raise UserError(f"{name} is {room + extra} tokens long, and the text encoder takes {room}. Shorten it.")
        steps, guidance = self.settings.sampling
        text = self.prompted(request.prompt, request.negative_prompt)
        return text, request.steps or steps, guidance if request.guidance is None else request.guidance

    def example_prompt(self, capture: Capture) -> str:
        return "" if not capture.caption or self.backbone.overflow(capture.caption) else capture.caption

    def noise(self, seed: int, count: int, height: int, width: int) -> Float[Tensor, "count 4 h w"]:
        """Drawn on the CPU, so that a seed means the same on every device."""
        shape = count, 4, height // self.settings.net.stride, width // self.settings.net.stride
        return torch.randn(shape, generator=torch.Generator().manual_seed(seed), device="cpu").to(self.device)
