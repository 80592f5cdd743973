"""A finished study's scores, and how it differs from the paper's."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from mvh_models.config import RunSettings, build, dump
from mvh_models.engine.recipe import preset_values, run_settings_type
from mvh_models.errors import UserError
from mvh_models.study.plan import Job, Plan
from mvh_models.zoo.registry import find_family


@dataclass(frozen=True)
class Row:
    model: str
    label: str
    scores: dict[str, list[float]]
    """By heading: one for each seed and subject that has it."""
    paper_label: str = ""
    paper: tuple[float, ...] = ()

    def mean(self, heading: str) -> float | None:
        return fmean(found) if (found := self.scores[heading]) else None

    def deviation(self, heading: str) -> float | None:
        return stdev(found) if len(found := self.scores[heading]) > 1 else None


def _document(job: Job) -> dict[str, Any]:
    return json.loads((job.commands[-1].out / "metrics.json").read_bytes())


def _require_one_test_set(jobs: list[Job]) -> None:
    """A run keeps the splits that it began with, so a dataset that grew between two runs would give two."""
    first: dict[tuple[str, str | None], tuple[Job, list[str]]] = {}
    for job in jobs:
        names = [sample["name"] for sample in _document(job)["samples"]]
        other, known = first.setdefault((job.model, job.recipes()[-1].settings.data.root), (job, names))
        if names != known:
            raise UserError(
                f"{job.commands[-1].out} and {other.commands[-1].out} were scored on different samples, so they cannot "
                "share a table. If the data changed between them, move the older one away and repeat the command."
            )


def _paper(plan: Plan, model: str, label: str) -> tuple[str, tuple[float, ...]]:
    """The paper's row of the same value, or else of the same place."""
    published = plan.table.published
    labels, figures = list(map(str, published.rows)), published.figures.get(model)
    if not figures:
        return "", ()
    if len(labels) == len(plan.rows) and not set(plan.rows) & set(labels):
        return labels[plan.rows.index(label)], figures[plan.rows.index(label)]
    return (label, figures[labels.index(label)]) if label in labels else ("", ())


def collect(plan: Plan) -> list[Row]:
    _require_one_test_set(plan.jobs)
    rows = {
        (model, label): Row(model, label, {heading: [] for heading in plan.scale.scores}, *_paper(plan, model, label))
        for model in plan.models
        for label in plan.rows
    }
    for job in plan.jobs:
        document = _document(job)
        for label, baseline in job.rows.items():
            scores = document["baselines"].get(baseline, {}) if baseline else document["scores"]
            for heading, key in plan.scale.scores.items():
                rows[job.model, label].scores[heading] += [] if scores.get(key) is None else [scores[key]]
    return list(rows.values())


def _model(run: RunSettings) -> str:
    name, departures = run.model.name, ""
    if "paper" in find_family(name).presets():
        paper = dump(build(run_settings_type(name), preset_values(name, "paper", finetune=False)).model)
        count = sum(value != paper[key] for key, value in dump(run.model).items())
        departures = f", with {count} settings unlike those of preset=paper"
    return f"{name} at preset={run.preset}{departures}, for {run.train.steps} steps of {run.train.batch_size}."


def _data(run: RunSettings) -> str:
    if run.data.root:
        return (
            "Outfits of data.root, one at a time."
            if run.model.per_subject
            else f"Captures in {Path(run.data.root).name}."
        )
    return "Procedural people."


def _distinct(texts: Iterable[str], between: str = " ") -> str:
    return between.join(dict.fromkeys(texts))


def differences(plan: Plan) -> dict[str, tuple[str, str]]:
    """For the data, the split, the model and the protocol: this study's, and the paper's."""
    runs = [recipe.settings for job in plan.jobs for recipe in job.recipes()]
    protocols = [_document(job)["protocol"] for job in plan.jobs]
    held_out = "The dataset's test folder, or else its last tenth of persons" if plan.real else "Other performers"
    if runs[0].model.per_subject:
        held_out = "Other cameras and frames of the same outfit"
    method = _distinct(
        (
            f"{key}: {_distinct((str(p[key]) for p in protocols if key in p), ' or ')}"
            for protocol in protocols
            for key in protocol
            if key != "data" and protocol[key] is not None
        ),
        "; ",
    )
    columns = ", ".join(f"{heading} is {key}" for heading, key in plan.scale.scores.items())
    own = {
        "Data": _distinct(map(_data, runs)),
        "Split": f"{held_out}, the same for every row: {_distinct((p['data'] for p in protocols), '; ')}.",
        "Model": _distinct({run.model.name: _model(run) for run in runs}.values()),
        "Protocol": f"{columns}. Seeds: {', '.join(map(str, plan.settings.seeds))}. From metrics.json: {method}.",
    }
    return {part: (text, getattr(plan.table, part.lower())) for part, text in own.items()}
