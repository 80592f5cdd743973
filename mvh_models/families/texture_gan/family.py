"""StyleGAN2 on the body's textures, and then also on their renders."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from mvh_models.body.model import load_body
from mvh_models.config import EvalSettings
from mvh_models.data.capture import Capture
from mvh_models.data.white import silhouette
from mvh_models.families.texture_gan.dataset import RENDERS, TextureGroup, TextureGroups
from mvh_models.families.texture_gan.face import FacePatch
from mvh_models.families.texture_gan.settings import TextureRequest, TextureSettings
from mvh_models.family import Case, Evaluation, Stage
from mvh_models.gan.augment import Pictures
from mvh_models.gan.chance import Chance
from mvh_models.gan.family import ADVERSARIAL, Fakes, Group
from mvh_models.gan.latents import Latents, looped, truncated
from mvh_models.gan.linear import Maps
from mvh_models.gan.mannequins import Mannequin, mannequins
from mvh_models.gan.networks import Discriminator
from mvh_models.gan.scenes import TURN, VIEWS, DressingSample, Scenes, dressing_cases
from mvh_models.gan.styled import StyledFamily
from mvh_models.gan.textures import Textures
from mvh_models.geometry.mesh import TexturedMesh
from mvh_models.io.images import to_pixels
from mvh_models.io.outputs import Outputs
from mvh_models.io.progress import progress
from mvh_models.io.video import Video
from mvh_models.metrics.scorer import ImageScorer
from mvh_models.render.sheet import in_rows, side_by_side

SHOWN = 4
"""People in the preview and on the turntable."""


class TextureGAN(StyledFamily):
    settings: TextureSettings

    def __init__(self, settings: TextureSettings) -> None:
        super().__init__(settings)
        self.render_discriminator = Discriminator(settings.net.model_copy(update=dict(settings.net.renders)))

    # Training

    def _data(self, captures: Sequence[Capture], held_out: bool) -> tuple[Scenes, Textures]:
        net = self.settings.net
        textures = Textures(captures, self.settings.textures, net.layout, net.size, held_out)
        return Scenes(captures, net.renders, net.layout, self.body, turning=False), textures

    def training_set(self, captures: Sequence[Capture]) -> TextureGroups:
        return TextureGroups(*self._data(captures, held_out=False), self.settings.group)

    def games(self, steps: int) -> list[Stage]:
        second = round(steps * self.settings.second_stage)
        return [self.game(ADVERSARIAL, steps - second), self.game(RENDERS, second)]

    def judges(self, stage: str | None = None) -> list[Discriminator]:
        return [self.discriminator] if stage == ADVERSARIAL else [self.discriminator, self.render_discriminator]

    def reals(self, batch: Group) -> list[Maps]:
        assert isinstance(batch, TextureGroup)
        return [batch.real, batch.scenes.picture.flatten(0, 1) / 127.5 - 1] if batch.scenes else [batch.real]

    def fakes(self, batch: Group, chance: Chance, latents: Latents | None = None) -> Fakes:
        assert isinstance(batch, TextureGroup)
        fakes = super().fakes(batch, chance, latents)
        if batch.scenes is None:
            return fakes
        return replace(fakes, pictures=[fakes.layers, 2 * batch.scenes.stencil.filled(fakes.layers / 2 + 0.5) - 1])

    # Evaluation

    def protocol(self, scorer: ImageScorer, settings: EvalSettings) -> dict[str, Any]:
        return {
            "pictures": f"up to {VIEWS} views of each held-out outfit, and its body fit with untruncated textures",
            "textures_": "one generated and one held-out texture for each outfit",
            "real_textures": "renders with the held-out textures of other people",
            "brightness": "the mean over the person's pixels",
        } | scorer.frechet_protocol

    def cases(self, captures: Sequence[Capture], protocol: EvalSettings, limit: int) -> list[Case]:
        return dressing_cases(*self._data(captures, held_out=True), limit)

    @torch.no_grad()
    def evaluate(self, sample: DressingSample, scorer: ImageScorer) -> Evaluation:
        real, stencil = sample.scenes.picture, sample.scenes.stencil
        textures = self.generate(self.latents(sample.seed, len(real)))
        made, dressed = stencil.filled(textures), stencil.filled(sample.textures / 255)
        scores: dict[str, float | None] = {
            f"{prefix}brightness": float(pictures.mean(1)[silhouette(pictures.transpose(0, 1))].mean().nan_to_num(1))
            for prefix, pictures in (("", made), ("real_textures/", dressed), ("real/", real / 255))
        }
        features = scorer.compared(made, real) | scorer.compared(dressed, real, "real_textures/")
        if sample.first_is_new:
            features |= scorer.compared(textures[:1], sample.textures[:1], "textures_")
        return Evaluation(scores, None, side_by_side([*textures[:2], *made, *real[:4] / 255], 128), features)

    # Inference

    @torch.no_grad()
    def generate(self, z: Latents, truncation: float = 1) -> Pictures:
        """Textures in [0, 1]."""
        return self.drawn(truncated(self.generator.mapping, z, z.new_zeros(len(z), 1), truncation))

    @torch.no_grad()
    def predict(self, request: TextureRequest) -> Outputs:
        net, z = self.settings.net, self.requested_latents(request)
        bodies = mannequins(request, 1 if request.only_textures else request.count, self.body, net.layout)
        self.require_room(request.count * (not request.only_textures), request.size)
        face = None
        if request.face:
            body = load_body(net.layout, self.body.models)
            face = FacePatch(Path(request.face), request.face_points, body, bodies[0].layout, net.size)
            self.require_room(request.count, face.size)

        def finished(w: Latents) -> list[Tensor]:
            return [face.blended(texture) if face else texture for texture in self.drawn(w).cpu()]

        textures = finished(truncated(self.generator.mapping, z, z.new_zeros(len(z), 1), request.truncation))
        outputs: Outputs = {f"textures/{index:03d}.png": texture for index, texture in enumerate(textures)}
        if frames := request.video_frames:
            styles = looped(self.generator.mapping, z, z.new_zeros(frames, 1), request.truncation)
            blends = progress((t for part in self.in_parts(styles) for t in finished(part)), "video", total=frames)
            size = request.size, request.size
            shots = (bodies[0].render(texture, 360 * i / frames, *size) for i, texture in enumerate(blends))
            outputs["interpolation.mp4"] = Video(map(to_pixels, shots))
        if request.only_textures:
            return outputs | {"preview.png": in_rows(textures)}
        return outputs | _dressed([*zip(bodies, textures, strict=True)], request.size)

    def example(self, capture: Capture) -> TextureRequest:
        return TextureRequest(size=min(4 * self.settings.net.renders.size, 384))


def _dressed(people: list[tuple[Mannequin, Tensor]], size: int) -> Outputs:
    outputs: Outputs = {}
    for index, (body, texture) in enumerate(progress(people, "meshes", leave=False)):
        outputs[f"{index:03d}.glb"] = TexturedMesh(body.mesh, body.layout, texture)
        outputs[f"{index:03d}.png"] = body.render(texture, 0, size, size)
    shown, frames = people[:SHOWN], []
    for step in progress(range(round(360 / TURN)), "turntable", leave=False):
        frames.append(to_pixels(torch.cat([body.render(t, step * TURN, size, size) for body, t in shown], 2)))
    tiles = [tile for body, t in shown for tile in (t, *(body.render(t, turn, 256, 256) for turn in (0, 60, 180)))]
    return outputs | {"turntable.mp4": Video(frames), "preview.png": in_rows(tiles, 4)}
