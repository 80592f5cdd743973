import csv
import json
import shlex
from pathlib import Path

import pytest
import yaml
from helpers import assert_same_weights, finish, launch, write_easymocap

from mvh_models.config import build
from mvh_models.engine.optimization import StageOptimizer
from mvh_models.study.plan import Plan
from mvh_models.study.settings import TABLES, StudySettings, read_table

SMALL = ["study", "VII", "models=eva_gaussian", "preset=test", "values=1,3", "train.steps=2", "train.threads=1"]


def plan_of(table, own=None, **shared):
    return Plan(read_table(table)[1], build(StudySettings, {"table": table, **(own or {})}), shared, Path("s"))


def rows_of(folder):
    return list(csv.DictReader(Path(folder, "table.csv").read_text().splitlines()))


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("real", [False, True])
def test_every_table_plans_valid_runs_of_equal_length(table, real, rig):
    target = {"target": str(rig)} if real and table == "V" else {}
    plan = plan_of(table, target, **({"data.root": str(rig)} if real else {}))
    for model in plan.models:
        jobs = [job for job in plan.jobs if job.model == model]
        runs = [job.recipes()[-1].settings for job in jobs]
        assert [row for job in jobs for row in job.rows] == plan.rows
        assert len({run.train.steps for run in runs}) == 1
        assert {run.preset for run in runs} == {"paper" if real else "demo"}
        assert len(plan.table.published.figures[model]) == len(plan.rows)


@pytest.mark.parametrize("table", ["III", "V", "VI", "IX", "X"])
def test_the_columns_are_scores_that_the_runs_give(table, mvh):
    model, values = read_table(table)[1].models[0], [] if table == "V" else ["values=2"]
    printed = mvh("study", table, f"models={model}", *values, "preset=test", "train.steps=2", "out=s")
    for row in rows_of("s"):
        assert all(row[name] for name in read_table(table)[1].small.scores if name != "LPIPS")
    assert all(f"| {part} |" in printed for part in ("Data", "Split", "Model", "Protocol"))


def test_a_study_continues_after_an_interruption_and_reports_its_runs(mvh, monkeypatch):
    words, step, calls = [*SMALL, "seeds=0,1", "out=s"], StageOptimizer.step, []

    def crash_once(*arguments):
        calls.append(1)
        if len(calls) == 5:
            raise KeyboardInterrupt
        return step(*arguments)

    monkeypatch.setattr(StageOptimizer, "step", crash_once)
    mvh(*words, status=130)
    assert not Path("s/table.md").exists()
    mvh(*words)
    assert len(calls) == 9
    runs = [json.loads(Path(f"s/runs/eva_gaussian-3-seed{seed}/metrics.json").read_text()) for seed in (0, 1)]
    row = rows_of("s")[1]
    assert float(row["PSNR"]) == pytest.approx(sum(run["scores"]["psnr_frame"] for run in runs) / 2)
    assert (row["Outfits"], row["PSNR runs"], row["LPIPS"]) == ("3", "2", "")
    assert "±" in mvh(*words) and len(calls) == 9
    assert sorted(path.name for path in Path("s").iterdir()) == ["plot.png", "runs", "table.csv", "table.md"]
    assert "other settings" in mvh(*words, "train.batch_size=3", status=2)


def test_listed_jobs_run_alone_and_on_two_ranks_as_in_a_series(mvh, tmp_path):
    lines = mvh(*SMALL, "out=a b", "list=true").splitlines()
    assert [line.split("\t")[0] for line in lines] == ["job=0", "job=1"] and not Path("a b").exists()
    mvh(*shlex.split(lines[0].split("\t")[1])[1:])
    assert "without job=" in mvh(*SMALL, "out=a b", "job=1")
    assert "jobs are 0 to 1" in mvh(*SMALL, "out=a b", "job=2", status=2)
    (tmp_path / "mvh.py").write_text("from mvh_models.cli import main\nraise SystemExit(main())\n")
    assert finish(launch(tmp_path / "mvh.py", *SMALL, "out=two", ranks=2)).count("# Table VII") == 1
    for outfits in (1, 3):
        assert_same_weights(*(f"{out}/runs/eva_gaussian-{outfits}-seed0" for out in ("a b", "two")), atol=5e-5)


def test_what_would_stop_a_later_run_stops_the_first(mvh, tmp_path, people):
    for number, capture in enumerate(people.train):
        write_easymocap(tmp_path / "data" / str(number), capture, frames=1)
    assert "only 2 training outfits" in mvh(*SMALL, "data.root=data", "out=s", status=2)
    assert "Nothing was trained" in mvh("study", "10", "preset=paper", "values=1", "out=s", status=2)
    assert "Did you mean train.steps" in mvh(*SMALL, "train.step=1", "out=s", status=2)
    assert "Use values=" in mvh(*SMALL, "data.outfits=1", "out=s", status=2)
    assert "III, IV" in mvh("study", "XI", status=2)
    assert not Path("s").exists()


def test_a_table_of_ones_own_keeps_its_text_as_text(mvh):
    scale = {"values": [1], "scores": {"=SUM(A1) $x^$ | <b>": "psnr_box"}}
    table = {"title": "$\\oops$", "models": ["eva_gaussian"], "heading": "@n", "vary": "data.outfits"}
    Path("mine.yaml").write_text(yaml.safe_dump(table | {"small": scale, "full": scale}))
    assert "$x^$ \\| \\<b>" in mvh("study", "mine.yaml", "preset=test", "train.steps=1")
    assert list(rows_of("studies/mine")[0])[1:3] == ["'@n", "'=SUM(A1) $x^$ | <b>"]
