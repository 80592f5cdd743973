"""Finding a model folder from what a user typed, and reading its `config.json`."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mvh_models.config import ModelSettings, build, check_format, flatten
from mvh_models.errors import UserError
from mvh_models.io.hub import is_hub_id
from mvh_models.io.index import Source, read_index
from mvh_models.paths import bundled
from mvh_models.zoo.registry import FAMILIES, Entry, find_family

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


def _family_folder(name: str) -> Path:
    if (folder := find_family(name).checkpoint()) is None:
        raise UserError(
            f"{name} has no bundled checkpoint. Train one with `mvh train model={name}` and name its folder with "
            "checkpoint= or init=, or see `mvh models` for published weights."
        )
    return folder


def _reader_of(path: Path) -> Entry | None:
    return next((e for e in FAMILIES.values() if e.foreign and e.foreign[0] == path.suffix.lower()), None)


def checkpoint_source(name: str) -> Source:
    """Where the model folder that a user named is, without fetching it."""
    listing, path = read_index().get(name), Path(name).expanduser()
    if listing and "model" in listing.sources:
        return listing.sources["model"]
    if name in FAMILIES:
        location = str(_family_folder(name))
    elif listing and (bundled("checkpoints") / name).is_dir():
        location = str(bundled("checkpoints") / name)
    elif path.is_file() and path.name in (CONFIG, WEIGHTS):
        location = str(path.parent)
    elif path.is_file() and (reader := _reader_of(path)):
        from mvh_models.zoo.importing import imported_folder

        location = str(imported_folder(reader, path))
    elif path.is_dir():
        location = str(path / "model" if (path / "model").is_dir() else path)
    elif is_hub_id(name):
        location = name
    elif listing:
        raise UserError(f"{name} is not a model folder, so it cannot be a checkpoint. See `mvh models`.")
    else:
        names = ", ".join(dict.fromkeys([*FAMILIES, *read_index()]))
        raise UserError(f"{name} is not a zoo name ({names}), a run or model folder, or a Hugging Face id.")
    return Source(location=location, files=(CONFIG, WEIGHTS))


def find_checkpoint(name: str | Path) -> Checkpoint:
    source = checkpoint_source(name if isinstance(name, str) else str(name.absolute()))
    folder = Path(source.location) if Path(source.location).is_dir() else source.fetch()
    if missing := [file for file in (CONFIG, WEIGHTS) if not (folder / file).is_file()]:
        raise UserError(f"{folder} has no {' or '.join(missing)}. A run has a model once it has saved a checkpoint.")
    try:
        config = json.loads((folder / CONFIG).read_bytes())
        check_format(folder / CONFIG, config.get("format_version"), FORMAT_VERSION)
        settings = build(find_family(config["model"]["name"]).settings_type(), flatten(config["model"]))
        return Checkpoint(folder, settings, dict(config["training"]))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise UserError(f"{folder / CONFIG} is damaged ({error!r}). Restore it.") from error
