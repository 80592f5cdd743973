"""The folder that is being annotated: which steps are done, and with which settings."""

from pathlib import Path
from typing import Any

from mvh_models.annotate.settings import STEPS, AnnotateSettings, Step
from mvh_models.config import check_format, dump
from mvh_models.data.capture import list_names
from mvh_models.errors import UserError
from mvh_models.io.arrays import read_value
from mvh_models.io.atomic import write_json

FORMAT_VERSION = 1
DEPENDS: dict[Step, tuple[str, ...]] = {
    "align": ("offsets", "search"),
    "pictures": ("every", "a_pose"),
    "keypoints": ("estimators.detector", "estimators.pose"),
    "fit": ("prior",),
    "masks": ("estimators.segmenter", "estimators.second_segmenter"),
    "normals": ("estimators.normals",),
    "depth": ("surfels.count", "surfels.size", "surfels.steps", "surfels.normal_prior"),
}
"""The settings that each step's files depend on, besides its inputs."""
TREES: dict[Step, str] = {
    "pictures": "images",
    "keypoints": "annots",
    "masks": "mask",
    "normals": "normals",
    "depth": "depths",
}
"""Where steps that continue after an interruption keep their files."""


class Workshop:
    def __init__(self, settings: AnnotateSettings) -> None:
        self.settings, self.out = settings, Path(settings.out)
        self.work = self.out / "work"
        begun = (self.work / "align.json").is_file() or (list_names(self.out) == ["work"] and not list_names(self.work))
        if list_names(self.out) and not begun:
            raise UserError(f"out={self.out} holds other files. Name a new or empty folder.")

    def record(self, step: Step) -> dict[str, Any]:
        if not (path := self.work / f"{step}.json").is_file():
            return {}
        content = read_value(path)
        check_format(path, content.get("format_version"), FORMAT_VERSION)
        return content

    def _wanted(self, step: Step, inputs: dict[str, str]) -> dict[str, Any]:
        values = dump(self.settings)
        return {key: values[key] for key in DEPENDS.get(step, ())} | inputs

    def require_unchanged(self, step: Step, inputs: dict[str, str]) -> None:
        """A step that broke off before it made any file can be tried again otherwise."""
        begun = step in TREES and any((self.out / TREES[step]).glob("*/[!.]*"))
        before = self.record(step).get("settings", {}) if begun or self.is_done(step) else {}
        now = self._wanted(step, inputs)
        if changed := [key for key in before if before[key] != now[key]]:
            differences = "; ".join(f"{key} was {before[key]} and is now {now[key]}" for key in changed)
            raise UserError(f"{self.out} was annotated otherwise: {differences}. Repeat that, or choose another out=.")

    def note(self, step: Step, inputs: dict[str, str], result: dict[str, Any] | None) -> None:
        """A step with a result is done."""
        content = {"format_version": FORMAT_VERSION, "settings": self._wanted(step, inputs), "result": result}
        write_json(self.work / f"{step}.json", content)

    def is_done(self, step: Step) -> bool:
        return self.record(step).get("result") is not None

    def steps(self) -> list[Step]:
        settings = self.settings
        pending = [s for s in STEPS if not self.is_done(s) and (s != "depth" or settings.depth or settings.until == s)]
        if (only := settings.only) is None:
            return [step for step in pending if STEPS.index(step) <= STEPS.index(settings.until)]
        if undone := [step for step in pending if STEPS.index(step) < STEPS.index(only)]:
            raise UserError(f"only={only} needs the steps before it. Run with until={undone[-1]} first.")
        return [only]
