"""Groups of clips to train on, and single ones to score."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from mvh_models.action.clip import Clip, Skeletons
from mvh_models.action.preparation import Clips, augmented, completed, prepared
from mvh_models.action.settings import GraphNet, RecogniserSettings
from mvh_models.errors import DataError, UserError

ATTEMPTS = 20
"""Unusable clips in a row that lose their group."""


@dataclass(frozen=True)
class Group:
    points: Clips
    labels: Int[Tensor, "*groups clips"]
    noise: Float[Tensor, "*groups clips numbers"]
    actions: tuple[str, ...]
    """What the labels stand for."""


@dataclass(frozen=True)
class Trial:
    points: Clips
    """One clip from each of its views."""
    action: str

    @classmethod
    def of(cls, clip: Clip, net: GraphNet) -> "Trial":
        views = [completed(clip.load(view), net.tree, clip.name) for view in range(clip.views)]
        return cls(prepared(views, net), clip.action)


class Groups:
    def __init__(self, clips: Sequence[Clip], settings: RecogniserSettings, noise: int) -> None:
        self.clips, self.settings, self.noise = clips, settings, noise
        self.actions = tuple(sorted({clip.action for clip in clips}))
        self.labels = {action: label for label, action in enumerate(self.actions)}
        notes = [f"That is {len(clips)} clips of {len(self.actions)} actions."]
        if settings.clips:
            notes.append("None is set aside for validation, whose scores are on training clips.")
        self.notes: Sequence[str] = notes
        self.unusable: set[str] = set()
        if len(self.actions) < 2:
            raise UserError(f"Every training clip shows {self.actions[0]}. Label at least two actions.")
        if len(self.actions) > settings.net.classes:
            raise UserError(
                f"The data has {len(self.actions)} actions, and the model has room for {settings.net.classes}. "
                "Raise model.net.classes, and train without init=, which fixes it."
            )

    def __len__(self) -> int:
        return 1

    def _one(self, rng: np.random.Generator) -> tuple[Skeletons, int]:
        """An unusable clip is replaced here, as a few of them would otherwise spoil most groups."""
        for _ in range(ATTEMPTS):
            clip = self.clips[int(rng.integers(len(self.clips)))]
            view = int(rng.integers(self.settings.views)) * clip.views // self.settings.views
            try:
                return completed(clip.load(view), self.settings.net.tree, clip.name), self.labels[clip.action]
            except DataError as error:
                if (problem := str(error)) not in self.unusable:
                    self.unusable.add(problem)
                    print(f"Left out: {problem}", flush=True)
        raise DataError(problem)

    def draw(self, index: int, rng: np.random.Generator, stage: str) -> tuple[str, Group]:
        settings = self.settings
        clips, labels = zip(*(self._one(rng) for _ in range(settings.group)), strict=True)
        noise = torch.from_numpy(rng.standard_normal((settings.group, self.noise), np.float32))
        points = augmented(clips, settings.net, settings.augment, rng)
        return "a group of clips", Group(points, torch.tensor(labels), noise, self.actions)
