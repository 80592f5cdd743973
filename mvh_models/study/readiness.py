"""Finding, before the first step, what would stop a later run."""

from collections.abc import Sequence
from pathlib import Path

from mvh_models.config import DataSettings, RunSettings
from mvh_models.data.splits import Splits
from mvh_models.engine.datasets import open_splits, require_released
from mvh_models.errors import UserError
from mvh_models.io.index import Source
from mvh_models.metrics.inception import load_inception, usual_weights
from mvh_models.study.plan import Job
from mvh_models.zoo.downloads import needs_of_run
from mvh_models.zoo.registry import build_family


def _fetch(runs: Sequence[RunSettings]) -> None:
    fetched: list[Source] = []
    for source in (source for run in runs for source in needs_of_run(run)):
        if source not in fetched:
            try:
                source.fetch()
            except UserError as error:
                spare = "eval.lpips=false and eval.frechet=false do without the weights of those scores."
                raise UserError(f"{error} Nothing was trained. {spare}") from error
            fetched.append(source)


def _open(runs: Sequence[RunSettings]) -> None:
    """Each dataset once, and each model once on it. Procedural people are made as they are needed."""
    opened: dict[DataSettings, Splits] = {}
    tried = set()
    for run in (run for run in runs if run.data.root):
        whole = run.data.model_copy(update={"outfits": None})
        if whole not in opened:
            opened[whole] = open_splits(whole, per_subject=run.model.per_subject)
        try:
            train = opened[whole].limited(run.data.outfits).train
        except UserError as error:
            raise UserError(f"{error} Nothing was trained. Choose smaller sets with values=.") from None
        if (run.model.name, whole) not in tried:
            tried.add((run.model.name, whole))
            family = build_family(run.model)
            family.body = run.body
            require_released(train, family.paper_needs if run.preset == "paper" else (), run.data)
            family.training_set(train)


def require_ready(jobs: Sequence[Job]) -> None:
    runs = [recipe.settings for job in jobs for recipe in job.recipes()]
    _fetch(runs)
    scored = (command.words for job in jobs for command in job.commands if "fid" in command.words)
    for given in {words.get("inception") for words in scored}:
        load_inception(Path(given) if given and given != "null" else usual_weights())
    _open(runs)
