"""From a table and the user's words to jobs: chains of commands that depend on no other job."""

import re
import shlex
import zlib
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Literal

from mvh_models.config import SourceSettings, as_typed, build, flatten
from mvh_models.engine.recipe import Recipe, preset_values, resolve
from mvh_models.errors import UserError
from mvh_models.study.settings import Scale, StudySettings, Table
from mvh_models.zoo.registry import find_family

Words = dict[str, str]
TRANSFER = ("From scratch", "Pretrained", "Fine-tuned")
SOURCE = {f"data.{name}" for name in SourceSettings.model_fields} | {"data.outfits"}
OTHER_PEOPLE = {"data.people.rig": "far", "data.outfits": "8"}
"""What stands in for a second dataset: few outfits, in a rig unlike those of training."""


@dataclass(frozen=True)
class Command:
    name: Literal["train", "evaluate"]
    words: Words

    def __str__(self) -> str:
        return shlex.join(["mvh", self.name, *(f"{key}={value}" for key, value in self.words.items())])

    @property
    def out(self) -> Path:
        return Path(self.words["out"])


@dataclass(frozen=True)
class Job:
    model: str
    commands: list[Command]
    rows: dict[str, str | None] = field(default_factory=dict)
    """The rows that its last command scores, each with the baseline that holds those scores, or None for the model."""

    def recipes(self) -> list[Recipe]:
        """Checked against what their folders hold. Weights that the job has yet to train are left out."""
        made, recipes = {str(command.out) for command in self.commands}, []
        for command in self.commands:
            words = command.words
            if words.get("init") in made and not Path(words["init"], "model").is_dir():
                words = {key: value for key, value in words.items() if key != "init"}
            if command.name == "train":
                recipes.append(resolve(words)[0])
        return recipes


def _as_words(values: dict) -> Words:
    return {key: as_typed(value) for key, value in flatten(values).items()}


@dataclass(frozen=True)
class Plan:
    table: Table
    settings: StudySettings
    shared: Words
    """The user's settings for every run."""
    out: Path

    def __post_init__(self) -> None:
        for key in {"model", "seed", "model.name", self.table.vary} & set(self.shared):
            instead = {"seed": "seeds", self.table.vary: "values"}.get(key, "models")
            raise UserError(f"The study sets {key} for each run. Use {instead}= instead.")
        if foreign := [model for model in self.models if model not in self.table.models]:
            raise UserError(f"This table has no model {foreign[0]}. Choose from {', '.join(self.table.models)}.")
        if self.table.vary is None and (self.settings.values or self.real != bool(self.settings.target)):
            raise UserError("This table takes data.root and target= together, or neither, and no values=.")
        if self.table.vary and self.settings.target:
            raise UserError("target= is for table V. Leave it out.")

    @property
    def real(self) -> bool:
        return "data.root" in self.shared

    @property
    def scale(self) -> Scale:
        return self.table.full if self.real else self.table.small

    @property
    def preset(self) -> str:
        return self.shared.get("preset", "paper" if self.real else "demo")

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(self.settings.models or self.table.models))

    @property
    def rows(self) -> list[str]:
        return list(dict.fromkeys(map(str, self.settings.values or self.scale.values or TRANSFER)))

    def _common(self, model: str) -> Words:
        """A scale's own settings go with its usual preset."""
        usual = self.scale.settings if self.preset == ("paper" if self.real else "demo") else {}
        own = {key: value for key, value in usual.items() if key not in self.table.models}
        return {"model": model, "preset": self.preset} | _as_words(own) | _as_words(usual.get(model, {})) | self.shared

    def _subjects(self, model: str) -> dict[str, Words]:
        if not (self.real and find_family(model).settings_type().per_subject):
            return {"": {}}
        from mvh_models.data.discovery import open_source

        source = {key.removeprefix("data."): value for key, value in self.shared.items() if key in SOURCE}
        captures = open_source(build(SourceSettings, source))[: self.settings.subjects]
        return {f"-{capture.name}": {"data.root": str(capture.folder)} for capture in captures}

    def _job(self, model: str, runs: list[Words], rows: dict[str, str | None]) -> Job:
        commands = [Command("train", words) for words in runs]
        if self.scale.evaluate:
            run = runs[-1]["out"]
            words = {key: self.shared.get(key, value) for key, value in _as_words(self.scale.evaluate).items()}
            # Other settings, or a longer run, are scored anew.
            digest = zlib.crc32(repr([words, self.shared.get("train.steps")]).encode())
            commands.append(Command("evaluate", {"checkpoint": run, "out": f"{run}/scores-{digest:08x}", **words}))
        return Job(model, commands, rows)

    def _jobs(self, model: str, seed: int, subject: str, own: Words) -> list[Job]:
        common = self._common(model) | own | {"seed": str(seed)}
        common = {key: value for key, value in common.items() if key not in self.scale.evaluate}

        def out(row: str) -> Words:
            return {"out": str(self.out / "runs" / re.sub(r"[^\w.-]", "_", f"{model}-{row}{subject}-seed{seed}"))}

        if vary := self.table.vary:
            return [self._job(model, [common | {vary: row} | out(row)], {row: None}) for row in self.rows]
        # Fine-tuning would otherwise take its preset's shorter schedule.
        steps = {"train.steps": str(preset_values(model, self.preset, finetune=False)["train.steps"])}
        target = steps | {key: value for key, value in common.items() if key not in SOURCE}
        target |= {"data.root": self.settings.target} if self.settings.target else OTHER_PEOPLE
        # Longer pretraining gives other weights to start from, and so another run.
        tuned = target | out(f"tuned{target['train.steps']}") | {"init": out("pretrained")["out"]}
        return [
            self._job(model, [target | out("scratch")], {TRANSFER[0]: None}),
            self._job(model, [common | out("pretrained"), tuned], {TRANSFER[1]: "init", TRANSFER[2]: None}),
        ]

    @cached_property
    def jobs(self) -> list[Job]:
        return [
            job
            for model in self.models
            for seed, subject in product(dict.fromkeys(self.settings.seeds), self._subjects(model).items())
            for job in self._jobs(model, seed, *subject)
        ]
