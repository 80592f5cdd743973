import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import torch
from helpers import ROOT, TEST_RUN, weights
from safetensors.torch import save_file

import mvh_models
from mvh_models.cli import COMMANDS
from mvh_models.config import build, parse_words
from mvh_models.engine.recipe import resolve
from mvh_models.families.eva_gaussian.settings import EvaRequest


def test_help_and_mistyped_keys_do_not_import_torch(tmp_path):
    calls = [[name, "model=eva_gaussian", last] for name in COMMANDS for last in ("--help", "nonsense=1")]
    script = f"import sys; from mvh_models.cli import main; print([main(w) for w in {calls}], 'torch' in sys.modules)"
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=tmp_path).stdout
    assert printed.endswith(f"{[0, 2] * len(COMMANDS)} False\n")


def test_help_lists_a_models_settings_with_its_presets_values(mvh):
    assert "model.net.height=1024" in mvh("train", "model=eva_gaussian", "preset=paper", "--help")
    assert "views=" in mvh("infer", "model=eva_gaussian", "-h")
    assert all(name in mvh() for name in COMMANDS)


@pytest.mark.parametrize("text", ["000123", "no", "shirt #3", "top: red", "${HOME}", "a=b", "衬衫", "1e3"])
def test_text_stays_as_typed(text):
    assert build(EvaRequest, parse_words([f"frame={text}"])).frame == text


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("trian", "Choose from train"),
        ("train", "model=NAME"),
        ("train --model eva_gaussian", "key=value"),
        ("train model=eva-gaussian", "Did you mean eva_gaussian?"),
        ("train model=eva_gaussian steps=3", "Did you mean train.steps?"),
        ("train model=eva_gaussian train.steps=0", "train.steps=0"),
        ("train model=eva_gaussian train.steps=many", "train.steps=many"),
        ("train model=eva_gaussian train.ema=nan", "train.ema=nan"),
        ("train model=eva_gaussian seed=1 seed=2", "given twice"),
        ("train model=eva_gaussian preset=huge", "Choose from test, demo, paper"),
        ("train model=eva_gaussian model.net.height=250", "multiples of 32"),
        ("train model=eva_gaussian data.root=nowhere", "nowhere is not a folder"),
        ("train model=eva_gaussian data.root=", "data.root="),
        ("train model=eva_gaussian body.models=.", "neither SMPLX_NEUTRAL"),
        ("train init=./nothing", "not a zoo name"),
        ("infer checkpoint=.", "has no config.json"),
        ("infer checkpoint=absent/model", "Hugging Face did not give it"),
        ("infer model=eva_gaussian input=.", "No capture was found"),
        ("evaluate", "checkpoint="),
        ("doctor body.models=nowhere", "is not a folder"),
    ],
)
def test_mistakes_exit_with_status_2_and_a_remedy(mvh, words, message):
    assert message in mvh(*words.split(), status=2)


def test_the_default_preset_is_paper_only_with_data_and_a_gpu(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for gpu, words, expected in (
        (True, {"data.root": "."}, "paper"),
        (True, {}, "demo"),
        (False, {"data.root": "."}, "demo"),
    ):
        monkeypatch.setattr(torch.cuda, "is_available", lambda gpu=gpu: gpu)
        assert resolve({"model": "eva_gaussian"} | words)[0].settings.preset == expected


def test_doctor_finds_everything_that_ships_and_downloads_nothing(mvh, monkeypatch):
    monkeypatch.setattr("mvh_models.io.index.Source.is_cached", lambda source: False)
    printed = mvh("doctor")
    assert "mvh download landmarks" in printed
    assert all(f"ok    {part}" in printed for part in ("renderer", "bodies", "checkpoints"))


def test_a_hub_id_loads_what_the_hub_client_fetches(monkeypatch, finished_run):
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda name, **_: finished_run / name.split("/")[1])
    torch.testing.assert_close(mvh_models.load("someone/model").state_dict(), weights(finished_run), check_stride=False)


@pytest.mark.parametrize("fault", ["missing tensor", "extra tensor", "non-finite", "cut short", "newer format"])
def test_loading_is_strict(tmp_path, finished_run, fault):
    folder = shutil.copytree(finished_run / "model", tmp_path / "copy")
    tensors = weights(finished_run)
    if fault == "missing tensor":
        tensors.popitem()
    tensors |= {"extra tensor": {"extra": torch.ones(1)}, "non-finite": {k: v / 0 for k, v in tensors.items()}}.get(
        fault, {}
    )
    save_file(tensors, folder / "model.safetensors")
    if fault == "cut short":
        os.truncate(folder / "model.safetensors", 1000)
    if fault == "newer format":
        config = json.loads((folder / "config.json").read_text())
        (folder / "config.json").write_text(json.dumps(config | {"format_version": 99}))
    with pytest.raises(mvh_models.UserError, match="Upgrade" if fault == "newer format" else "model.safetensors"):
        mvh_models.load(folder)


def test_what_format_1_stored_still_opens_and_resumes(mvh):
    shutil.copytree(ROOT / "tests/formats/run_v1", "run")
    assert mvh_models.load("run").settings.net.height == 64
    assert "Resuming after step 5 of 8" in mvh(*TEST_RUN, "out=run")


def test_the_wheel_trains_and_infers_outside_the_checkout(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "-wn", "-o", tmp_path, ROOT], check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    calls = [TEST_RUN, ["infer", "model=eva_gaussian", "size=64", "video_frames=4", "out=result"]]
    script = f"import mvh_models.cli as cli; print([cli.main(words) for words in {calls}], cli.__file__)"
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=tmp_path, env=environment)
    assert f"[0, 0] {tmp_path / 'site'}" in done.stdout, done.stderr
    assert Path(tmp_path, "result/gaussians.ply").stat().st_size
