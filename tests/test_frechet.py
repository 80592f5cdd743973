import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.linalg
import torch
from helpers import finish, launch
from PIL import Image

from mvh_models.engine import fid
from mvh_models.errors import UserError
from mvh_models.metrics import frechet, inception

TRAIN = ("train", "model=stylegan2", "preset=test")


def test_the_frechet_distance_is_the_usual_one_and_recall_shows_collapse():
    torch.manual_seed(0)
    real, other = torch.randn(400, 6) @ torch.randn(6, 6), torch.randn(400, 6) + 1
    a, b = np.cov(real.T), np.cov(other.T)
    expected = (real - other).mean(0).square().sum() + np.trace(a + b - 2 * scipy.linalg.sqrtm(a @ b).real)
    assert frechet.frechet_distance(real, other) == pytest.approx(float(expected), rel=1e-5)
    scores = frechet.set_scores((real[0] + 0.01 * other).split(1), real.split(1))
    assert scores["recall"] < 0.02 < 0.8 < scores["real/recall"] and scores["precision"] == 1
    assert scores["fd_dinov2_half"] > 20 * scores["real/fd_dinov2_half"]


def test_sets_are_scored_over_all_cases_and_real_features_are_kept(mvh, tmp_path, monkeypatch):
    from transformers import Dinov2Config, Dinov2Model

    monkeypatch.setattr(frechet, "SOURCE", frechet.SOURCE.model_copy(update={"location": "nobody/nothing"}))
    assert "mvh download dinov2" in mvh(*TRAIN, "out=run", "eval.frechet=true")
    config = Dinov2Config(hidden_size=8, num_hidden_layers=1, num_attention_heads=1, patch_size=56)
    Dinov2Model(config).save_pretrained(tmp_path / "dino")
    monkeypatch.setattr(frechet, "SOURCE", SimpleNamespace(fetch=lambda: tmp_path / "dino", revision=str(tmp_path)))
    forward, calls = frechet.Dino.forward, []
    monkeypatch.setattr(frechet.Dino, "forward", lambda self, x: calls.append(len(x)) or forward(self, x))
    assert "fd_dinov2" in mvh("evaluate", "checkpoint=run", "out=a")
    assert calls == [8] * 4
    mvh("evaluate", "checkpoint=run", "out=b")
    assert Path("a/metrics.json").read_text() == Path("b/metrics.json").read_text()
    assert calls == [8] * 6


def write_inception(path):
    """As torch-fidelity's file: with a classifier, in PyTorch's older format."""
    torch.manual_seed(0)
    tensors = inception.Inception().state_dict()
    for name, tensor in tensors.items():
        if name.endswith("conv.weight"):
            torch.nn.init.kaiming_normal_(tensor)
    tensors |= {"fc.weight": torch.zeros(1008, 2048), "fc.bias": torch.zeros(1008)}
    assert sum(t.numel() for name, t in tensors.items() if name.endswith(("weight", "bias"))) == 23_850_960
    torch.save(tensors, path, _use_new_zipfile_serialization=False)
    return path


def test_pictures_are_resized_as_tensorflow_did():
    ramp = torch.arange(598.0).expand(1, 2, -1)
    assert torch.equal(inception._resized(ramp, -1)[0, 0], torch.arange(0, 598, 2.0))
    enlarged = inception._resized(torch.tensor([[0.0], [299]]), -2)[:, 0]
    torch.testing.assert_close(enlarged, torch.arange(0, 598, 2.0).clamp_max(299))


def test_fid_is_the_same_on_two_ranks_and_its_real_set_is_kept_until_it_changes(mvh, tmp_path, monkeypatch, rig):
    for extra in ("03", "04"):
        for tree in ("images", "mask"):
            shutil.rmtree(rig / tree / extra)
    mvh(*TRAIN, f"data.root={rig}", "model.net.cameras=false", "train.steps=1", "out=run")
    words = [f"checkpoint={tmp_path / 'run'}", "fid=6", f"inception={write_inception(tmp_path / 'inception.pth')}"]
    script = tmp_path / "evaluate.py"
    script.write_text(
        "import sys\nfrom mvh_models.cli import main\nfrom mvh_models.engine import fid\n"
        "fid.AT_ONCE = 2\nsys.exit(main(['evaluate', *sys.argv[1:]]))"
    )
    with monkeypatch.context() as patch:
        patch.setenv("MVH_CACHE", str(tmp_path / "other cache"))
        finish(launch(script, *words, f"out={tmp_path / 'two'}", ranks=2))
    real_set, readings = fid._real_set, []
    monkeypatch.setattr(fid, "_real_set", lambda *given: readings.append(1) or real_set(*given))
    for out in ("one", "again"):
        mvh("evaluate", *words, f"out={out}")
    two, one, again = (json.loads(Path(out, "metrics.json").read_text()) for out in ("two", "one", "again"))
    assert one == again and len(readings) == 1
    assert "6 samples against 8 training pictures" in one["protocol"]["fid"]
    assert two["scores"]["fid"] == pytest.approx(one["scores"]["fid"], rel=1e-3) and one["scores"]["fid"] > 0
    picture = rig / "images/01/000000.png"
    Image.open(picture).convert("L").save(picture)
    mvh("evaluate", *words, "out=changed")
    assert len(readings) == 2


def test_inception_weights_are_checked_and_fid_is_refused_elsewhere(mvh, tmp_path, monkeypatch):
    for name, good in (("weights-2cf24dba.pth", True), ("weights-00000000.pth", False)):
        (tmp_path / name).write_text("hello")
        monkeypatch.setattr(inception, "URL", (tmp_path / name).as_uri())
        if good:
            assert inception.usual_weights().read_text() == "hello"
        else:
            with pytest.raises(UserError, match="inception=FILE"):
                inception.usual_weights()
    assert "stylegan2 and get3d" in mvh("evaluate", "checkpoint=lara", "fid=10", status=2)
