"""A family from another package, installed by putting it and its metadata on the path."""

import re
import shutil
import subprocess
import sys

import pytest
from helpers import ROOT, TEST_RUN

from mvh_models.zoo.registry import FAMILIES

SETTINGS = (
    """from mvh_models.families.eva_gaussian.settings import EvaRequest as MyRequest, EvaSettings as MySettings"""
)
FAMILY = """from mvh_models.families.eva_gaussian.family import EvaGaussian as MyModel"""
POINTS = "[mvh_models.families]\nmy_model = my_package:ENTRY\nbroken = absent:ENTRY\neva_gaussian = absent:ENTRY\n"


@pytest.fixture
def site(tmp_path, monkeypatch):
    example = re.search(r"```python\n(# my_package.*?)```", (ROOT / "docs/architecture.md").read_text(), re.DOTALL)[1]
    site = tmp_path / "site"
    for name, text in {
        "my_package/__init__.py": example,
        "my_package/settings.py": SETTINGS,
        "my_package/family.py": FAMILY,
        "my_package-1.dist-info/METADATA": "Name: my-package\nVersion: 1\n",
        "my_package-1.dist-info/entry_points.txt": POINTS,
    }.items():
        (site / name).parent.mkdir(parents=True, exist_ok=True)
        (site / name).write_text(text)
    shutil.copy(ROOT / "configs/model/eva_gaussian.yaml", site / "my_package/presets.yaml")
    monkeypatch.syspath_prepend(site)
    vars(FAMILIES).pop("_all", None)
    yield site
    vars(FAMILIES).pop("_all", None)
    for module in [name for name in sys.modules if name.startswith("my_package")]:
        del sys.modules[module]


def test_the_documented_example_trains_and_can_bundle_its_weights(mvh, site):
    assert "No checkpoint is bundled" in mvh("models")
    assert "Train one with `mvh train model=my_model`" in mvh("infer", "model=my_model", status=2)
    mvh(*(word.replace("eva_gaussian", "my_model") for word in TEST_RUN), "train.steps=2", "out=run")
    mvh("export", "checkpoint=run", f"out={site}/my_package/checkpoint")
    assert "gaussians.ply" in mvh("infer", "model=my_model", "size=64", "video_frames=2")


def test_a_broken_package_spoils_only_its_own_name(mvh, site):
    assert "Repair or uninstall" in mvh("train", "model=broken", status=2)
    assert "absent:ENTRY" in mvh("models")
    assert "model.net.height" in mvh("train", "model=eva_gaussian", "--help")


def test_help_and_mistyped_keys_do_not_import_torch(site):
    calls = [["train", "model=my_model", "--help"], ["train", "model=my_model", "nonsense=1"], ["models"]]
    script = f"import sys; from mvh_models.cli import main; print([main(w) for w in {calls}], 'torch' in sys.modules)"
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=site).stdout
    assert printed.endswith("[0, 2, 0] False\n")
