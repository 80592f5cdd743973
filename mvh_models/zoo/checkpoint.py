"""Finding a model folder from what a user typed, and reading its `config.json`."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mvh_models.config import ModelSettings, build, check_format, flatten
from mvh_models.errors import UserError
from mvh_models.paths import bundled
from mvh_models.zoo.registry import FAMILIES, find_family

FORMAT_VERSION = 1
CONFIG, WEIGHTS, CARD = "config.json", "model.safetensors", "README.md"


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    settings: ModelSettings
    training: dict[str, Any]
    """How the weights were made."""

    def require_family(self, name: str | None) -> None:
        if name is not None and find_family(name).name != self.settings.name:
            raise UserError(f"{self.folder} holds {self.settings.name} weights, not model={name}.")


def _from_hub(repository: str) -> Path:
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(repository, allow_patterns=[CONFIG, WEIGHTS]))
    except Exception as error:  # The Hub client lets the errors of its transports through as they are.
        raise UserError(
            f"{repository} is not a folder here, and Hugging Face did not give it ({type(error).__name__}). "
            "Check the name, your network, and `hf auth login` for a private model."
        ) from error


def _locate(name: str) -> Path:
    if name in FAMILIES:
        return bundled("checkpoints") / name
    path = Path(name).expanduser()
    if path.is_file() and path.name in (CONFIG, WEIGHTS):
        return path.parent
    if path.is_dir():
        return path / "model" if (path / "model").is_dir() else path
    if re.fullmatch(r"\w[\w.-]*/[\w.-]+", name) and not path.parent.exists():
        return _from_hub(name)
    raise UserError(f"{name} is not a zoo name ({', '.join(FAMILIES)}), a run or model folder, or a Hugging Face id.")


def find_checkpoint(name: str | Path) -> Checkpoint:
    folder = _locate(name if isinstance(name, str) else str(name.absolute()))
    if missing := [file for file in (CONFIG, WEIGHTS) if not (folder / file).is_file()]:
        raise UserError(f"{folder} has no {' or '.join(missing)}. A run has a model once it has saved a checkpoint.")
    try:
        config = json.loads((folder / CONFIG).read_bytes())
        check_format(folder / CONFIG, config.get("format_version"), FORMAT_VERSION)
        settings = build(find_family(config["model"]["name"]).settings_type(), flatten(config["model"]))
        return Checkpoint(folder, settings, dict(config["training"]))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise UserError(f"{folder / CONFIG} is damaged ({error!r}). Restore it.") from error
