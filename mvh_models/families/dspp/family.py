"""DSPP (Hu et al., 2019): GANs in the embeddings of autoencoders for shape and for pose."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import roma
import torch
from jaxtyping import Float
from smplx.lbs import batch_rigid_transform
from torch import Tensor, nn
from torch.nn.functional import softplus

from mvh_models.body.model import BodyParams, load_body
from mvh_models.body.skeleton import BODY_JOINTS
from mvh_models.config import EvalSettings
from mvh_models.data.capture import Capture
from mvh_models.data.fits import fit_arrays
from mvh_models.families.dspp.dataset import Bodies, Draw, Draws, as_rotations
from mvh_models.families.dspp.networks import Normalised, Prior, Rows
from mvh_models.families.dspp.settings import DSPPRequest, DSPPSettings
from mvh_models.family import Case, Evaluation, Family, Losses, Phase, Stage
from mvh_models.gan.cameras import camera_labels, cameras_of
from mvh_models.gan.latents import seeded
from mvh_models.geometry.batch import map_tensors
from mvh_models.geometry.mesh import Mesh
from mvh_models.io.outputs import Arrays, Outputs
from mvh_models.metrics.frechet import frechet_distance
from mvh_models.metrics.scorer import ImageScorer
from mvh_models.nn.optimizers import held, warm_then_decay
from mvh_models.render.mesh import rasterize
from mvh_models.render.sheet import in_rows

SAMPLES, MOST_HELD_OUT, PREVIEWED = 2000, 4000, 16
JITTER, COMPACT = 0.05, 1e-3
"""Noise on an embedding in training, and the weight of its square. Together they fix its scale."""


class DSPP(Family):
    settings: DSPPSettings

    def __init__(self, settings: DSPPSettings) -> None:
        super().__init__(settings)
        net = settings.net
        self.pose, self.shape = Prior(126, net.latent, net.width), Prior(net.shapes, net.latent, net.width // 2)

    def rotations(self, z: Float[Tensor, "n latent"]) -> Float[Tensor, "n 21 3 3"]:
        """Of the joints below the pelvis, from standard normal latents."""
        return as_rotations(self.pose(z))

    # Training

    def training_set(self, captures: Sequence[Capture]) -> Draws:
        return Draws(Bodies.of(self.settings, captures, "train"), self.settings)

    def stages(self, steps: int) -> list[Stage]:
        settings, first = self.settings, round(steps * self.settings.embedding_share)

        def optimizers(rate: float, momentum: float, *parts: str) -> dict[str, torch.optim.Optimizer]:
            networks = {
                part: nn.ModuleList(getattr(prior, part) for prior in (self.pose, self.shape)) for part in parts
            }
            adam = partial(torch.optim.Adam, lr=rate, betas=(momentum, 0.99), eps=settings.epsilon, fused=True)
            return {part: adam(network.parameters()) for part, network in networks.items()}

        embedding = (Phase("embedding", self.embedding_loss, "autoencoder"),)
        game = (
            Phase("generator", self.generator_loss, "generators"),
            Phase("critic", self.critic_loss, "critics", after=self._follow),
        )
        return [
            Stage(
                "embedding",
                first,
                partial(optimizers, settings.embedding_rate, 0.9, "autoencoder"),
                embedding,
                warm_then_decay,
            ),
            Stage(
                "adversarial",
                steps - first,
                partial(optimizers, settings.rate, 0.5, "generators", "critics"),
                game,
                warm_then_decay,
            ),
        ]

    def _each(self, batch: Draw) -> Iterator[tuple[str, Prior, Rows, Rows]]:
        parts = ("pose", self.pose, batch.real.poses), ("shape", self.shape, batch.real.shapes)
        for index, (name, prior, real) in enumerate(parts):
            yield name, prior, real.flatten(0, 1), batch.noise[:, index].flatten(0, 1)

    def embedding_loss(self, batch: Draw, step: int) -> Losses:
        terms = {}
        for name, prior, real, noise in self._each(batch):
            codes = prior.autoencoder[0](real).float()
            error = (prior.autoencoder[1](codes + JITTER * noise) - real).square().sum(1).mean()
            terms[name] = error + COMPACT * codes.square().sum(1).mean()
        return Losses(terms)

    def generator_loss(self, batch: Draw, step: int) -> Losses:
        terms = {}
        for name, prior, _, noise in self._each(batch):
            with held(prior.critics):
                for key, generator, critic in zip(
                    (name, f"direct_{name}"), prior.generators, prior.critics, strict=True
                ):
                    terms[key] = softplus(-critic(generator(noise))).mean()
        return Losses(terms)

    def critic_loss(self, batch: Draw, step: int) -> Losses:
        terms = {}
        for name, prior, real, noise in self._each(batch):
            with torch.no_grad():
                reals, fakes = (prior.autoencoder[0](real), real), [generator(noise) for generator in prior.generators]
            for key, critic, true, fake in zip((name, f"direct_{name}"), prior.critics, reals, fakes, strict=True):
                terms[key] = (softplus(-critic(true)) + softplus(critic(fake))).mean()
        return Losses(terms)

    def _follow(self, means: dict[str, Tensor], samples: int) -> None:
        for module in self.modules():
            if isinstance(module, Normalised):
                module.follow()

    # Evaluation

    def protocol(self, scorer: ImageScorer, settings: EvalSettings) -> dict[str, Any]:
        return {
            "poses": f"{SAMPLES} samples against held-out poses, as the mean open body's joints about a fixed pelvis",
            "coverage_mm": "from each held-out pose to the nearest sample, as the root mean square over the joints",
            "realism_mm": "from each sample to the nearest held-out pose",
            "frechet_mm": "the root of the Fréchet distance between the two sets, per joint",
            "shape_frechet": "the root of the Fréchet distance between shape coefficients",
            "direct": "the GANs that were trained without the autoencoders",
        }

    def cases(self, captures: Sequence[Capture], protocol: EvalSettings, limit: int) -> list[Case]:
        split = "test" if captures[0].split == "test" or not self.settings.motions else "validation"
        return [Case(f"{captures[0].name}/held-out bodies", {}, partial(Bodies.of, self.settings, captures, split))]  # type: ignore[arg-type]

    def _joints(self, values: Rows) -> Float[Tensor, "n 63"]:
        body, rotations = load_body(), as_rotations(values).cpu()
        rest = (body.joint_regressor[:BODY_JOINTS] @ body.template).expand(len(values), -1, -1)
        whole = torch.cat([torch.eye(3).expand(len(values), 1, 3, 3), rotations], 1)
        return batch_rigid_transform(whole, rest, body.parents[:BODY_JOINTS])[0][:, 1:].flatten(1) * 1000 / 21**0.5

    @torch.no_grad()
    def evaluate(self, sample: Bodies, scorer: ImageScorer) -> Evaluation:
        real, scores = self._joints(sample.poses[:: len(sample.poses) // MOST_HELD_OUT + 1]), dict[str, float | None]()
        for prefix, baseline in (("", False), ("direct/", True)):
            poses, shapes = self._sampled(0, SAMPLES, baseline)
            distances = torch.cdist(real, joints := self._joints(poses))
            scores[f"{prefix}coverage_mm"] = float(distances.amin(1).mean())
            scores[f"{prefix}realism_mm"] = float(distances.amin(0).mean())
            scores[f"{prefix}frechet_mm"] = max(frechet_distance(joints, real), 0) ** 0.5
            scores[f"{prefix}shape_frechet"] = max(frechet_distance(shapes, sample.shapes), 0) ** 0.5
        return Evaluation(scores)

    # Inference

    def _sampled(self, seed: int, count: int, baseline: bool) -> tuple[Rows, Rows]:
        poses, shapes = seeded(seed, count, 2 * self.settings.net.latent, self.device).chunk(2, 1)
        return self.pose(poses, baseline), self.shape(shapes, baseline)

    @torch.no_grad()
    def generate(self, seed: int, count: int, baseline: bool = False) -> BodyParams:
        """On the CPU, with the pelvis upright."""
        values, betas = (part.cpu() for part in self._sampled(seed, count, baseline))
        angles, zero = roma.rotmat_to_rotvec(as_rotations(values)).flatten(1), torch.zeros(count, 3)
        angles = torch.cat([angles, zero, zero], 1) if self.settings.net.body == "smpl" else angles
        return BodyParams(self.settings.net.body, betas, zero, angles, zero)

    def predict(self, request: DSPPRequest) -> Outputs:
        params = self.generate(request.seed, request.count, request.baseline)
        body = load_body(params.model, self.body.models)
        outputs: Outputs = {
            f"{index:03d}.npz": Arrays(fit_arrays(params, index, "y")) for index in range(request.count)
        }
        camera, pictures = cameras_of(camera_labels(torch.tensor([25.0]), torch.tensor([5.0]), 4, 1.7), 384, 512)[0], []
        for vertices in body(map_tensors(params, lambda rows: rows[:PREVIEWED])).vertices:
            seen = rasterize(mesh := Mesh(vertices - vertices.mean(0) + torch.tensor([0, 0.15, 0]), body.faces), camera)
            light = 0.25 + 0.6 * (seen.interpolate(mesh.vertex_normals()) @ camera.forward).abs()
            pictures.append(seen.image(light, 1).expand(3, -1, -1))
        return outputs | {"preview.png": in_rows(pictures)}

    def example(self, capture: Capture) -> DSPPRequest:
        return DSPPRequest(count=8)
