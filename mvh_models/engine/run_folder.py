"""A run folder's files, and the lock that keeps two jobs out of it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mvh_models.engine.recipe import read_recipe
from mvh_models.errors import UserError
from mvh_models.io.atomic import locked, remove_partials, write_text

CONTENTS = ("config.yaml", "splits.json", "metrics.jsonl", "metrics.json", "previews", "model", "state")
PATIENCE = 10
"""Seconds to wait for the lock; a job that was just stopped may still be saving."""


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def state(self) -> Path:
        return self.path / "state"

    @property
    def model(self) -> Path:
        return self.path / "model"

    @property
    def previews(self) -> Path:
        return self.path / "previews"

    @contextmanager
    def locked(self) -> Iterator[None]:
        foreign = [name for name in CONTENTS if (self.path / name).exists()]
        if foreign and read_recipe(self.path) is None:
            raise UserError(f"{self.path} has {', '.join(foreign)} but is not a run folder. Choose another out=.")
        with locked(self.path, f"Another job is training in {self.path}. Stop it, or choose another out=.", PATIENCE):
            for folder in (self.path, self.state, self.model, self.previews):
                remove_partials(folder)
            yield

    def append(self, log: str, row: dict[str, Any]) -> None:
        with (self.path / log).open("a", encoding="utf-8") as stream:
            stream.write(json.dumps(row, ensure_ascii=False) + "\n")

    def rewind(self, step: int) -> None:
        """Drop the rows of steps that are about to be taken again, and a last line that a kill cut short."""
        for path in (self.path / "metrics.jsonl", self.path / "skipped.jsonl"):
            if path.exists():
                *lines, _ = path.read_bytes().split(b"\n")
                kept = [line.decode() for line in lines if line.endswith(b"}") and json.loads(line)["step"] <= step]
                write_text(path, "".join(f"{line}\n" for line in kept))
