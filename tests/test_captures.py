import json
import shutil

import cv2
import numpy as np
import OpenEXR
import pytest
import torch
from helpers import edit_calibration
from PIL import Image

import mvh_models as mvh
from mvh_models.io.images import read_image, read_mask

K = np.array([[31.5, 0, 19.8], [0, 31.5, 19.8], [0, 0, 1]])
EXTRINSIC = np.array([[0, -1, 0, 0.1], [0, 0, 1, 1.2], [-1, 0, 0, 2.0]])
PERSON = np.pad(np.ones((20, 10), bool), ((8, 12), (14, 16)))


def write_outfit(root, split, name, fits="smplx_params_new", depths="depths", channels="RGB"):
    """An outfit as MVHumanNet++ lies on disk, with its quirks, written without the package's help."""
    outfit = root / "main_data" / split / name
    folders = [outfit / "images/cam_00", outfit / "masks/cam_00", outfit / "cameras/cam_00", outfit / fits]
    for folder in (*folders, root / "absdepth" / name / depths / "cam_00"):
        folder.mkdir(parents=True)
    np.savez(folders[2] / "camera.npz", intrinsic=K, extrinsic=EXTRINSIC)
    for stem in ("A-2045", "0050", "0025"):
        Image.new("RGB", (40, 40), (255, 0, 0)).save(folders[0] / f"{stem}.jpg")
        soft = np.where(PERSON, 200, 20).astype(np.uint8)
        Image.fromarray(soft).convert("RGBA").save(folders[1] / f"{stem}.png")
        depth = np.where(PERSON, 2.25, -1).astype(np.float16)
        OpenEXR.File({}, {c: depth.copy() for c in channels}).write(str(folder / f"{stem}.exr"))
        sizes = {"betas": 10, "global_orient": 3, "transl": 3, "body_pose": 63, "left_hand_pose": 6, "leye_pose": 3}
        fit = {key: np.full((1, size), np.nan if stem == "0050" else 0.1, np.float32) for key, size in sizes.items()}
        np.savez(folders[3] / f"{stem}.npz", **fit)
    return outfit


@pytest.mark.parametrize("variant", [{}, {"fits": "smplx_params", "depths": "", "channels": "Z"}])
@pytest.mark.parametrize("below", ["", "main_data", "main_data/train", "main_data/train/100001"])
def test_mvhumannet_pp_reads_from_any_level(tmp_path, variant, below):
    write_outfit(tmp_path, "train", "100001", **variant)
    (capture,) = mvh.open_captures(tmp_path / below)
    assert (capture.name, capture.cameras, capture.frames) == ("100001", ("cam_00",), ("0025", "0050", "A-2045"))
    view = capture.view("A-2045", "cam_00")
    torch.testing.assert_close(view.image[:, 0, 0], torch.tensor([1.0, 0, 0]), atol=0.01, rtol=0)
    np.testing.assert_array_equal(view.mask, PERSON)
    np.testing.assert_array_equal(view.depth, PERSON * 2.25)
    np.testing.assert_allclose(view.camera.K, K, rtol=1e-6)
    np.testing.assert_allclose(view.camera.world_to_camera, [*EXTRINSIC, [0, 0, 0, 1]], rtol=1e-6)
    assert capture.up.tolist() == [0, 0, -1]
    assert capture.body("0025").model == "smplx"
    assert capture.body("0050") is None
    assert capture.keypoints3d("0025") is None


def test_depth_can_live_elsewhere_or_be_ignored(tmp_path):
    write_outfit(tmp_path / "set", "train", "100001")
    assert mvh.open_captures(tmp_path / "set", depth="none")[0].view("0025", "cam_00").depth is None
    moved = (tmp_path / "set/absdepth").rename(tmp_path / "other disk")
    assert mvh.open_captures(tmp_path / "set")[0].view("0025", "cam_00").depth is None
    assert mvh.open_captures(tmp_path / "set", depth=moved)[0].view("0025", "cam_00").depth.max() == 2.25
    with pytest.raises(mvh.UserError, match="has no depth"):
        mvh.open_captures(tmp_path / "set", depth=tmp_path)


def test_easymocap_gives_the_same_views_as_the_other_layout(rig, people):
    (capture,) = mvh.open_captures(rig)
    assert capture.cameras == ("01", "02", "03", "04")
    view, original = capture.view("000000", "02"), people.train[0].view("0025", "cam_01")
    assert torch.equal(view.image, original.image)
    assert torch.equal(view.mask, original.mask)
    assert view.depth is None
    torch.testing.assert_close(vars(view.camera), vars(original.camera))
    assert capture.up.tolist() == [0, 0, -1]
    assert mvh.open_captures(rig, up="-y")[0].up.tolist() == [0, -1, 0]


def test_files_as_people_save_them(rig):
    clean = mvh.open_captures(rig)[0].view("000000", "01")
    edit_calibration(rig / "extri.yml", R_01=None)
    for path in rig.glob("*.yml"):
        path.write_bytes(b"\xef\xbb\xbf" + f"# my rig\n{path.read_text()}\n\n".replace("\n", "\r\n").encode())
    (rig / "images/01/000000.png").rename(rig / "images/01/000000.PNG")
    (rig / "mask").rename(rig / "masks")
    for litter in ("images/.DS_Store", "images/01/._000000.png", "images/01/Thumbs.db", "images/notes.txt"):
        (rig / litter).touch()
    (capture,) = mvh.open_captures(rig)
    view = capture.view("000000", "01")
    assert (len(capture.frames), len(capture.cameras)) == (5, 4)
    assert torch.equal(view.image * view.mask, clean.image * clean.mask)
    torch.testing.assert_close(vars(view.camera), vars(clean.camera))


@pytest.mark.parametrize("tag", range(1, 9))
def test_exif_orientation_agrees_with_opencv(tmp_path, tag):
    exif = Image.Exif()
    exif[0x0112] = tag
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (8, 16, 3), np.uint8)).save(tmp_path / "a.jpg", exif=exif)
    np.testing.assert_allclose(read_image(tmp_path / "a.jpg"), cv2.imread(str(tmp_path / "a.jpg"))[..., ::-1], atol=3)


MASKS = {
    "one bit": PERSON,
    "zero and one": PERSON.astype(np.uint8),
    "part labels": (PERSON * np.arange(1, 41).clip(1, 19)).astype(np.uint8),
    "sixteen bits": PERSON.astype(np.uint16) * 65535,
    "red": (PERSON[..., None] * [255, 0, 0]).astype(np.uint8),
    "cut-out": np.dstack([np.full((40, 40, 3), 255), PERSON * 255]).astype(np.uint8),
}


@pytest.mark.parametrize("kind", MASKS)
def test_masks_in_any_encoding(tmp_path, kind):
    Image.fromarray(MASKS[kind]).save(tmp_path / "mask.png")
    np.testing.assert_array_equal(read_mask(tmp_path / "mask.png"), PERSON)


def test_intrinsics_and_mask_follow_the_stored_size(rig):
    before = mvh.open_captures(rig)[0].view("000000", "01")
    Image.fromarray(before.pixels).resize((160, 160)).save(rig / "images/01/000000.png")
    view = mvh.open_captures(rig)[0].view("000000", "01")
    torch.testing.assert_close(view.camera.K[:2], before.camera.K[:2] * 2)
    assert torch.equal(view.mask[::2, ::2], before.mask)
    edit_calibration(rig / "intri.yml", W_01=None, H_01=None)
    with pytest.raises(mvh.UserError, match="Add W_01 and H_01"):
        mvh.open_captures(rig)[0].view("000000", "01")


def test_distortion_is_removed(rig):
    distortion, point = np.array([[-0.25, 0.05, 0.01, -0.01, 0]]), np.array([[0.4, -0.35, 1.0]])
    K = mvh.open_captures(rig)[0].view("000000", "01").camera.K.double().numpy()
    seen = cv2.projectPoints(point, np.zeros(3), np.zeros(3), K, distortion)[0].ravel()
    centres = np.stack(np.meshgrid(np.arange(80), np.arange(80)), -1) + 0.5
    spot = 255 * np.exp(-np.square(centres - seen).sum(-1) / 4)
    Image.fromarray(spot.round().astype(np.uint8)).save(rig / "images/01/000000.png")
    edit_calibration(rig / "intri.yml", dist_01=distortion)
    weight = mvh.open_captures(rig)[0].view("000000", "01").image[0, ..., None].numpy()
    assert np.abs(seen - (K @ point[0])[:2]).max() > 1.5
    np.testing.assert_allclose((weight * centres).sum((0, 1)) / weight.sum(), (K @ point[0])[:2], atol=0.1)


def test_keypoints_are_the_first_25_rows(rig):
    (rig / "keypoints3d").mkdir()
    rows = np.arange(118 * 4).reshape(118, 4)
    (rig / "keypoints3d/000001.json").write_text(json.dumps([{"id": 0, "keypoints3d": rows.tolist()}]))
    (capture,) = mvh.open_captures(rig)
    np.testing.assert_array_equal(capture.keypoints3d("000001"), rows[:25])
    assert capture.keypoints3d("000002") is None


FAULTS = {
    "millimetres": lambda rig: edit_calibration(rig / "extri.yml", T_01=lambda T: T * 1000),
    "needs K_01": lambda rig: edit_calibration(rig / "intri.yml", K_01=None),
    "not a rotation": lambda rig: edit_calibration(rig / "extri.yml", R_01=None, Rot_01=lambda R: -R),
    "Turn the pictures": lambda rig: edit_calibration(rig / "intri.yml", W_01=120),
    "Cannot read the calibration": lambda rig: (rig / "extri.yml").unlink(),
    "too large": lambda rig: (rig / "intri.yml").write_text("#" * 2_000_000),
    "Cannot read the picture": lambda rig: (rig / "mask/01/000000.png").write_bytes(b"\x89PNG"),
    "Make them agree": lambda rig: Image.new("L", (80, 40)).save(rig / "mask/01/000000.png"),
    "megapixels": lambda rig: Image.new("1", (9200, 9200)).save(rig / "images/01/000000.png"),
    "has no frame": lambda rig: (rig / "images/01/000000.png").unlink(),
    "has no camera": lambda rig: shutil.rmtree(rig / "images/01"),
    "No capture was found": lambda rig: [path.unlink() for path in rig.glob("*.yml")],
}


@pytest.mark.parametrize("message", FAULTS)
def test_faults_are_named(rig, message):
    FAULTS[message](rig)
    with pytest.raises(mvh.UserError, match=message):
        mvh.open_captures(rig)[0].view("000000", "01")
