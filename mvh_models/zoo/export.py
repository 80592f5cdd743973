"""Writing a checkpoint as a model folder to hand on."""

from pathlib import Path

from torch import Tensor

from mvh_models.errors import UserError
from mvh_models.io.atomic import atomic, write_text
from mvh_models.io.tensors import read_tensors
from mvh_models.zoo.card import model_card, scores_section
from mvh_models.zoo.checkpoint import CARD, WEIGHTS, Checkpoint
from mvh_models.zoo.folder import load, save_model

ROUNDED = "They were measured before the weights were rounded to half precision.\n"


def _halved(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    halved = {key: tensor.half() if tensor.is_floating_point() else tensor for key, tensor in weights.items()}
    if large := [key for key, tensor in halved.items() if not tensor.isfinite().all()]:
        raise UserError(f"{large[0]} is too large for half precision. Export without half=true.")
    return halved


def export(checkpoint: Checkpoint, out: Path, half: bool = False, diffusers: bool = False) -> None:
    """`out` is new or empty, and appears whole or not at all. Weights that do not load are refused."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UserError(f"{out} already exists and is never overwritten. Choose another out=, or remove it.")
    model = load(checkpoint)
    weights = read_tensors(checkpoint.folder / WEIGHTS)
    scores = scores_section(checkpoint.folder / CARD)
    if half and scores and ROUNDED not in scores:
        scores += f"\n{ROUNDED}"
    with atomic(out) as folder:
        if diffusers:
            (model.half() if half else model).write_diffusers(folder)
        else:
            save_model(folder, checkpoint.settings, _halved(weights) if half else weights, checkpoint.training)
        write_text(folder / CARD, model_card(checkpoint.settings, checkpoint.training, None, diffusers) + scores)
