"""Training, scoring and using a recogniser, whatever its network."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn

from mvh_models.action.captured import captured_clips, refuse_unlabelled
from mvh_models.action.clip import Clip, Skeletons
from mvh_models.action.clip_files import filed_clips, read_clip
from mvh_models.action.dataset import Group, Groups, Trial
from mvh_models.action.labelling import as_table, read_recording, stretches, strip
from mvh_models.action.layers import Features, Follower
from mvh_models.action.network import Network
from mvh_models.action.performers import SPLITS, performed_clips
from mvh_models.action.preparation import Clips, as_stream, completed, prepared
from mvh_models.action.settings import RecogniserRequest, RecogniserSettings, Stream
from mvh_models.config import EvalSettings
from mvh_models.data.capture import Capture
from mvh_models.data.views import spread
from mvh_models.errors import UserError
from mvh_models.family import Case, Evaluation, Family, Losses, Phase, Stage, TrainingSet
from mvh_models.io.outputs import Outputs
from mvh_models.metrics.scorer import ImageScorer
from mvh_models.nn.optimizers import Muon, warm_then_decay
from mvh_models.paths import people_folder
from mvh_models.render.sheet import one_above_another

ENSEMBLE: dict[Stream, float] = {"joint": 0.6, "bone": 0.6, "joint_motion": 0.4, "bone_motion": 0.4}
NAME_BYTES, TOP, PREVIEWED, AT_ONCE = 128, 5, 8, 32
Split = Literal["train", "validation", "test"]


def _are_stand_ins(captures: Sequence[Capture]) -> bool:
    """Without data.root the engine gives procedural outfits from its cache, which have too few clips to learn from."""
    return captures[0].folder.is_relative_to(people_folder())


def _split_of(captures: Sequence[Capture]) -> Split:
    """Of the stand-ins, which are numbered like the performers."""
    if captures[0].split == "test":
        return "test"
    return "validation" if int(captures[0].name) in SPLITS["validation"] else "train"


class Recogniser(Family):
    settings: RecogniserSettings
    names: Tensor

    def __init__(self, settings: RecogniserSettings, network: Callable[[], Network]) -> None:
        super().__init__(settings)
        self.networks = nn.ModuleDict({stream: network() for stream in ENSEMBLE if stream in settings.net.streams})
        self.streams: dict[Stream, Network] = dict(self.networks.items())  # type: ignore[arg-type]
        self.followers = [module for module in self.modules() if isinstance(module, Follower)]
        self.register_buffer("names", torch.zeros(settings.net.classes, NAME_BYTES, dtype=torch.uint8))

    @property
    def actions(self) -> tuple[str, ...]:
        """What the classes stand for."""
        return tuple(
            filter(None, (row.tobytes().rstrip(b"\0").decode(errors="replace") for row in self.names.cpu().numpy()))
        )

    def _name(self, actions: Sequence[str]) -> None:
        self.names.zero_()
        for row, action in zip(self.names, actions, strict=False):
            if len(text := action.encode()) > NAME_BYTES:
                raise UserError(f"The action {action[:40]}… is longer than {NAME_BYTES} bytes. Shorten its name.")
            row[: len(text)] = torch.tensor(list(text))

    def _input(self, points: Clips, stream: Stream) -> Features:
        return as_stream(points, stream, self.settings.net.tree).movedim(-1, 0)

    def logits(self, points: Clips) -> dict[str, Float[Tensor, "clips actions"]]:
        """Of each stream, and under "" their weighted mean."""
        known = len(self.actions)
        each = {name: network(self._input(points[None], name))[0, :, :known] for name, network in self.streams.items()}
        total = torch.stack([ENSEMBLE[name] * logits for name, logits in each.items()]).sum(0)
        return {"": total / sum(ENSEMBLE[name] for name in each), **each}  # type: ignore[dict-item]

    # Data

    def _performers(self, split: Split) -> range:
        return SPLITS[split][: self.settings.performers if split == "train" else None]

    def _clips(self, captures: Sequence[Capture], most: int | None = None) -> list[Clip]:
        settings, net, stand_ins = self.settings, self.settings.net, _are_stand_ins(captures)
        if settings.clips:
            if not stand_ins:
                raise UserError("model.clips and data.root both name the data. Keep one.")
            return filed_clips(Path(settings.clips), net, settings.test_clips, _split_of(captures) == "test", most)
        if net.layout != "body_25":
            raise UserError(f"The layout {net.layout} needs model.clips=DIR, or folders.clips=DIR to evaluate.")
        if stand_ins and settings.labels:
            raise UserError("model.labels describes captures. Name their folder with data.root=DIR.")
        if stand_ins:
            clips = performed_clips(self._performers(_split_of(captures)), net.dimensions)
        else:
            clips = captured_clips(captures, settings.labels, net.dimensions)
        return spread(clips, most or len(clips))

    def describe_data(self, captures: Sequence[Capture]) -> str | None:
        if not _are_stand_ins(captures):
            return None
        if self.settings.clips:
            return "files of skeletons"
        return f"the skeletons of {len(self._performers(_split_of(captures)))} procedural performers"

    # Training

    def training_set(self, captures: Sequence[Capture]) -> Groups:
        if not (clips := self._clips(captures)):
            refuse_unlabelled(captures, self.settings.labels)
        settings, augment = self.settings, self.settings.augment
        if augment.mirror == "procedural":
            augment = augment.model_copy(update={"mirror": _are_stand_ins(captures) and not settings.clips})
        groups = Groups(
            clips, settings.model_copy(update={"augment": augment}), next(iter(self.streams.values())).noise
        )
        if not self.actions:
            self._name(groups.actions)
        return groups

    @torch.no_grad()
    def initialise(self, dataset: TrainingSet) -> None:
        """Under init=, actions that the weights know keep their part of the classifier, and new ones start afresh."""
        assert isinstance(dataset, Groups)
        known = {action: row for row, action in enumerate(self.actions)}
        for network in self.streams.values():
            for tensor in network.classifier.parameters():
                rows = [tensor[known[action]] if action in known else 0 * tensor[0] for action in dataset.actions]
                tensor[: len(rows)] = torch.stack(rows)
        self._name(dataset.actions)

    def stages(self, steps: int) -> list[Stage]:
        settings = self.settings

        def optimizers() -> dict[str, torch.optim.Optimizer]:
            if settings.optimizer == "muon":
                return {"main": Muon(self.parameters(), settings.rate, settings.weight_decay)}
            sgd = partial(torch.optim.SGD, momentum=0.9, nesterov=True, foreach=True)
            return {"main": sgd(self.parameters(), settings.rate, weight_decay=settings.weight_decay)}

        def rate(progress: float) -> float:
            if not settings.drops:
                return warm_then_decay(progress, settings.warmup)
            return min(progress / settings.warmup, 1) * 0.1 ** sum(progress >= drop for drop in settings.drops)

        return [Stage("main", steps, optimizers, (Phase("main", self.loss, "main", after=self._follow),), rate)]

    def loss(self, batch: Group, step: int) -> Losses:
        if batch.actions != self.actions:
            raise UserError("The data's actions have changed since this run began. Choose another out=, with init=.")
        terms: dict[str, Tensor] = {}
        for name, network in self.streams.items():
            losses = network.losses(self._input(batch.points, name), batch, self.settings.smoothing)
            terms |= {f"{name}/{key}": value for key, value in losses.items()}
        return Losses(terms, {"seen": torch.cat([module.seen.flatten().float() for module in self.followers])})

    @torch.no_grad()
    def _follow(self, means: dict[str, Tensor], samples: int) -> None:
        parts = means["seen"].split([module.seen.numel() for module in self.followers])
        for module, part in zip(self.followers, parts, strict=True):
            module.follow(part.view_as(module.seen))

    # Evaluation

    def protocol(self, scorer: ImageScorer, settings: EvalSettings) -> dict[str, Any]:
        return {
            "top1": "the share of whole clips whose action scores highest; an action that was never learnt is wrong",
            "top5": "the share whose action is among the five highest",
            "views": "in 2D, a clip of a rig is recognised from each of eight views alone, and they count alike",
            "streams": {name: ENSEMBLE[name] for name in self.streams},
        }

    def cases(self, captures: Sequence[Capture], protocol: EvalSettings, limit: int) -> list[Case]:
        if not (clips := self._clips(captures, limit)):  # That stops a run if they are for testing, not for validation.
            return [Case(captures[0].name, {}, partial(refuse_unlabelled, captures, self.settings.labels))]
        return [Case(clip.name, {"action": clip.action}, partial(Trial.of, clip, self.settings.net)) for clip in clips]

    @torch.no_grad()
    def evaluate(self, sample: Trial, scorer: ImageScorer) -> Evaluation:
        actions, logits = np.array(self.actions), self.logits(sample.points)
        ranked = {name: actions[each.argsort(1, descending=True).cpu().numpy()] for name, each in logits.items()}
        scores: dict[str, float | None] = {}
        for name in ranked if len(self.streams) > 1 else [""]:
            for top in (1, TOP):
                right = (ranked[name][:, :top] == sample.action).any(1)
                scores[f"{name}/top{top}".lstrip("/")] = float(right.mean())
        caption = f"{sample.action}, taken for {ranked[''][0, 0]}"
        return Evaluation(scores, preview=strip(sample.points[0].cpu().numpy(), self.settings.net.tree, caption))

    # Inference

    def _recording(self, request: RecogniserRequest) -> tuple[Skeletons, int]:
        net = self.settings.net
        if request.input and Path(request.input).is_file():
            return read_clip(Path(request.input), net)[0], 0
        if net.layout != "body_25" or (request.input and net.dimensions != 2):
            raise UserError(
                f"This model takes {net.dimensions}D skeletons in the layout {net.layout}. "
                "Give input= a .json or .npz file with `skeletons`."
            )
        if request.input:
            return read_recording(Path(request.input), request.skeleton)
        clips, rng = performed_clips(SPLITS["test"], net.dimensions), np.random.default_rng(request.seed)
        clip = clips[rng.integers(len(clips))]
        print(f"No input= was given, so this is a procedural performer, whose action is {clip.action}.")
        return clip.load(1 % clip.views), 0

    @torch.no_grad()
    def predict(self, request: RecogniserRequest) -> Outputs:
        (points, start), net, actions = self._recording(request), self.settings.net, self.actions
        if not (parts := stretches(points, request.window)):
            raise UserError(f"Nobody is clearly seen in input={request.input}. Check its keypoints' confidences.")
        clips = prepared([completed(points[frames], net.tree, "input") for frames in parts], net)
        odds = torch.cat([self.logits(some.to(self.device))[""].softmax(1).cpu() for some in clips.split(AT_ONCE)])
        spans, rows, pictures = [], [], list[Tensor]()
        for frames, clip, chances, classes in zip(parts, clips, *odds.topk(min(TOP, len(actions))), strict=True):
            first, last, action = start + frames[0], start + frames[-1], actions[classes[0]]
            likeliest = {
                actions[index]: round(float(chance), 4) for index, chance in zip(classes, chances, strict=True)
            }
            spans.append((first, last, action))
            rows.append({"first_frame": first, "last_frame": last, "action": action, "likeliest": likeliest})
            if len(pictures) < PREVIEWED:
                pictures.append(strip(clip.numpy(), net.tree, f"{first}-{last}: {action}, {chances[0]:.0%}"))
        return {
            "actions.csv": as_table(spans),
            "actions.json": {"stretches": rows},
            "preview.png": one_above_another(pictures),
        }

    def example(self, capture: Capture) -> RecogniserRequest:
        return RecogniserRequest()
