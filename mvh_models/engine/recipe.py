"""From the words of a training command to the settings of a run, and whether they may resume a folder."""

import shlex
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import yaml
from pydantic import create_model

from mvh_models.config import Flat, ModelSettings, RunSettings, absolute, build, check_format, dump, flatten, read_yaml
from mvh_models.errors import UserError
from mvh_models.io.index import read_index
from mvh_models.zoo.checkpoint import find_checkpoint
from mvh_models.zoo.registry import FAMILIES, find_family

FORMAT_VERSION = 1
CADENCES = ("log_every", "validate_every", "save_every", "save_minutes", "max_hours", "wandb")
MACHINE = ("micro_batch", "workers", "threads")
FREE_TO_CHANGE = {f"train.{name}" for name in CADENCES + MACHINE} | {
    "eval.lpips",
    "eval.frechet",
    "body.models",
    "model.cache_gb",
    "model.checkpointing",
}
"""Settings that leave the weights as they would have been, to rounding."""
PATHS = ("init", "data.root", "data.depth", "data.normals", "data.captions", "data.persons", "body.models")


@dataclass(frozen=True)
class Recipe:
    settings: RunSettings
    typed: dict[str, str]
    """What the user gave, as opposed to defaults."""

    def pinned(self) -> "Recipe":
        return Recipe(self.settings.model_copy(update={"model": self.settings.model.pinned()}), self.typed)

    def to_yaml(self) -> str:
        content = {"format_version": FORMAT_VERSION, **self.settings.model_dump(mode="json"), "typed": self.typed}
        return yaml.safe_dump(content, sort_keys=False, allow_unicode=True)

    def command(self) -> str:
        """Without the user's paths, since cards get published."""
        resolved, names = dump(self.settings), (*FAMILIES, *read_index(), "none")
        local = {*PATHS, *(key for key in self.typed if any(Path(str(v)).is_absolute() for v in _each(resolved[key])))}
        shown = {key: "PATH" if key in local and value not in names else value for key, value in self.typed.items()}
        words = {"model": self.settings.model.name, "preset": self.settings.preset} | shown
        kept = [f"{key}={value}" for key, value in words.items() if key not in {"model.name", *FREE_TO_CHANGE}]
        return shlex.join(["accelerate", "launch", "train.py", *kept])


def _each(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


@cache
def run_settings_type(name: str) -> type[RunSettings]:
    return create_model("RunSettings", __base__=RunSettings, model=(find_family(name).settings_type(), ...))


def read_recipe(folder: Path) -> Recipe | None:
    """The recipe that a run folder was started with; None for any other folder."""
    if not (path := folder / "config.yaml").is_file():
        return None
    if "format_version" not in (content := read_yaml(path)):
        return None
    check_format(path, content.pop("format_version", None), FORMAT_VERSION)
    typed, flat = content.pop("typed", {}), flatten(content)
    return Recipe(build(run_settings_type(flat.get("model.name", "")), flat), typed)


def preset_values(name: str, preset: str, finetune: bool) -> Flat:
    presets = find_family(name).presets()
    if preset not in presets:
        raise UserError(f"{name} has no preset={preset}. Choose from {', '.join(presets)}.")
    values = dict(presets[preset])
    extra = values.pop("finetune", {})
    return {"model.name": name, "preset": preset} | flatten(values) | (flatten(extra) if finetune else {})


def default_preset(typed: dict[str, str]) -> str:
    if "data.root" not in typed:
        return "demo"
    import torch

    return "paper" if torch.cuda.is_available() else "demo"


def _inherited(settings: ModelSettings) -> list[Flat]:
    return [{f"model.{key}": value for key, value in part.items()} for part in settings.inherited()]


def _has_begun(folder: Path) -> bool:
    log = folder / "metrics.jsonl"
    return any(folder.glob("state/step-*")) or (log.is_file() and log.stat().st_size > 0)


def resolve(words: dict[str, str]) -> tuple[Recipe, Path]:
    """Later sources win: defaults, the preset, the architecture of `init`, a resumed run's own defaults, the words."""
    typed = {"model.name" if key == "model" else key: value for key, value in words.items() if key != "out"}
    if words.get("out") == "":
        raise UserError("out= is empty. Name a folder, or leave it out.")
    out = Path(words["out"]).expanduser() if "out" in words else None
    name = typed.get("model.name")
    if name is None and out and (earlier := read_recipe(out)):
        name = earlier.settings.model.name
    if name is None and "init" in typed:
        name = find_checkpoint(typed["init"]).settings.name
    if name is None:
        raise UserError(f"Say what to train with model=NAME: {', '.join(FAMILIES)}.")
    kind = run_settings_type(name)
    if "init" in typed and typed["init"] not in FAMILIES and (path := Path(typed["init"]).expanduser()).exists():
        typed["init"] = str(absolute(str(path)))
    out = out or Path("runs", f"{name}_finetune" if "init" in typed else name)
    stored = read_recipe(out) if _has_begun(out) else None
    if stored and stored.settings.model.name != name:
        raise UserError(f"{out} holds a run of {stored.settings.model.name}, not {name}. Choose another out=.")

    preset = typed.get("preset") or (stored.settings.preset if stored else default_preset(typed))
    if preset == "paper" and "preset" not in typed and preset not in find_family(name).presets():
        preset = "demo"
    values, architecture = preset_values(name, preset, "init" in typed), {}
    if stored:  # A run keeps the defaults it began with, whatever a later release makes of them.
        if "init" in typed:
            values |= {k: v for k, v in dump(stored.settings).items() if k.startswith("model.net.")}
        values |= {k: v for k, v in dump(stored.settings).items() if k not in {*stored.typed, *FREE_TO_CHANGE}}
    elif "init" in typed:
        if "model.start" in typed:
            raise UserError("init= and model.start= both name the weights to start from. Keep one.")
        checkpoint = find_checkpoint(typed["init"])
        checkpoint.require_family(name)
        architecture, defaults = _inherited(checkpoint.settings)
        values |= architecture | defaults | flatten(find_family(name).presets()[preset].get("finetune", {}))
    if "data.outfits" in typed and "data.root" not in typed and typed["data.outfits"].isdigit():
        values["data.people.outfits"] = max(int(typed["data.outfits"]), 1)
    settings = build(kind, values | typed)

    resolved = dump(settings)
    for key, value in architecture.items():
        if resolved[key] != value:
            raise UserError(f"{key}={typed[key]} cannot be used with init=, whose architecture has {value}.")
    if stored:
        _refuse_changes(out, dump(stored.settings), resolved)
    return Recipe(settings, typed), out


def _refuse_changes(out: Path, before: Flat, now: Flat) -> None:
    changed = [key for key in now if now[key] != before[key] and key not in FREE_TO_CHANGE]
    if now["train.steps"] > before["train.steps"]:
        changed.remove("train.steps")
    if changed:
        differences = "".join(f"\n  {key} was {before[key]} and is now {now[key]}" for key in changed)
        raise UserError(
            f"{out} holds a run with other settings:{differences}\n"
            f"Repeat its settings to resume it, or choose another out= (with init={out} to start from its weights)."
        )
