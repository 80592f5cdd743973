"""A transformers detector, fine-tuned on people in any pose and scored as on LSP/MPII-MPHB."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer

from mvh_models.config import EvalSettings
from mvh_models.data.capture import Capture
from mvh_models.errors import DataError, UserError
from mvh_models.families.detector.dataset import Crop, Crops, describe_pictures, held_out_entries
from mvh_models.families.detector.losses import set_loss
from mvh_models.families.detector.overlay import overlay
from mvh_models.families.detector.pictures import POSES, Labelled, Pose
from mvh_models.families.detector.settings import DetectorNet, DetectorRequest, DetectorSettings
from mvh_models.family import Case, Evaluation, Family, Losses, Phase, Stage
from mvh_models.geometry.boxes import Boxes, iou
from mvh_models.io.images import distinct_names, picture_files, read_image
from mvh_models.io.outputs import Outputs
from mvh_models.io.progress import progress
from mvh_models.metrics.precision import OVERLAP, Matches, average_precision, match
from mvh_models.metrics.scorer import ImageScorer
from mvh_models.nn.detection import Found, PersonFinder
from mvh_models.nn.optimizers import warm_then_decay
from mvh_models.render.sheet import side_by_side

MOST_PHOTOS, MOST_OVERLAYS = 100_000, 200
"""Overlays are all held in memory until they are written."""
WARMUP, PREVIEWED = 0.1, 0.5


@dataclass(frozen=True)
class Tally:
    pose: Pose | None
    matches: dict[str, Matches]
    """By the prefix of the model's scores."""


def _tiny_detr() -> Any:
    """Always the same, as published weights are."""
    from transformers import DetrConfig, DetrForObjectDetection, ResNetConfig

    backbone = ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], layer_type="basic")
    layers: dict[str, Any] = {"layers": 1, "ffn_dim": 32, "attention_heads": 2}
    parts = {f"{part}_{key}": value for part in ("encoder", "decoder") for key, value in layers.items()}
    config = DetrConfig(backbone_config=backbone, d_model=16, num_queries=6, id2label={0: "person"}, **parts)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        return DetrForObjectDetection(config)


def _starting_point(net: DetectorNet, size: int) -> PersonFinder:
    if net.weights is None:
        return PersonFinder(_tiny_detr(), size)
    return PersonFinder.load("model.net.weights", net.weights, size, net.revision)


@lru_cache(maxsize=1)
def _untuned(net: DetectorNet, size: int, device: torch.device) -> PersonFinder:
    with torch.random.fork_rng(devices=[]):
        return _starting_point(net, size).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def _overlap(found: Found, people: Boxes) -> float | None:
    return float(iou(people, found.boxes[: len(people)]).amax(1).mean()) if len(people) else None


def _second_names(module: nn.Module) -> dict[str, str]:
    """Many detectors share their heads between layers, and safetensors takes a tensor only once."""
    first = {parameter: name for name, parameter in module.named_parameters()}
    every = module.named_parameters(remove_duplicate=False)
    return {name: first[parameter] for name, parameter in every if name != first[parameter]}


def _leave_out_shared(module: nn.Module, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    for name in _second_names(module):
        del state[prefix + name]


def _fill_in_shared(module: nn.Module, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    for name, first in _second_names(module).items():
        if prefix + first in state:
            state[prefix + name] = state[prefix + first]


class Detector(Family):
    """Its network stays in evaluation mode: dropout and batch statistics would depend on the number of ranks."""

    settings: DetectorSettings

    def __init__(self, settings: DetectorSettings) -> None:
        super().__init__(settings)
        self.finder = _starting_point(settings.net, settings.size)
        frozen = settings.net.weights is not None and not settings.net.tune_backbone
        for name, parameter in self.finder.named_parameters():
            parameter.requires_grad_(not (frozen and "backbone" in name))
        self.register_state_dict_post_hook(_leave_out_shared)
        self.register_load_state_dict_pre_hook(_fill_in_shared)

    def load_published(self) -> bool:
        return self.settings.net.weights is not None

    def describe_data(self, captures: Sequence[Capture]) -> str | None:
        return describe_pictures(self.settings, captures)

    # Training

    def training_set(self, captures: Sequence[Capture]) -> Crops:
        return Crops(self.settings, captures, self.finder.squashed)

    def _optimizers(self) -> dict[str, Optimizer]:
        settings, trained = self.settings, {name: p for name, p in self.named_parameters() if p.requires_grad}
        groups = [
            {
                "params": [p for name, p in trained.items() if ("backbone" in name) == wanted],
                "lr": settings.rate * share,
            }
            for wanted, share in ((False, 1), (True, settings.backbone_share))
        ]
        return {"main": AdamW(groups, eps=settings.epsilon, weight_decay=settings.weight_decay, fused=True)}

    def stages(self, steps: int) -> list[Stage]:
        phases = (Phase("boxes", self.loss, "main"),)
        return [Stage("tuning", steps, self._optimizers, phases, lambda done: warm_then_decay(done, WARMUP))]

    def loss(self, batch: Crop, step: int) -> Losses:
        terms, *earlier = (set_loss(guesses, batch.people, batch.present) for guesses in self.finder(batch.picture))
        if earlier:
            terms["earlier_layers"] = torch.stack([term for layer in earlier for term in layer.values()]).sum()
        # Some detectors have parts that only their own training reaches, such as the labels of denoising queries.
        everything = torch.stack([parameter.sum() for parameter in self.parameters() if parameter.requires_grad])
        return Losses(terms | {"classes": terms["classes"] + 0 * everything.sum()})

    # Evaluation

    def protocol(self, scorer: ImageScorer, settings: EvalSettings) -> dict[str, Any]:
        return {
            "size": self.settings.size,
            "ap": f"the area under precision and recall, at an IoU above {OVERLAP} with no pixel added to a side",
            "ap11": "the mean precision at 11 recalls; after either, a class of pose keeps only its own pictures",
            "iou": "each person's best overlap with as many of the likeliest boxes as there are people",
            "untuned": "the weights that training began from, at the same size",
        }

    def cases(self, captures: Sequence[Capture], protocol: EvalSettings, limit: int) -> list[Case]:
        return [Case(entry.name, {}, entry.load) for entry in held_out_entries(self.settings, captures, limit)]

    def evaluate(self, sample: Labelled, scorer: ImageScorer) -> Evaluation:
        finders = {"": self.finder, "untuned/": _untuned(self.settings.net, self.settings.size, self.device)}
        found, people = {prefix: finder.find(sample.pixels) for prefix, finder in finders.items()}, sample.people.cpu()
        drawn = [overlay(sample.pixels, one.above(PREVIEWED), people) for one in found.values()]
        matches = {prefix: match(one.boxes, one.scores, people, sample.crowds) for prefix, one in found.items()}
        scores = {f"{prefix}iou": _overlap(one, people) for prefix, one in found.items()}
        return Evaluation(scores, drawn[0], side_by_side(drawn, 256), tally=Tally(sample.pose, matches))

    def score_set(self, tallies: Sequence[Tally]) -> dict[str, float | None]:
        sets = {"": tallies} | {f"_{pose}": [tally for tally in tallies if tally.pose == pose] for pose in POSES}
        return {
            f"{prefix}{name}{suffix}": average_precision([tally.matches[prefix] for tally in chosen], points)
            for name, points in (("ap", None), ("ap11", 11))
            for suffix, chosen in sets.items()
            for prefix in (chosen[0].matches if chosen else ())
        }

    # Inference

    def predict(self, request: DetectorRequest) -> Outputs:
        paths, most = picture_files(request.input), MOST_OVERLAYS if request.overlays else MOST_PHOTOS
        if not paths:
            raise UserError("input= holds no photo. Name photos, or the folder that they are in.")
        if len(paths) > most:
            remedy = "Add overlays=false" if request.overlays else "Split them"
            raise UserError(f"input= names {len(paths)} photos, and the limit is {most}. {remedy}.")
        photos, outputs = [], Outputs()
        for stem, path in zip(distinct_names(paths), progress(paths, "photos", leave=False), strict=True):
            pixels = read_image(path)
            found = self.finder.find(pixels, request.size).above(request.threshold)
            name = f"overlays/{stem}.jpg" if request.overlays else None
            if name:
                outputs[name] = overlay(pixels, found)
            rows = zip(found.boxes.double().round(decimals=1).tolist(), found.scores.tolist(), strict=True)
            people = [{"box": box, "score": round(score, 4)} for box, score in rows]
            size = {"width": pixels.shape[1], "height": pixels.shape[0]}
            photos.append({"file": str(path), **size, "overlay": name, "people": people})
        return {"boxes.json": {"photos": photos}, **outputs}

    def example(self, capture: Capture) -> DetectorRequest:
        files = (capture.image_file(capture.frames[0], camera) for camera in capture.cameras)
        if (path := next(filter(None, files), None)) is None:
            raise DataError(f"{capture.folder} has no picture of its first frame.")
        return DetectorRequest(input=(str(path),))
