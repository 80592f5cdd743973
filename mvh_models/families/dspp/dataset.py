"""Poses and shapes to learn from. Whole clips and files are held out."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

import numpy as np
import roma
import torch
from jaxtyping import Float
from torch import Tensor

from mvh_models.body.clip import Clip
from mvh_models.data.bodies import BODY_ANGLES
from mvh_models.data.capture import Capture
from mvh_models.data.views import spread
from mvh_models.errors import DataError, UserError
from mvh_models.families.dspp.settings import DSPPSettings
from mvh_models.synthetic.identity import sample_identity
from mvh_models.synthetic.motion.recordings import open_clips
from mvh_models.synthetic.shapes import read_shapes

Split = Literal["train", "validation", "test"]
ADULTS, MOST_OUTFITS, MOST_FRAMES = 2000, 2000, 50
T = TypeVar("T")


def as_values(angles: Float[Tensor, "n 21 3"]) -> Float[Tensor, "n 126"]:
    """Two columns of each matrix, less those of no turn."""
    return (roma.rotvec_to_rotmat(angles) - torch.eye(3, device=angles.device))[..., :2].flatten(1)


def as_rotations(values: Float[Tensor, "n 126"]) -> Float[Tensor, "n 21 3 3"]:
    return roma.special_gramschmidt(values.float().view(-1, 21, 3, 2) + torch.eye(3, 2, device=values.device))


def share(items: Sequence[T], split: Split) -> Sequence[T]:
    """Of every ten, the first is for testing and the sixth for validation. With fewer than six, both are the first."""
    places = {"test": [0], "validation": [5 * (len(items) > 5)], "train": [1, 2, 3, 4, 6, 7, 8, 9]}[split]
    return [item for index, item in enumerate(items) if index % 10 in places]


def _poses(settings: DSPPSettings, captures: Sequence[Capture], split: Split) -> np.ndarray:
    found = []
    if settings.motions:
        found = [clip.poses for clip in share(list(open_clips(settings.motions).values()), split)]
    else:
        for capture in spread(captures, MOST_OUTFITS):
            with suppress(DataError):
                fits = filter(None, map(capture.body, spread(capture.frames, MOST_FRAMES)))
                found += [np.insert(fit.body_pose[:, :BODY_ANGLES].view(1, 21, 3).numpy(), 0, 0, 1) for fit in fits]
    if not found:
        raise UserError("dspp needs poses: outfits with body fits, or two or more clips in model.motions=DIR.")
    return np.vstack(found)


def _shapes(settings: DSPPSettings, split: Split) -> np.ndarray:
    if settings.shapes:
        shapes = np.array(share(read_shapes(Path(settings.shapes)), split))
    elif settings.net.body == "open":
        shapes = np.array([sample_identity(np.random.default_rng(seed)).shape for seed in share(range(ADULTS), split)])
    else:
        raise UserError(f"Give shapes of the {settings.net.body} body with model.shapes=DIR.")
    if not len(shapes) or shapes.shape[1] < settings.net.shapes:
        raise UserError(f"dspp needs two or more shapes with at least model.net.shapes={settings.net.shapes} betas.")
    return shapes[:, : settings.net.shapes]


@dataclass(frozen=True)
class Bodies:
    poses: Float[Tensor, "*batch n 126"]
    shapes: Float[Tensor, "*batch m shapes"]

    @classmethod
    def of(cls, settings: DSPPSettings, captures: Sequence[Capture], split: Split) -> "Bodies":
        poses = _poses(settings, captures, split)
        poses = np.vstack([poses, Clip.mirror(poses)]) if split == "train" else poses
        return cls(
            as_values(torch.from_numpy(poses[:, 1:]).float()), torch.from_numpy(_shapes(settings, split)).float()
        )


@dataclass(frozen=True)
class Draw:
    real: Bodies
    noise: Float[Tensor, "*batch 2 n latent"]


@dataclass
class Draws:
    bodies: Bodies
    settings: DSPPSettings
    notes: Sequence[str] = ()

    def __len__(self) -> int:
        return 1

    def draw(self, index: int, rng: np.random.Generator, stage: str) -> tuple[str, Draw]:
        group, (poses, shapes) = self.settings.group, vars(self.bodies).values()
        real = Bodies(poses[rng.integers(len(poses), size=group)], shapes[rng.integers(len(shapes), size=group)])
        return "bodies", Draw(
            real, torch.from_numpy(rng.standard_normal((2, group, self.settings.net.latent), np.float32))
        )
