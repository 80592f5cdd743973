import json
import shutil
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import create_autospec

import pytest
import torch
from helpers import ROOT, weights
from huggingface_hub import HfApi, ModelCard
from safetensors.torch import load_file, save_file

import mvh_models


@pytest.fixture
def run(tmp_path):
    return shutil.copytree(ROOT / "tests/formats/run_v1", tmp_path / "run")


@pytest.fixture
def api(monkeypatch):
    """A mock of the Hub client, with one repository that `api.existing` may describe beforehand."""
    api = create_autospec(HfApi, instance=True)
    api.existing, api.uploaded = {}, []

    def create(repository, private, exist_ok):
        files = [SimpleNamespace(rfilename=name) for name in api.existing.get("files", [".gitattributes"])]
        api.model_info.return_value = SimpleNamespace(
            private=api.existing.get("private", private), siblings=files, sha="0" * 40
        )
        return repository

    api.create_repo.side_effect = create
    api.upload_folder.side_effect = lambda folder_path, **_: api.uploaded.extend(p.name for p in folder_path.iterdir())
    monkeypatch.setattr("mvh_models.zoo.push.HfApi", lambda: api)
    return api


def test_an_export_loads_with_the_same_weights_and_is_never_overwritten(mvh, run):
    Path("out").mkdir()
    mvh("export", "checkpoint=run", "out=out")
    assert "never overwritten" in mvh("export", "checkpoint=eva_gaussian", "out=out", status=2)
    torch.testing.assert_close(mvh_models.load("out").state_dict(), weights(run), atol=0, rtol=0, check_stride=False)


def test_half_precision_keeps_the_scores_and_says_when_they_were_measured(mvh):
    mvh("export", "checkpoint=eva_gaussian", "out=out", "half=true")
    card = ModelCard.load("out/README.md")
    assert card.data.library_name == "mvh-models"
    assert all(card.text.count(text) == 1 for text in ("only procedural people", "psnr_box", "before the weights"))


def test_half_precision_rounds_and_refuses_an_overflow(mvh, run):
    mvh("export", "checkpoint=run", "out=out", "half=true")
    tensors = weights(run)
    torch.testing.assert_close(load_file("out/model.safetensors"), {key: t.half() for key, t in tensors.items()})
    key = next(iter(tensors))
    save_file(tensors | {key: tensors[key] + 1e6}, run / "model/model.safetensors")
    assert key in mvh("export", "checkpoint=run", "out=large", "half=true", status=2)
    assert not list(Path().glob("*large"))


def test_the_card_carries_the_terms_of_captures(mvh, run):
    config = json.loads((run / "model/config.json").read_text())
    config["training"]["procedural_only"] = False
    (run / "model/config.json").write_text(json.dumps(config))
    assert "non-commercial" in mvh("export", "checkpoint=run", "out=out")
    card = ModelCard.load("out/README.md")
    assert card.data.license == "other"
    assert "non-commercial" in card.text


@pytest.mark.parametrize(
    ("existing", "words", "message", "status"),
    [
        ({}, [], "(private)", 0),
        ({}, ["public=true"], "(public)", 0),
        ({"private": True}, ["public=true"], "(private)", 0),
        ({"private": False}, ["public=true"], "(public)", 0),
        ({"private": False}, [], "is public", 2),
        ({"private": None}, [], "is public", 2),
        ({"private": True, "files": ["README.md"]}, [], "already has README.md", 2),
    ],
)
def test_pushing_is_private_unless_asked_and_replaces_nothing(mvh, run, api, existing, words, message, status):
    api.existing = existing
    assert message in mvh("export", "checkpoint=run", "push=me/model", *words, status=status)
    assert sorted(api.uploaded) == ([] if status else ["README.md", "config.json", "model.safetensors"])


def test_a_failed_push_keeps_the_folder(mvh, run, api):
    api.upload_folder.side_effect = ConnectionError()
    assert "hf auth login" in mvh("export", "checkpoint=run", "out=out", "push=me/model", status=2)
    assert Path("out/model.safetensors").is_file()


@pytest.mark.parametrize(
    ("words", "message"), [("", "out=DIR"), ("push=model", "USER/REPO"), ("out=x public=true", "needs push=")]
)
def test_mistakes(mvh, api, words, message):
    assert message in mvh("export", "checkpoint=eva_gaussian", *words.split(), status=2)
