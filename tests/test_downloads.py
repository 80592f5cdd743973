import errno
import hashlib
import os
import random
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import yaml
from helpers import ROOT
from huggingface_hub import constants, file_download, scan_cache_dir
from loopback_hub import Hub
from safetensors.torch import load_file

import mvh_models
from mvh_models import UserError
from mvh_models.families.eva_gaussian.settings import EvaSettings
from mvh_models.io.hub import cached_folder, local_folder
from mvh_models.io.index import Source, read_index
from mvh_models.io.state_dicts import as_safetensors
from mvh_models.zoo.checkpoint import find_checkpoint

BASE, PATTERNS = "lab/base", ["unet/*"]
WEIGHTS = random.Random(0).randbytes(40_000)
FACTS = {"summary": "Weights.", "licence": "MIT", "training_data": "Noise", "opened": False}


@pytest.fixture
def hub(tmp_path, monkeypatch):
    server = Hub()
    server.repositories[BASE] = {"unet/config.json": b"{1}", "unet/weights.bin": WEIGHTS, "other.bin": b"unwanted"}
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    for name, value in {
        "ENDPOINT": server.url,
        "HUGGINGFACE_CO_URL_TEMPLATE": server.url + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_HUB_CACHE": str(tmp_path / "hub"),
        "HF_HUB_OFFLINE": False,
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        "HF_HUB_DISABLE_TELEMETRY": True,
        "DOWNLOAD_CHUNK_SIZE": 1000,
    }.items():
        monkeypatch.setattr(constants, name, value)
    monkeypatch.setattr(file_download, "time", SimpleNamespace(sleep=lambda _: None))
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def offline(monkeypatch):
    return lambda: monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)


@pytest.fixture
def index(tmp_path, monkeypatch):
    """Puts entries in the index, by their sources."""

    def write(**entries):
        content = {name: FACTS | {"sources": sources} for name, sources in entries.items()}
        (tmp_path / "index.yaml").write_text(yaml.safe_dump(content))
        monkeypatch.setattr("mvh_models.io.index.bundled", lambda _: tmp_path)
        read_index.cache_clear()

    yield write
    read_index.cache_clear()


def stored_sizes():
    return {path.stat().st_size for path in Path(constants.HF_HUB_CACHE).glob("models--*/blobs/*")}


def assert_nothing_in_place():
    assert not list(Path(constants.HF_HUB_CACHE).glob("*/snapshots/*/*"))
    assert cached_folder(BASE, PATTERNS) is None


def assert_downloads():
    assert (local_folder(BASE, PATTERNS) / "unet/weights.bin").read_bytes() == WEIGHTS


def test_only_what_matches_is_fetched_once_and_serves_offline(hub, offline):
    folder = local_folder(BASE, PATTERNS)
    assert_downloads()
    assert hub.transfers == [("unet/config.json", 0), ("unet/weights.bin", 0)]
    assert [repository.nb_files for repository in scan_cache_dir(constants.HF_HUB_CACHE).repos] == [2]
    before = hub.requests
    assert local_folder(BASE, PATTERNS, hub.commit(BASE)) == folder
    assert hub.requests == before
    offline()
    assert local_folder(BASE, PATTERNS) == folder
    with pytest.raises(UserError, match="mvh download"):
        local_folder(BASE, ["*.bin"])


def test_a_withdrawn_repository_still_serves_from_the_cache(hub):
    assert_downloads()
    hub.repositories.clear()
    assert_downloads()


def test_a_connection_cut_once_is_continued_at_once(hub):
    hub.cut_at, hub.cut_once = 15_000, True
    assert_downloads()
    assert hub.transfers[-1] == ("unet/weights.bin", 15_000)


@pytest.mark.parametrize("ignore_ranges", [False, True])
def test_a_connection_that_stays_cut_is_continued_by_the_next_command(hub, ignore_ranges):
    hub.cut_at = 15_000
    with pytest.raises(UserError, match="Repeat the command to continue"):
        local_folder(BASE, PATTERNS)
    assert_nothing_in_place()
    hub.cut_at, hub.ignore_ranges, hub.transfers = None, ignore_ranges, []
    assert_downloads()
    assert hub.transfers == [("unet/weights.bin", 0 if ignore_ranges else 15_000)]


@pytest.mark.parametrize("name", ["unet/config.json", "unet/weights.bin"])
@pytest.mark.parametrize("fault", ["altered on the way", "not the pinned file"])
def test_a_wrong_hash_is_discarded(hub, name, fault):
    hub.corrupt = fault == "altered on the way"
    with pytest.raises(UserError, match=f"{name} does not have the hash"):
        local_folder(BASE, [name], sha256={} if hub.corrupt else {name: "0" * 64})
    assert_nothing_in_place()
    assert not stored_sizes()
    hub.corrupt = False
    assert_downloads()


@pytest.mark.parametrize("when", ["from the start", "midway"])
def test_a_full_disk_gets_its_space_back(hub, monkeypatch, when):
    def fill(url, stream, **_):
        stream.write(WEIGHTS[:5000])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        if when == "midway":
            patch.setattr(file_download, "http_get", fill)
        else:
            patch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=5000))
        with pytest.raises(UserError, match=r"no room.*HF_HOME"):
            local_folder(BASE, ["unet/weights.bin"])
    assert_nothing_in_place()
    assert not stored_sizes()
    assert_downloads()


def test_a_failed_update_keeps_the_earlier_version_for_offline_use(hub, offline):
    assert_downloads()
    hub.repositories[BASE]["unet/weights.bin"], hub.cut_at = WEIGHTS[::-1], 15_000
    with pytest.raises(UserError, match="stopped"):
        local_folder(BASE, PATTERNS)
    offline()
    assert_downloads()


def test_ranks_that_start_together_fetch_each_file_once(hub):
    with ThreadPoolExecutor(3) as pool:
        assert len(set(pool.map(lambda _: local_folder(BASE, PATTERNS), range(3)))) == 1
    assert len(hub.transfers) == 2


def test_a_folder_is_used_as_it_is_and_an_absent_file_is_named(hub, tmp_path):
    (tmp_path / "a.json").touch()
    assert local_folder(str(tmp_path), ["*.json"]) == tmp_path
    for location in (str(tmp_path), BASE):
        with pytest.raises(UserError, match=r"has no vae/\*"):
            local_folder(location, ["*.json", "vae/*"])


def test_an_entry_of_several_repositories_is_listed_fetched_and_converted(mvh, hub, index, offline, tmp_path):
    torch.save({"G_ema": {"weight": torch.ones(3)}}, tmp_path / "net.pt")
    hub.repositories["lab/pickle"] = {"net.pt": (tmp_path / "net.pt").read_bytes()}
    pickled = {"location": "lab/pickle", "files": ["*.pt"], "convert": {"net.pt": "G_ema"}}
    index(published={"base": {"location": BASE, "files": PATTERNS}, "net": pickled})
    assert all(text in mvh("models") for text in ("mvh download published", "Untested", "Size not measured"))
    assert hub.requests == 0
    mvh("download", "published")
    (converted,) = Path(os.environ["MVH_CACHE"]).glob("converted/*/net.safetensors")
    assert load_file(converted)["weight"].tolist() == [1, 1, 1]
    offline()
    assert as_safetensors(Source(**pickled).fetch() / "net.pt", "G_ema") == converted
    assert BASE in mvh("download", "published")
    assert "downloaded" in mvh("models")


def test_download_finds_and_repairs_a_damaged_cache(mvh, hub, index, monkeypatch):
    pins = {"unet/weights.bin": hashlib.sha256(WEIGHTS).hexdigest()}
    index(base={"all": {"location": BASE, "files": PATTERNS, "revision": hub.commit(BASE), "sha256": pins}})
    (local_folder(BASE, PATTERNS) / "unet/weights.bin").write_bytes(WEIGHTS[::-1])
    with monkeypatch.context() as patch:
        patch.setattr(constants, "HF_HUB_OFFLINE", True)
        assert "is damaged" in mvh("download", "base", status=2)
    mvh("download", "base")
    assert_downloads()


def test_training_settings_get_the_start_the_base_and_the_metric(mvh, hub, index, offline, monkeypatch):
    stored = ROOT / "tests/formats/run_v1/model"
    hub.repositories["lab/start"] = {path.name: path.read_bytes() for path in stored.iterdir()}
    hub.repositories["lab/vgg"] = {"vgg.bin": b"vgg"}
    index(
        lpips={"backbone": {"location": "lab/vgg", "files": ["vgg.bin"]}},
        short={"model": {"location": "lab/start", "files": ["*"]}},
    )
    assert "needs no download" in mvh("download", "model=eva_gaussian", "eval.lpips=false")
    monkeypatch.setattr(EvaSettings, "downloads", lambda _: [Source(location=BASE, files=PATTERNS)], raising=False)
    mvh("download", "model=eva_gaussian", "init=lab/start")
    fetched = sorted(name for name, _ in hub.transfers)
    assert fetched == ["config.json", "model.safetensors", "unet/config.json", "unet/weights.bin", "vgg.bin"]
    assert mvh_models.load("short").settings.net.height == 64
    offline()
    assert mvh_models.load("lab/start").settings.net.height == 64


def test_a_machine_without_a_gpu_also_gets_what_the_paper_preset_needs(mvh, hub, monkeypatch):
    def downloads(settings):
        return [Source(location=BASE, files=PATTERNS)] if settings.net.height == 1024 else []

    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(EvaSettings, "downloads", downloads, raising=False)
    assert BASE in mvh("download", "model=eva_gaussian", "data.root=.", "eval.lpips=false")


def test_a_mistake_in_the_index_is_named(mvh, index):
    index(base={"all": {"location": BASE, "files": ["a"], "sha256": {"b": "0" * 64}}})
    assert "base.sources.all: Value error, b is not among the files" in mvh("models", status=2)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("download", "Say what to download"),
        ("download lpisp", "lpips"),
        ("download lpips seed=1", "not both"),
        ("download absent/model", "Hugging Face did not give it"),
        ("infer checkpoint=lpips", "cannot be a checkpoint"),
    ],
)
def test_mistakes(mvh, words, message):
    assert message in mvh(*words.split(), status=2)


def test_every_bundled_checkpoint_is_in_the_index_and_needs_no_network(mvh):
    names = {path.name for path in (ROOT / "checkpoints").iterdir() if path.is_dir()}
    assert names == {name for name, listing in read_index().items() if not listing.sources}
    whole = [name for name in names if not find_checkpoint(name).settings.origins()]
    assert whole and all(str(ROOT / "checkpoints" / name) in mvh("download", name) for name in whole)
