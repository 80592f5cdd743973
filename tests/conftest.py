import os

os.environ["HF_HUB_OFFLINE"] = "1"

# Each of pytest-xdist's workers keeps to its own cores, or training in one would take them all.
if (worker := os.environ.get("PYTEST_XDIST_WORKER")) and hasattr(os, "sched_setaffinity"):
    cores, workers = sorted(os.sched_getaffinity(0)), int(os.environ["PYTEST_XDIST_WORKER_COUNT"])
    os.sched_setaffinity(0, cores[int(worker.removeprefix("gw")) :: workers] or cores)

import pytest
import torch
from jaxtyping import install_import_hook
from threadpoolctl import threadpool_limits

# Plug-ins load NumPy before that, with a thread for every core. It would round unlike the processes that tests start.
if worker:
    threadpool_limits(1, "blas")

# Shapes in signatures are checked here, and cost nothing elsewhere.
CHECKED = ["geometry.camera", "geometry.mesh", "metrics.image", "render.gaussians", "data.crop"]
CHECKER = "beartype.beartype(conf=beartype.BeartypeConf(is_pep484_tower=True))"
install_import_hook([f"mvh_models.{module}" for module in CHECKED], CHECKER)

# PyTorch lists the functions that follow the default device once. transformers replaces linspace while it loads
# a model, so that list must not be made then.
with torch.device("meta"):
    torch.empty(0)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["MVH_CACHE"] = os.environ.get("MVH_TEST_CACHE") or str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def mvh(capsys, tmp_path, monkeypatch):
    """Runs a command in this process, from an empty folder; checks its status and returns what it printed."""
    from mvh_models.cli import main

    monkeypatch.chdir(tmp_path)

    def run(*words, status=0):
        code = main([str(word) for word in words])
        printed = "".join(capsys.readouterr())
        assert code == status, printed
        return printed

    return run


@pytest.fixture(scope="session")
def people():
    """The `test` preset's splits."""
    from helpers import settings_of

    from mvh_models.engine.datasets import open_splits

    return open_splits(settings_of("eva_gaussian").data)


@pytest.fixture(scope="session")
def adults():
    """Unseen people at the size that the bundled checkpoint was trained on."""
    from mvh_models.config import DataSettings, PeopleSettings
    from mvh_models.engine.datasets import open_splits

    return open_splits(DataSettings(people=PeopleSettings(held_out=4)), wanted=["test"]).test


@pytest.fixture(scope="session")
def finished_run(tmp_path_factory):
    from helpers import TEST_RUN

    from mvh_models.cli import main

    out = tmp_path_factory.mktemp("run")
    assert main([*TEST_RUN, f"out={out}"]) == 0
    return out


@pytest.fixture
def rig(tmp_path, people):
    """A capture in EasyMocap's layout: four cameras, five frames, no depth."""
    from helpers import write_easymocap

    return write_easymocap(tmp_path / "my rig é", people.train[0])


@pytest.fixture(scope="session")
def sd15(tmp_path_factory):
    from published import write_base

    return write_base(tmp_path_factory.mktemp("sd15"))


@pytest.fixture(scope="session")
def sd21(tmp_path_factory):
    from published import write_base

    return write_base(tmp_path_factory.mktemp("sd21"), "2.1")
