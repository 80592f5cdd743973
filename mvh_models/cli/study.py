"""`mvh study`."""

import gc
import os
import time
from pathlib import Path

from mvh_models.cli import evaluate
from mvh_models.cli.usage import list_settings
from mvh_models.config import build
from mvh_models.engine.recipe import resolve
from mvh_models.engine.stopping import stop_with_launcher
from mvh_models.errors import UserError
from mvh_models.study.plan import Job, Plan
from mvh_models.study.settings import TABLES, StudySettings, read_table

POSITIONAL = "table"


def describe(typed: dict[str, str]) -> str:
    titles = "".join(f"\n  {read_table(name)[1].title}" for name in TABLES)
    rest = "Any other setting goes to every run, as in `mvh train`: data.root, preset, train.steps, eval.lpips."
    return f"{list_settings(StudySettings)}\n\n{rest}\n{titles}"


def _complete(job: Job, started: float) -> int | None:
    """An exit status if the job was stopped. A finished run only prints its scores again."""
    from mvh_models.engine.run import train

    for command in job.commands:
        if command.name == "train":
            if (status := train(*resolve(command.words), started)) is not None:
                return status
        elif not (command.out / "metrics.json").is_file():
            evaluate.run(command.words)
        gc.collect()  # A run's parts refer to each other, and would keep its weights on the GPU.
    return None


def run(typed: dict[str, str]) -> int:
    started, is_main = time.monotonic(), os.environ.get("RANK", "0") == "0"
    stop_with_launcher()
    settings = build(StudySettings, {key: value for key, value in typed.items() if key in StudySettings.model_fields})
    name, table = read_table(settings.table)
    shared = {key: value for key, value in typed.items() if key not in StudySettings.model_fields}
    plan = Plan(table, settings, shared, Path(settings.out or Path("studies", name).resolve()))
    if (settings.job or 0) >= len(plan.jobs):
        raise UserError(f"job={settings.job}, but the jobs are 0 to {len(plan.jobs) - 1}. See them with list=true.")
    jobs = {number: job for number, job in enumerate(plan.jobs) if settings.job in (None, number)}
    for job in jobs.values():
        job.recipes()  # A mistyped key is answered before PyTorch loads.

    from mvh_models.io.outputs import write_outputs
    from mvh_models.study.readiness import require_ready
    from mvh_models.study.report import report

    require_ready(list(jobs.values()))
    for number, job in jobs.items():
        if is_main:
            print(f"job={number}\t{' && '.join(map(str, job.commands))}", flush=True)
        if not settings.list and (status := _complete(job, started)) is not None:
            return status
    if settings.list or not is_main:
        return 0
    if settings.job is not None:
        print("When every job has ended, the same command without job= writes the table.")
        return 0
    outputs, text = report(plan), plan.out / "table.md"
    if not all((plan.out / file).is_file() for file in outputs) or text.read_text("utf-8") != outputs[text.name]:
        write_outputs(plan.out, outputs)
    print(f"\n{outputs[text.name]}", *(plan.out / file for file in outputs), sep="\n")
    return 0
