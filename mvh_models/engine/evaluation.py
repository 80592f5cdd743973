"""Scoring held-out cases, shared out over the ranks."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import fmean, median
from typing import Any

import torch
from torch import Tensor

from mvh_models.engine.runtime import Runtime
from mvh_models.errors import DataError, UserError
from mvh_models.family import Case, Evaluation, Family
from mvh_models.geometry.batch import to_device
from mvh_models.io.atomic import atomic
from mvh_models.io.images import write_image
from mvh_models.io.progress import progress
from mvh_models.metrics.frechet import set_scores
from mvh_models.metrics.scorer import ImageScorer
from mvh_models.render.sheet import one_above_another
from mvh_models.zoo.card import score_table

PREVIEWS = 4
Scores = dict[str, float | None]


@dataclass(frozen=True)
class Report:
    samples: list[dict[str, Any]]
    """One row per case: its name, its details and its `scores`."""
    skipped: list[dict[str, str]]
    preview: Tensor | None
    """Of this rank's first cases."""
    overall: Scores = field(default_factory=dict)
    """Scores of the whole set."""

    def means(self) -> Scores:
        """Each score over the samples that have it: the mean, or the median where its name says so."""
        values: dict[str, list[float]] = {}
        for row in self.samples:
            for key, value in row["scores"].items():
                values.setdefault(key, []).extend([] if value is None else [value])
        means = {key: (median if "median" in key else fmean)(found) if found else None for key, found in values.items()}
        return means | self.overall

    def document(self, protocol: dict[str, Any], data: str) -> dict[str, Any]:
        """The content of `metrics.json`."""
        groups: dict[str, Scores] = {}
        for key, value in self.means().items():
            owner, _, metric = key.rpartition("/")
            groups.setdefault(owner, {})[metric] = value
        return {
            "scores": groups.pop(""),
            "baselines": groups,
            "protocol": {"data": data, "samples": len(self.samples)} | protocol,
            "samples": self.samples,
            "skipped": self.skipped,
        }

    def beside(self, name: str, other: "Report") -> "Report":
        """With the model of `other`, on the same cases, as one more baseline."""

        def named(scores: Scores) -> Scores:
            return {f"{name}/{key}": value for key, value in scores.items() if "/" not in key}

        samples = [
            row | {"scores": row["scores"] | named(twin["scores"])}
            for row, twin in zip(self.samples, other.samples, strict=True)
        ]
        return Report(samples, self.skipped, self.preview, self.overall | named(other.overall))


def scores_in(document: dict[str, Any]) -> Scores:
    baselines = document["baselines"].items()
    return document["scores"] | {f"{name}/{key}": value for name, found in baselines for key, value in found.items()}


def summary(document: dict[str, Any], path: Path) -> str:
    protocol = document["protocol"]
    lines = [f"Scores on {protocol['samples']} held-out samples (each one, and the protocol, in {path}):"]
    lines.append(score_table(scores_in(document)))
    for key, name in (("lpips", "LPIPS"), ("frechet", "The Fréchet distance")):
        if protocol.get(key, "").startswith("missing"):
            lines.append(f"{name} is {protocol[key]}.")
    if given := sum(row.get("target") in row.get("sources", ()) for row in document["samples"]):
        lines.append(
            f"In {given} samples the target is one of the sources, as the rig has no other camera. "
            "Those scores measure fidelity to the input, not novel views."
        )
    if document["skipped"]:
        lines.append(f"{len(document['skipped'])} unusable samples were left out; that file lists them.")
    return "\n".join(lines)


def _in_order(runtime: Runtime, numbered: list[tuple[int, Any]]) -> list[Any]:
    return [item for _, item in sorted(runtime.gather(numbered), key=lambda pair: pair[0])]


@torch.no_grad()
def evaluate_cases(
    runtime: Runtime,
    cases: Sequence[Case],
    evaluate: Callable[[Any], Evaluation],
    pictures: Path | None = None,
    score_set: Callable[[Sequence[Any]], Scores] | None = None,
) -> Report:
    """Shards are not padded, so every case counts once. `pictures` receives each prediction under its case's name."""
    tallies: list[tuple[int, Any]] = []
    rows: list[tuple[int, dict[str, Any]]] = []
    previews: list[Tensor] = []
    features: list[tuple[int, dict[str, tuple[Tensor, Tensor]]]] = []
    shard = list(enumerate(cases))[runtime.rank :: runtime.ranks]
    for index, case in progress(shard, "scoring", leave=False, disable=not runtime.is_main):
        try:
            sample = case.load()
        except DataError as error:
            rows.append((index, {"name": case.name, "reason": str(error)}))
            continue
        evaluation = evaluate(to_device(sample, runtime.device))
        rows.append((index, {"name": case.name, **case.details, "scores": evaluation.scores}))
        if evaluation.features:
            features.append((index, evaluation.features))
        if evaluation.tally is not None:
            tallies.append((index, to_device(evaluation.tally, "cpu")))
        if evaluation.preview is not None and len(previews) < PREVIEWS:
            previews.append(evaluation.preview.cpu())
        if pictures is not None and evaluation.prediction is not None:
            with atomic(pictures / f"{case.name}.png", durable=False) as path:
                write_image(path, evaluation.prediction)
    ordered, sets, tallied = (_in_order(runtime, found) for found in (rows, features, tallies))
    samples, skipped = ([row for row in ordered if ("scores" in row) == scored] for scored in (True, False))
    overall = score_set(tallied) if score_set and tallied else {}
    for prefix in dict.fromkeys(prefix for pairs in sets for prefix in pairs):
        made, real = zip(*(pairs[prefix] for pairs in sets if prefix in pairs), strict=True)
        overall |= set_scores(made, real, prefix)
    return Report(samples, skipped, one_above_another(previews) if previews else None, overall)


def evaluate_family(
    runtime: Runtime, cases: Sequence[Case], model: Family, scorer: ImageScorer, pictures: Path | None = None
) -> Report:
    return evaluate_cases(runtime, cases, partial(model.evaluate, scorer=scorer), pictures, model.score_set)


def require_samples(report: Report) -> None:
    if not report.samples:
        reason = f" The first: {report.skipped[0]['reason']}" if report.skipped else ""
        raise UserError(f"No held-out sample could be scored.{reason}")


def require_usable(cases: Sequence[Case]) -> None:
    """Fail unless one of the cases loads."""
    for case in cases[:-1]:
        with suppress(DataError):
            case.load()
            return
    cases[-1].load()
