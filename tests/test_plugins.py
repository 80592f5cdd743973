"""A family from another package, installed by putting it and its metadata on the path."""

import re
import subprocess
import sys
import tomllib

import pytest
from helpers import ROOT

from mvh_models.zoo.registry import FAMILIES, GROUP

FILES = dict(re.findall(r"```\w+\n# (\S+)\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.DOTALL))
BROKEN = {"broken": "absent:ENTRY", "eva_gaussian": "absent:ENTRY"}


@pytest.fixture
def site(tmp_path, monkeypatch):
    points = tomllib.loads(FILES["pyproject.toml"])["project"]["entry-points"][GROUP] | BROKEN
    metadata = {
        "colouring-1.dist-info/METADATA": "Name: colouring\nVersion: 1\n",
        "colouring-1.dist-info/entry_points.txt": "\n".join([f"[{GROUP}]", *map(" = ".join, points.items())]),
    }
    site = tmp_path / "site"
    for name, text in (FILES | metadata).items():
        (site / name).parent.mkdir(parents=True, exist_ok=True)
        (site / name).write_text(text)
    monkeypatch.syspath_prepend(site)
    vars(FAMILIES).pop("_all", None)
    yield site
    vars(FAMILIES).pop("_all", None)
    for module in [name for name in sys.modules if name.startswith("colouring")]:
        del sys.modules[module]


def test_the_documented_example_trains_and_can_bundle_its_weights(mvh, site, people):
    assert sum(text.count("\n") for text in FILES.values()) < 100
    assert "No checkpoint is bundled" in mvh("models")
    assert "Train one with `mvh train model=colouring`" in mvh("infer", "model=colouring", status=2)
    assert "grey" in mvh("train", "model=colouring", "preset=test", "out=run")
    assert "psnr_box" in mvh("evaluate", "checkpoint=run")
    mvh("export", "checkpoint=run", f"out={site}/colouring/checkpoint")
    photo = people.test[0].image_file(people.test[0].frames[0], "cam_00")
    assert f"{photo.stem}.png" in mvh("infer", "model=colouring", f"input={photo}")


def test_a_broken_package_spoils_only_its_own_name(mvh, site):
    assert "Repair or uninstall" in mvh("train", "model=broken", status=2)
    assert "absent:ENTRY" in mvh("models")
    assert "model.net.height" in mvh("train", "model=eva_gaussian", "--help")


def test_help_and_mistyped_keys_do_not_import_torch(site):
    calls = [["train", "model=colouring", "--help"], ["train", "model=colouring", "nonsense=1"], ["models"]]
    script = f"import sys; from mvh_models.cli import main; print([main(w) for w in {calls}], 'torch' in sys.modules)"
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=site).stdout
    assert printed.endswith("[0, 2, 0] False\n")
