"""A finished study's scores, and how it differs from the paper's."""

import json
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Any

from mvh_models.config import Flat, RunSettings, build, dump
from mvh_models.engine.recipe import preset_values, run_settings_type
from mvh_models.errors import UserError
from mvh_models.study.plan import Job, Plan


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
    if len(labels) == len(plan.rows) and not set(plan.rows) <= set(labels):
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


def _departures(run: RunSettings) -> int:
    """How many of the model's settings are not those of its `paper` preset."""
    values: Flat = preset_values(run.model.name, "paper", finetune=False)
    paper, own = dump(build(run_settings_type(run.model.name), values).model), dump(run.model)
    return sum(own[key] != paper[key] for key in own)


def differences(plan: Plan) -> dict[str, tuple[str, str]]:
    """For the data, the split, the model and the protocol: this study's, and the paper's."""
    last = {job.model: job for job in plan.jobs}
    runs = [job.recipes()[-1].settings for job in last.values()]
    protocols = {model: _document(job)["protocol"] for model, job in last.items()}
    people = f"Procedural people, {runs[0].data.people.size} px, in the {runs[0].data.people.rig} rig."
    held_out = "The dataset's test folder, or else its last tenth of persons" if plan.real else "Other performers"
    if runs[0].model.per_subject:
        held_out = "Other cameras and frames of the same outfit"
    models = (
        f"{run.model.name} at preset={run.preset}, with {_departures(run)} settings unlike preset=paper, "
        f"for {run.train.steps} steps of {run.train.batch_size}."
        for run in runs
    )
    methods = {
        "; ".join(f"{key}: {value}" for key, value in protocol.items() if value is not None and key != "data")
        for protocol in protocols.values()
    }
    columns = ", ".join(f"{heading} is {key}" for heading, key in plan.scale.scores.items())
    tested = ", ".join(dict.fromkeys(protocol["data"] for protocol in protocols.values()))
    own = {
        "Data": "The captures of data.root." if plan.real else people,
        "Split": f"{held_out}, the same for every row: {tested}.",
        "Model": " ".join(models),
        "Protocol": f"{columns}. Seeds: {', '.join(map(str, plan.settings.seeds))}. {'. '.join(sorted(methods))}.",
    }
    return {part: (text, getattr(plan.table, part.lower())) for part, text in own.items()}
