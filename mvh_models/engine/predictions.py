"""Scoring another method's pictures on our test views."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from mvh_models.data.capture import find_picture
from mvh_models.data.views import ViewChoice
from mvh_models.errors import DataError, UserError
from mvh_models.family import Case, Evaluation
from mvh_models.io.images import read_image, to_tensor
from mvh_models.metrics.scorer import ImageScorer


@dataclass(frozen=True)
class Prediction:
    picture: Float[Tensor, "3 h w"]
    truth: Float[Tensor, "3 h w"]
    mask: Bool[Tensor, "h w"]

    def evaluate(self, scorer: ImageScorer) -> Evaluation:
        return Evaluation(scorer({"": self.picture}, self.truth, self.mask))


def _load(choice: ViewChoice, folder: Path, listing: Path) -> Prediction:
    """A fault in the dataset skips the view; a fault in a prediction must not, or it would improve the score."""
    _, target = choice.load()
    mask = torch.from_numpy(target.person())
    if (path := find_picture((folder / choice.name).parent, choice.target)) is None:
        raise UserError(f"{folder / choice.name}.png is missing. Every picture needed is listed in {listing}.")
    try:
        picture = to_tensor(read_image(path))
    except DataError as error:
        raise UserError(str(error)) from error
    if picture.shape != target.image.shape:
        wanted = f"{target.camera.width}x{target.camera.height}"
        raise UserError(f"{path} is {picture.shape[2]}x{picture.shape[1]}. Render it at the target's size, {wanted}.")
    return Prediction(picture, target.image, mask)


def prediction_cases(choices: Sequence[ViewChoice], folder: Path, listing: Path) -> list[Case]:
    return [Case(choice.name, choice.details(), partial(_load, choice, folder, listing)) for choice in choices]
