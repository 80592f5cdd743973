import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from test_motion import FILES, LIBRARY, write_bvh, write_poses
from threadpoolctl import threadpool_limits

import mvh_models
from mvh_models.io.makehuman import read_mhclo
from mvh_models.synthetic import dataset
from mvh_models.synthetic.figure import is_skin, template
from mvh_models.synthetic.session import plan_session
from mvh_models.synthetic.settings import SynthSettings
from mvh_models.synthetic.traits import traits

SMALL = ("synth", "outfits=2", "held_out=1", "frames=2", "size=48", "rig=varied")
MAKEHUMAN = Path(__file__).parents[2] / "shared/data/makehuman"


def contents(root):
    files = [path for path in root.rglob("*.*") if path.name != ".lock"]
    return {str(path.relative_to(root)): hashlib.md5(path.read_bytes()).hexdigest() for path in files}


def labels(root, outfit="train/100000"):
    return json.loads((root / "main_data" / outfit / "labels.json").read_text())


def test_a_dataset_has_every_label_and_passes_the_check(mvh, tmp_path):
    assert "made 3" in mvh(*SMALL, "size=48", "clips=3", "out=a")
    captures = mvh_models.open_captures(tmp_path / "a")
    assert [(capture.name, capture.split) for capture in captures] == [
        ("700000", "test"),
        ("100000", "train"),
        ("100001", "train"),
    ]
    assert captures[1].frames == ("0025", "0050", "A-0075")
    first, second, other = (labels(tmp_path / "a", name) for name in ("train/100000", "train/100001", "test/700000"))
    assert first["person"] == second["person"] != other["person"]
    assert first["attributes"]["age"] == second["attributes"]["age"] and first["caption"] != second["caption"]
    assert first["frames"]["A-0075"]["action"] == "a_pose_turn"
    assert len(list(captures[1].folder.glob("clips/*.npz"))) == 4
    assert Image.open(captures[1].folder / "texture.png").size == (48, 48)
    mvh("synth", "outfits=2", "held_out=1", "frames=1", "size=160", "out=b")
    assert "Faults: none" in mvh("check", "data.root=b")


def test_people_are_the_same_after_an_interruption_and_in_worker_processes(mvh, tmp_path, monkeypatch):
    mvh(*SMALL, "out=a", "workers=1")
    before, train = contents(tmp_path / "a"), tmp_path / "a/main_data/train"
    (train / "100000").rename(train / ".partial-0-100000")
    shutil.rmtree(train / "100001")
    monkeypatch.setattr(dataset, "FEW", 1)
    assert "made 2" in mvh(*SMALL, "out=a", "workers=2")
    assert contents(tmp_path / "a") == before
    assert "made 0" in mvh(*SMALL, "out=a")
    mvh(*SMALL, "out=b", "seed=1")
    assert labels(tmp_path / "a")["caption"] != labels(tmp_path / "b")["caption"]


def test_people_do_not_depend_on_the_number_of_threads(tmp_path):
    settings, usual = SynthSettings(outfits=2, frames=2, size=48, rig="varied"), torch.get_num_threads()
    for threads in (1, 5):
        with threadpool_limits(threads):
            torch.set_num_threads(threads)
            dataset.make_outfits(dataset.outfit_folders(tmp_path / str(threads), settings)["train"], settings, 1)
            assert torch.get_num_threads() == threads
        torch.set_num_threads(usual)
    assert contents(tmp_path / "1") == contents(tmp_path / "5")


def test_a_folder_of_other_things_is_left_alone(mvh, tmp_path):
    mvh(*SMALL, "out=a")
    before = contents(tmp_path / "a")
    assert "seed was 0 and is now 1" in mvh(*SMALL, "out=a", "seed=1", status=2)
    assert "holds other files" in mvh(*SMALL, "out=a/main_data", status=2)
    assert contents(tmp_path / "a") == before
    for setting, message in (("motions", "no .bvh"), ("wardrobe", "no MakeHuman")):
        assert message in mvh(*SMALL, "out=c", f"{setting}=missing", status=2)
    assert not (tmp_path / "c").exists()


def test_the_users_motions_are_performed(mvh, tmp_path):
    (tmp_path / "m/CMU").mkdir(parents=True)
    write_bvh(tmp_path / "m/My Bow.BVH", LIBRARY.perform("bow").poses[::5])
    write_poses(tmp_path / "m/CMU/01_poses.npz", FILES["amass.npz"])
    np.savez(tmp_path / "m/CMU/shape.npz", betas=np.zeros(16))
    mvh(*SMALL, "out=a", "motions=m")
    assert {frame["action"] for frame in labels(tmp_path / "a")["frames"].values()} == {
        "My Bow",
        "CMU/01_poses",
        "a_pose_turn",
    }


def write_tunic(folder):
    """A red top that lies 1 cm in front of the trunk's own faces."""
    x, y, _ = template().T
    on_trunk = is_skin() & (np.abs(x) < 0.2) & (y < 0.1) & (y > -0.3)
    used, faces = np.unique(traits().skin_faces[on_trunk[traits().skin_faces].all(1)], return_inverse=True)
    folder.mkdir()
    rows = "\n".join(f"{v} {v} {v} 0.5 0.5 0 0 0 0.1" if v % 2 else str(v) for v in used)
    header = "# A comment\nbasemesh hm08\nobj_file t.obj\nmaterial t.mhmat\nverts 0"
    (folder / "t.mhclo").write_text(f"{header}\n{rows}\n\ndelete_verts\n1355 - 1357 1502\n")
    (folder / "t.obj").write_text(
        "vt 0.5 0.5\n" + "\n".join("f " + " ".join(f"{v + 1}/1" for v in f) for f in faces.reshape(-1, 3))
    )
    (folder / "t.mhmat").write_text("diffuseTexture C:\\Users\\someone\\t.png\n")
    Image.new("RGB", (32, 32), (190, 25, 30)).save(folder / "t.png")
    return used


def test_a_wardrobe_of_one_top_is_worn_with_procedural_trousers(mvh, tmp_path):
    used = write_tunic(tmp_path / "w")
    asset = read_mhclo(tmp_path / "w/t.mhclo")
    assert asset.hidden.tolist() == [1355, 1356, 1357, 1502]
    people = [plan_session(n, SynthSettings(wardrobe=str(tmp_path / "w"))).person for n in range(8)]
    assert all(person.attributes["top"] == "top" and "bottom" in person.attributes for person in people)
    assert "red" in {person.attributes["top_colour"] for person in people}
    gaps = np.linalg.norm(people[0].layers[-1].extras[0].points - people[0].figure.points[used], axis=1)
    np.testing.assert_allclose(gaps, 0.01 * (used % 2), atol=1e-3)
    (tmp_path / "w/t.png").unlink()
    shutil.copytree(tmp_path / "w", tmp_path / "broken")
    assert "t.png" in mvh(*SMALL, "wardrobe=broken", status=2)


@pytest.mark.skipif(not MAKEHUMAN.is_dir(), reason="the MakeHuman samples are not here")
def test_real_assets_are_sorted_and_named():
    worn = [plan_session(n, SynthSettings(wardrobe=str(MAKEHUMAN))).person.attributes for n in range(24)]
    men, women = ({(w["bottom_colour"], w["bottom"]) for w in worn if w["sex"] == sex} for sex in ("man", "woman"))
    assert men == {("blue", "trousers")}
    assert {kind for _, kind in women} == {"skirt", "trousers"}
    assert {w["hair"] for w in worn} == {"short", "bob", "long"}
