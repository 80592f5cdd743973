import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT
from PIL import Image
from scipy.spatial.transform import Rotation

from mvh_models.io.images import read_depth, write_depth

REAL_CAPTURE = ROOT.parent / "shared/data/real_capture"
KEPT = ("cam_00", "cam_03", "cam_05", "cam_08", "cam_11", "cam_14")


@pytest.fixture
def root(adults, tmp_path):
    """One clean outfit with six cameras."""

    def others(folder, names):
        return [name for name in names if name.startswith("cam_") and name not in KEPT]

    shutil.copytree(adults[1].folder, tmp_path / "set/main_data/test/o", ignore=others)
    shutil.copytree(adults[1].depth_folder, tmp_path / "set/absdepth/o/depths", ignore=others)
    return tmp_path / "set"


def file(root, tree, suffix):
    return root / f"main_data/test/o/{tree}/cam_05/0025.{suffix}"


def edit_poses(root, change, cameras=KEPT):
    for camera in cameras:
        path = root / f"main_data/test/o/cameras/{camera}/camera.npz"
        arrays = dict(np.load(path))
        np.savez(path, **arrays | {"extrinsic": change(np.vstack([arrays["extrinsic"], [0, 0, 0, 1]]))[:3]})


def edit_mask(root, value, rows, columns):
    """Set a rectangle, placed from the top of the head."""
    mask = np.array(Image.open(file(root, "masks", "png")))
    top, middle = np.argwhere(mask)[0]
    mask[top + rows[0] : top + rows[1], max(middle + columns[0], 0) : middle + columns[1]] = value
    Image.fromarray(mask).save(file(root, "masks", "png"))


def edit_depth(root, change):
    path = root / "absdepth/o/depths/cam_05/0025.exr"
    write_depth(path, change(read_depth(path)))


def move_body(root):
    path = root / "main_data/test/o/smplx_params_new/0025.npz"
    arrays = dict(np.load(path))
    np.savez(path, **arrays | {"transl": arrays["transl"] + [0.4, 0.3, 0]})


def knocked(pose):
    return Rotation.from_euler("y", 3, degrees=True).as_matrix() @ pose[:3]


PLANTED = {
    "corrupt picture": (lambda root: file(root, "images", "jpg").write_bytes(b"\xff\xd8\xff"), "file", "cam_05"),
    "missing mask": (lambda root: file(root, "masks", "png").unlink(), "missing", "cam_05"),
    "empty mask": (lambda root: edit_mask(root, 0, (0, 999), (-999, 999)), "mask", "cam_05"),
    "lost head": (lambda root: edit_mask(root, 0, (0, 35), (-30, 30)), "mask", "cam_05"),
    "joined coat": (lambda root: edit_mask(root, 255, (0, 40), (0, 60)), "mask", "cam_05"),
    "moved camera": (lambda root: edit_poses(root, knocked, ["cam_05"]), "camera", "cam_05"),
    "millimetres": (lambda root: edit_poses(root, lambda pose: pose * [1, 1, 1, 1000]), "units", "0025"),
    "inverted": (lambda root: edit_poses(root, np.linalg.inv), "extrinsics", "0025"),
    "depth in mm": (lambda root: edit_depth(root, lambda z: z * 1000), "depth", "cam_05"),
    "depth too far": (lambda root: edit_depth(root, lambda z: z * 1.08), "depth", "cam_05"),
    "body elsewhere": (move_body, "body", "0025"),
    "archive": (lambda root: (root / "normal_part1.tar.gz").touch(), "archive", "normal_part1.tar.gz"),
    "no calibration": (lambda root: (root / "main_data/test/o/cameras/cam_05/camera.npz").unlink(), "file", "o"),
}


def faults():
    return json.loads(Path("report/report.json").read_text())["faults"]


def test_clean_data_passes(mvh, root):
    assert "Faults: none" in mvh("check", f"data.root={root}", "out=report")
    assert Image.open("report/sheet.png").size == (6 * 256, 256)


@pytest.mark.parametrize("name", PLANTED)
def test_a_planted_fault_is_found_and_nothing_else_is_blamed(mvh, root, name):
    plant, kind, where = PLANTED[name]
    plant(root)
    mvh("check", f"data.root={root}", "out=report", status=1)
    assert faults()[0]["kind"] == kind
    assert {fault["where"].rpartition("/")[2] for fault in faults()} == {where}


def test_a_download_that_is_still_in_pieces(mvh, tmp_path):
    (tmp_path / "main_data_part1.tar.gz").touch()
    assert "cat main_data_part* | tar" in mvh("check", "data.root=.", status=1)


@pytest.mark.skipif(not REAL_CAPTURE.is_dir(), reason="the real capture is not part of the repository")
def test_the_lab_coat_in_the_real_masks_is_found(mvh):
    mvh("check", f"data.root={REAL_CAPTURE}", "out=report", status=1)
    assert {fault["kind"] for fault in faults()} == {"mask"}
    assert {f"real_capture/0000{n}5/cam01" for n in range(5)} <= {fault["where"] for fault in faults()}
