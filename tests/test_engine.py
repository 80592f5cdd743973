import contextlib
import json
import os
import shutil
import signal
import time
from dataclasses import replace
from pathlib import Path

import pytest
import torch
import toy_gan
import yaml
from filelock import FileLock
from helpers import TEST_RUN, assert_same_weights, finish, free_port, launch, log_of, weights, write_easymocap
from safetensors.torch import load_file

from mvh_models.engine import recipe, run_folder
from mvh_models.families.eva_gaussian.family import EvaGaussian
from mvh_models.io.images import read_depth, write_depth

LONGER = [*TEST_RUN[1:], "train.steps=60", "train.validate_every=30", "train.threads=1", "model.optimizer=muon"]


def wait_for_step(process, out, step):
    log = out / "metrics.jsonl"
    while not log.exists() or log.read_text().count("\n") < step:
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.005)


def test_a_run_folder_holds_what_the_interface_promises(finished_run):
    for name in ("model/config.json", "model/README.md", "previews/step-0000004.jpg", "previews/turntable.mp4"):
        assert (finished_run / name).stat().st_size
    assert list(finished_run.glob("tensorboard/events.*"))
    assert yaml.safe_load((finished_run / "config.yaml").read_text())["train"]["steps"] == 8
    assert [(row["step"], row["stage"]) for row in log_of(finished_run)][3:5] == [(4, "depth"), (5, "joint")]
    metrics = json.loads((finished_run / "metrics.json").read_text())
    assert metrics["scores"]["psnr_box"] < metrics["scores"]["psnr_frame"]
    assert metrics["baselines"]["flat_card"]["depth_mm"] > 0
    assert metrics["scores"]["lpips_box"] is None
    assert len(metrics["samples"]) == metrics["protocol"]["samples"] > 0
    assert str(finished_run) not in (finished_run / "model/README.md").read_text()


def test_the_average_is_what_is_exported(finished_run):
    raw, averaged = (load_file(finished_run / f"state/step-000000008/{part}.safetensors") for part in ("model", "ema"))
    torch.testing.assert_close(weights(finished_run), averaged, atol=0, rtol=0)
    assert any(not torch.equal(raw[key], averaged[key]) for key in raw)


def test_kills_and_signals_leave_the_weights_of_an_unbroken_run(mvh, tmp_path):
    """Saving after every step makes the hard kills land in or near a write."""
    mvh("train", *LONGER, "out=whole")
    out = tmp_path / "broken"
    stops = [(3, os.killpg, signal.SIGKILL), (12, os.kill, signal.SIGKILL), (24, os.killpg, signal.SIGINT)]
    for step, send, number in [*stops, (36, os.killpg, signal.SIGTERM), (60, os.killpg, signal.SIGKILL)]:
        hard = (send, number) == (os.killpg, signal.SIGKILL)
        unseen = log_of(out)[-1]["step"] + 1 if number != signal.SIGKILL else 0  # An orphan may have run on.
        process = launch("train.py", *LONGER, f"out={out}", *["train.save_every=1"] * hard, start_new_session=True)
        try:
            wait_for_step(process, out, max(step, unseen))
            send(process.pid, number)
            printed, _ = process.communicate(timeout=120)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        assert hard or f"saved at step {log_of(out)[-1]['step']}." in printed
    assert "turntable.mp4" in mvh("train", *LONGER, "out=broken")
    assert_same_weights("whole", "broken")
    assert [row["step"] for row in log_of(out)] == list(range(1, 61))
    assert not [path for folder in (out, out / "state", out / "model") for path in folder.glob(".partial*")]


def test_a_signal_to_the_launcher_saves_both_ranks_at_one_step(tmp_path):
    process = launch("train.py", *TEST_RUN[1:], "train.steps=5000", f"out={tmp_path}", ranks=2)
    try:
        wait_for_step(process, tmp_path, 2)
    finally:
        process.terminate()
    printed, _ = process.communicate(timeout=120)
    (saved,) = tmp_path.glob("state/step-*")
    assert f"saved at step {int(saved.name[5:])}." in printed


def test_several_optimisers_and_lazy_phases_agree_across_ranks(tmp_path):
    toy_gan.main(tmp_path)
    assert [row["step"] for row in log_of(tmp_path) if "r1/loss" in row] == [1, 4, 7]
    shutil.rmtree(tmp_path / "state")
    finish(launch("tests/toy_gan.py", tmp_path, ranks=2))
    alone, first, second = (load_file(tmp_path / f"rank-{name}") for name in ("0-of-1", "0-of-2", "1-of-2"))
    torch.testing.assert_close(first, second, atol=0, rtol=0)
    torch.testing.assert_close(first, alone, atol=1e-6, rtol=0)


def test_two_nodes_match_one(finished_run, tmp_path):
    """Two launchers, each with one process, as two machines with a shared disk would run them."""
    port, words = free_port(), [*TEST_RUN[1:], f"out={tmp_path}"]
    nodes = [
        launch("train.py", *words, ranks=2, port=port, flags=["--num_machines", "2", "--machine_rank", str(node)])
        for node in range(2)
    ]
    first, second = map(finish, nodes)
    assert "2 x CPU" in first and "2 x CPU" not in second
    assert_same_weights(finished_run, tmp_path, atol=5e-5)


def test_accumulation_matches_one_large_batch(mvh, finished_run):
    mvh(*TEST_RUN, "out=accumulated", "train.micro_batch=1")
    assert_same_weights(finished_run, "accumulated", atol=5e-5)


def test_bf16_trains(tmp_path):
    assert "bf16" in finish(launch("train.py", *TEST_RUN[1:], "train.precision=bf16", f"out={tmp_path}"))


def test_checkpoints_follow_the_clock_and_only_two_are_kept(mvh):
    mvh(*TEST_RUN, "out=run", "train.save_minutes=1e-9")
    assert sorted(path.name for path in Path("run/state").iterdir()) == ["step-000000007", "step-000000008"]


@pytest.mark.parametrize("kind", ["loss", "gradient"])
def test_a_non_finite_step_stops_the_run_and_keeps_the_last_checkpoint(mvh, monkeypatch, kind):
    real = EvaGaussian.joint_loss

    def poisoned(self, batch, step):
        losses = real(self, batch, step)
        zero = 0 * losses.terms["alpha"]
        return replace(losses, terms={"bad": zero / 0 if kind == "loss" else zero.sqrt()}) if step == 5 else losses

    monkeypatch.setattr(EvaGaussian, "joint_loss", poisoned)
    printed = mvh(*TEST_RUN, "out=run", "train.save_every=2", status=1)
    assert f"{kind} is not finite at step 6, on 10000" in printed
    assert "step-000000004" in printed
    assert all(tensor.isfinite().all() for tensor in weights("run").values())


def test_other_settings_are_refused_by_name(mvh):
    mvh(*TEST_RUN, "out=run", "seed=3")
    before = weights("run")
    assert "seed was 3 and is now 4" in mvh(*TEST_RUN, "out=run", "seed=4", status=2)
    assert "seed was 3 and is now 0" in mvh(*TEST_RUN, "out=run", status=2)
    assert "train.steps was 8" in mvh(*TEST_RUN, "out=run", "seed=3", "train.steps=4", status=2)
    assert "preset was test" in mvh(*TEST_RUN[:2], "preset=demo", "out=run", "seed=3", status=2)
    assert "preset=test" in mvh(*TEST_RUN[:2], "out=run", "seed=3", "train.log_every=7")
    torch.testing.assert_close(weights("run"), before, atol=0, rtol=0)


def test_a_longer_run_continues_its_last_stage(mvh, finished_run):
    shutil.copytree(finished_run, "run")
    mvh(*TEST_RUN, "out=run", "train.steps=20")
    assert [row["stage"] for row in log_of("run")] == ["depth"] * 4 + ["joint"] * 16
    assert json.loads(Path("run/metrics.json").read_text())["step"] == 20


def test_a_run_keeps_its_defaults_when_the_preset_changes(mvh, monkeypatch, finished_run):
    mvh(*TEST_RUN, "out=run", "train.max_hours=1e-9")
    real = recipe.preset_values
    monkeypatch.setattr(recipe, "preset_values", lambda *arguments: real(*arguments) | {"model.joint_rate": 0.5})
    mvh(*TEST_RUN, "out=run")
    assert_same_weights(finished_run, "run")


def test_a_second_job_and_a_foreign_folder_are_refused(mvh, monkeypatch, tmp_path):
    monkeypatch.setattr(run_folder, "PATIENCE", 0.1)
    with FileLock(tmp_path / "busy/.lock"):
        assert "Another job" in mvh(*TEST_RUN, "out=busy", status=2)
    (tmp_path / "mine/model").mkdir(parents=True)
    assert "not a run folder" in mvh(*TEST_RUN, "out=mine", status=2)


def test_a_damaged_checkpoint_is_named_and_the_one_before_resumes(mvh, finished_run):
    mvh(*TEST_RUN, "out=run", "train.save_every=3")
    Path("run/state/step-000000008/model.safetensors").write_bytes(b"cut")
    assert "step-000000008 is damaged" in mvh(*TEST_RUN, "out=run", status=2)
    shutil.rmtree("run/state/step-000000008")
    mvh(*TEST_RUN, "out=run")
    assert_same_weights(finished_run, "run")


def test_fine_tuning_a_rig_without_depth(mvh, rig, finished_run):
    files = {path: path.stat().st_mtime_ns for path in rig.rglob("*")}
    command = ["train", f"init={finished_run}", f"data.root={rig}", "train.steps=3", "eval.lpips=false", "out=tuned"]
    assert "cannot be used with init=" in mvh(*command, "model.net.height=128", status=2)
    assert "from images and masks alone" in mvh(*command)
    metrics = json.loads(Path("tuned/metrics.json").read_text())
    assert {row["frame"] for row in metrics["samples"]} == {"000004"}
    assert metrics["scores"]["depth_mm"] is None
    assert metrics["baselines"]["init"]["psnr_box"] != metrics["scores"]["psnr_box"]
    assert weights("tuned").keys() == weights(finished_run).keys()
    card = Path("tuned/model/README.md").read_text()
    assert "bound by those captures' terms" in card
    assert rig.name not in card
    assert files == {path: path.stat().st_mtime_ns for path in rig.rglob("*")}


def test_frames_added_later_do_not_move_a_runs_test_set(mvh, rig):
    mvh(*TEST_RUN, f"data.root={rig}", "out=run", "train.max_hours=1e-9")
    for path in list(rig.glob("*/*/000000.png")):
        shutil.copy(path, path.with_stem("000009"))
    mvh(*TEST_RUN, f"data.root={rig}", "out=run")
    mvh("evaluate", "checkpoint=run", "out=scores")
    for folder in ("run", "scores"):
        assert {row["frame"] for row in json.loads(Path(folder, "metrics.json").read_text())["samples"]} == {"000004"}


def test_bad_frames_are_skipped_and_listed_until_there_are_too_many(mvh, rig):
    for path in rig.glob("images/*/00000[01].png"):
        path.write_bytes(b"not a picture")
    assert "unusable samples were replaced" in mvh(*TEST_RUN, f"data.root={rig}", "out=run")
    assert all("Cannot read the picture" in row["reason"] for row in log_of("run", "skipped.jsonl"))
    for path in list(rig.glob("mask/*/00000[23].png")):
        path.unlink()
    assert "in a row" in mvh(*TEST_RUN, f"data.root={rig}", "out=hopeless", status=2)


def test_nothing_of_the_users_is_overwritten(mvh, finished_run, tmp_path):
    shutil.copytree(finished_run, "run", ignore=shutil.ignore_patterns("state"))
    assert "would overwrite it" in mvh(*TEST_RUN, "out=run", status=2)
    assert_same_weights(finished_run, "run")
    assert len(log_of("run")) == 8
    (tmp_path / "config.yaml").write_text("mine: true")
    assert "not a run folder" in mvh(*TEST_RUN, "out=.", status=2)
    assert (tmp_path / "config.yaml").read_text() == "mine: true"


@pytest.fixture
def dataset(people, tmp_path):
    """A copy of the `test` preset's people, as a dataset of the user's."""
    return shutil.copytree(people.train[0].folder.parents[2], tmp_path / "dataset")


@pytest.mark.parametrize("lost", ["cameras/cam_03/camera.npz", "images/*/*", "masks/*/*"])
def test_a_broken_test_outfit_is_left_out_for_every_method(mvh, dataset, lost):
    for path in list((dataset / "main_data/test/700000").glob(lost)):
        path.unlink()
    assert "turntable.mp4" in mvh(*TEST_RUN, f"data.root={dataset}", "out=run")
    mvh("evaluate", "checkpoint=run", "save_images=true", "out=ours")
    assert "1 unusable samples" in mvh("evaluate", "checkpoint=run", "predictions=ours/images")
    seen = f"data.root={dataset}/main_data/train/100000"
    assert "not held out" in mvh("evaluate", "checkpoint=run", seen)


def test_depth_in_other_units_stops_the_run_before_it_starts(mvh, dataset):
    for path in dataset.glob("absdepth/*/depths/*/*.exr"):
        write_depth(path, 1000 * read_depth(path))
    assert "camera z in metres" in mvh(*TEST_RUN, f"data.root={dataset}", "out=run", status=2)
    for path in list(dataset.glob("absdepth/*/depths/*/*.exr")):
        path.unlink()
    assert "data.depth=none" in mvh(*TEST_RUN[:2], "preset=paper", f"data.root={dataset}", "out=run", status=2)
    assert "from images and masks alone" in mvh(*TEST_RUN, f"data.root={dataset}", "out=run")


def test_two_cameras_train_and_their_scores_are_not_called_novel(mvh, people, tmp_path):
    pair = write_easymocap(tmp_path / "pair", people.train[0], ("cam_00", "cam_02"))
    assert "the target is one of the sources" in mvh(*TEST_RUN, f"data.root={pair}", "out=run")
