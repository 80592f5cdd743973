"""Saving and loading a model folder: `config.json`, `model.safetensors` and a card."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from mvh_models.config import ModelSettings
from mvh_models.family import Family
from mvh_models.io.atomic import atomic, write_json, write_text
from mvh_models.io.state_dicts import load_strictly
from mvh_models.io.tensors import read_tensors, write_tensors
from mvh_models.zoo.card import model_card
from mvh_models.zoo.checkpoint import CARD, CONFIG, FORMAT_VERSION, WEIGHTS, Checkpoint, find_checkpoint
from mvh_models.zoo.registry import build_family


def save_model(
    folder: Path,
    settings: ModelSettings,
    weights: Mapping[str, Tensor],
    training: dict[str, Any],
    scores: dict[str, float | None] | None = None,
) -> None:
    with atomic(folder / WEIGHTS) as path:
        write_tensors(path, weights)
    stored = settings.stored() if weights else settings
    config = {"format_version": FORMAT_VERSION, "model": stored.model_dump(mode="json"), "training": training}
    write_json(folder / CONFIG, config)
    write_text(folder / CARD, model_card(settings, training, scores))


def load_weights(family: Family, checkpoint: Checkpoint) -> None:
    """A missing, left-over or non-finite tensor is an error. A folder without any stands for published ones."""
    path = checkpoint.folder / WEIGHTS
    if (tensors := read_tensors(path)) or not family.load_published():
        load_strictly(family, tensors, path)


def start_from(family: Family, checkpoint: Checkpoint) -> None:
    """As `load_weights`, but what the checkpoint borrowed, or did not have, keeps its value where it now trains."""
    if family.settings.inherited()[0] == checkpoint.settings.inherited()[0]:
        load_weights(family, checkpoint)
    else:
        path = checkpoint.folder / WEIGHTS
        load_strictly(family, family.state_dict() | read_tensors(path), path)


def load(checkpoint: str | Path | Checkpoint, device: torch.device | str = "cpu") -> Family:
    """A trained model from a zoo name, a run or model folder, or a Hugging Face id, ready for inference."""
    if not isinstance(checkpoint, Checkpoint):
        checkpoint = find_checkpoint(checkpoint)
    with torch.random.fork_rng(devices=[]):
        family = build_family(checkpoint.settings)
    load_weights(family, checkpoint)
    return family.placed(device)
