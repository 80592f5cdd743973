"""CycleGAN (Zhu et al., 2017) from renders to captures, with a loss against flicker."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, l1_loss, pad
from torch.optim import Adam, Optimizer

from mvh_models.config import EvalSettings
from mvh_models.data.capture import Capture
from mvh_models.errors import UserError
from mvh_models.families.cyclegan.dataset import Renders, Unpaired
from mvh_models.families.cyclegan.networks import PatchCritic, Pictures, Translator
from mvh_models.families.cyclegan.settings import CycleRequest, CycleSettings
from mvh_models.family import Case, Evaluation, Family, Losses, Phase, Stage
from mvh_models.gan.leftovers import Leftovers
from mvh_models.gan.mannequins import mannequins
from mvh_models.gan.scenes import TURN, VIEWS, DressingSample, Scenes, dressing_cases
from mvh_models.gan.textures import Textures, read_texture
from mvh_models.geometry.precision import require_finite
from mvh_models.io.images import distinct_names, picture_files, read_rgba, to_pixels, to_tensor
from mvh_models.io.outputs import Outputs
from mvh_models.io.progress import progress
from mvh_models.io.video import Video
from mvh_models.metrics.scorer import ImageScorer
from mvh_models.nn.optimizers import Muon, held
from mvh_models.paths import cache_folder
from mvh_models.render.sheet import in_rows, side_by_side

MOMENTUM = 0.5
MOST_PICTURES, WIDEST = 1000, 4


def _signed(pictures: Pictures) -> Pictures:
    return (2 * pictures - 1).contiguous()


def _off(verdicts: Tensor, wanted: float) -> Tensor:
    return (verdicts.float() - wanted).square().mean()


class CycleGAN(Family):
    settings: CycleSettings
    channels_last = False  # Every normalisation would transpose its maps twice.

    def __init__(self, settings: CycleSettings) -> None:
        super().__init__(settings)
        self.to_capture, self.to_render = Translator(settings.net), Translator(settings.net)
        self.capture_critic, self.render_critic = (PatchCritic(settings.net.critic_width) for _ in range(2))
        self.leftovers = Leftovers()

    # Training

    def _data(self, captures: Sequence[Capture], held_out: bool) -> tuple[Scenes, Textures]:
        settings, net = self.settings, self.settings.net
        textures = Textures(captures, settings.textures, net.layout, settings.texture_size, held_out)
        return Scenes(captures, net, net.layout, self.body, turning=held_out or settings.temporal > 0), textures

    def training_set(self, captures: Sequence[Capture]) -> Renders:
        return Renders(*self._data(captures, held_out=False))

    def _optimizer(self, rate: float, *networks: nn.Module) -> Optimizer:
        parameters, epsilon = nn.ModuleList(networks).parameters(), self.settings.epsilon
        if self.settings.optimizer == "muon":
            return Muon(parameters, rate, 0, epsilon, MOMENTUM)
        return Adam(parameters, rate, (MOMENTUM, 0.999), epsilon, fused=True)

    def stages(self, steps: int) -> list[Stage]:
        def optimizers() -> dict[str, Optimizer]:
            rate, pace = self.settings.rate, self.settings.translator_pace
            return {
                "generator": self._optimizer(rate * pace, self.to_capture, self.to_render),
                "discriminator": self._optimizer(rate, self.capture_critic, self.render_critic),
            }

        phases = (
            Phase("generator", self.generator_loss, "generator"),
            Phase("discriminator", self.critic_loss, "discriminator"),
        )
        return [Stage("cycle", steps, optimizers, phases, lambda done: min(2 * (1 - done), 1))]

    def _pictures(self, batch: Unpaired) -> tuple[Pictures, Pictures]:
        return _signed(batch.scene.stencil.filled(batch.texture / 255)), _signed(batch.scene.picture[:, 0] / 255)

    def _translated(self, renders: Pictures, captures: Pictures) -> list[Pictures]:
        return [self.to_capture(renders), self.to_render(captures)]

    def generator_loss(self, batch: Unpaired, step: int) -> Losses:
        settings, (renders, captures) = self.settings, self._pictures(batch)
        like_captures, like_renders = fakes = self._translated(renders, captures)
        self.leftovers.keep(batch, fakes)
        with held(self.capture_critic, self.render_critic):
            terms = {"fake": _off(self.capture_critic(like_captures), 1) + _off(self.render_critic(like_renders), 1)}
        back = l1_loss(self.to_render(like_captures), renders) + l1_loss(self.to_capture(like_renders), captures)
        terms["cycle"] = settings.cycle * back
        if settings.identity:
            kept = l1_loss(self.to_render(renders), renders) + l1_loss(self.to_capture(captures), captures)
            terms["identity"] = settings.identity * kept
        if following := batch.scene.next:
            # Comparing what is added, and not the pictures, leaves the renders' own detail and shading alone.
            later = _signed(following.stencil.filled(batch.texture / 255))
            change = following.change(like_captures - renders, self.to_capture(later) - later)
            terms["temporal"] = settings.temporal * change.mean()
        return Losses(terms)

    def critic_loss(self, batch: Unpaired, step: int) -> Losses:
        renders, captures = self._pictures(batch)
        like_captures, like_renders = self.leftovers.take(batch, partial(self._translated, renders, captures))
        fake = _off(self.capture_critic(like_captures), 0) + _off(self.render_critic(like_renders), 0)
        real = _off(self.capture_critic(captures), 1) + _off(self.render_critic(renders), 1)
        return Losses({"fake": fake / 2, "real": real / 2})

    # Evaluation

    def protocol(self, scorer: ImageScorer, settings: EvalSettings) -> dict[str, Any]:
        return {
            "pictures": f"up to {VIEWS} views of each held-out outfit, and its body fit with other held-out textures",
            "flicker": f"mean absolute change, out of 255, of the body's visible points over a turn of {TURN} degrees",
            "render": "the renders as they were",
        } | scorer.frechet_protocol

    def cases(self, captures: Sequence[Capture], protocol: EvalSettings, limit: int) -> list[Case]:
        return dressing_cases(*self._data(captures, held_out=True), limit)

    def evaluate(self, sample: DressingSample, scorer: ImageScorer) -> Evaluation:
        scenes, following = sample.scenes, sample.scenes.next
        assert following is not None
        renders = [stencil.filled(sample.textures / 255) for stencil in (scenes.stencil, following.stencil)]
        made = [*map(self.translate, renders)]
        scores: dict[str, float | None] = {
            f"{prefix}flicker": 255 * float(following.change(*frames).mean())
            for prefix, frames in (("", made), ("render/", renders))
        }
        features = scorer.compared(made[0], scenes.picture) | scorer.compared(renders[0], scenes.picture, "render/")
        return Evaluation(
            scores, None, side_by_side([*renders[0][:6], *made[0][:6], *scenes.picture[:4] / 255], 128), features
        )

    # Inference

    @torch.no_grad()
    def translate(self, renders: Pictures) -> Pictures:
        """In [0, 1], on white, at about the model's own size."""
        height, width = renders.shape[2:]
        made = self.to_capture(_signed(pad(renders.to(self.device), (0, -width % 4, 0, -height % 4), value=1)))
        require_finite("a picture", made)
        return (made[..., :height, :width] / 2 + 0.5).clamp(0, 1)

    def _read(self, path: Path) -> Tensor:
        rgba, height = to_tensor(read_rgba(path)), self.settings.net.size
        if max(rgba.shape[1:]) > WIDEST * min(rgba.shape[1:]):
            raise UserError(f"One side of {path} is over {WIDEST} times the other. Crop it to the person.")
        size = height, round(height * rgba.shape[2] / rgba.shape[1])
        return interpolate((1 + (rgba[:3] - 1) * rgba[3])[None], size, mode="bilinear", antialias=True)[0]

    def predict(self, request: CycleRequest) -> Outputs:
        if request.texture:
            if self.settings.net.layout != "open" and Path(request.texture).is_relative_to(cache_folder()):
                raise UserError(f"This model is for the {self.settings.net.layout} body. Give it a texture=FILE.")
            (body,) = mannequins(request, 1, self.body, self.settings.net.layout)
            texture = read_texture(Path(request.texture), self.settings.texture_size) / 255
            turns = (step * TURN for step in range(round(360 / TURN)))
            renders = [body.render(texture, turn, *self.settings.net.width_and_height) for turn in turns]
        else:
            paths = picture_files(request.input)
            if not 1 <= len(paths) <= MOST_PICTURES:
                raise UserError(f"input= takes 1 to {MOST_PICTURES} renders, not {len(paths)}.")
            renders = [*map(self._read, paths)]
        made = [self.translate(render[None])[0].cpu() for render in progress(renders, "translating", leave=False)]
        pairs = [torch.cat(pair, 2) for pair in zip(renders, made, strict=True)]
        if request.texture:
            return {"turntable.mp4": Video([*map(to_pixels, pairs)]), "preview.png": in_rows(pairs[::6], 4)}
        names = distinct_names(paths)
        outputs: Outputs = {f"translated/{name}.png": picture for name, picture in zip(names, made, strict=True)}
        return outputs | {"preview.png": in_rows(pairs, 4)}

    def example(self, capture: Capture) -> CycleRequest:
        return CycleRequest(texture=str(self._data([capture], held_out=True)[1].paths[0]))
