"""One scene, written in each layout from that layout's description, must read back the same."""

import errno
import json
import pickle
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from scipy.spatial.transform import Rotation

import mvh_models as mvh
from mvh_models.data import capture as capture_module
from mvh_models.data.splits import split_captures

WIDTH, HEIGHT = 256, 188
K = np.array([[150.0, 0, 129], [0, 151, 93], [0, 0, 1]])
R = Rotation.from_euler("xyz", [80, 5, 20], degrees=True).as_matrix()
T = np.array([0.1, -0.2, 2.4])
MASK = np.pad(np.ones((100, 60), np.uint8), ((40, 48), (90, 106)))
PLANE = np.array([0.08, -0.05, 0.4])
"""The surface is the points p of the camera's frame with PLANE . p = 1."""
RNG = np.random.default_rng(0)
RH, TH, BETAS, POSE = (RNG.normal(0, spread, (1, n)) for spread, n in ((1, 3), (1, 3), (1, 10), (0.2, 84)))
EASYMOCAP_FIT = {"id": 0, "Rh": RH, "Th": TH, "shapes": BETAS, "poses": np.hstack([np.zeros((1, 3)), POSE])}


def depth_of_plane(K, width, height, plane=PLANE):
    x, y = np.meshgrid(np.arange(width) + 0.5, np.arange(height) + 0.5)
    return 1 / (np.dstack([x, y, np.ones_like(x)]) @ np.linalg.inv(K).T @ plane)


def opencv(K):
    return K - [[0, 0, 0.5], [0, 0, 0.5], [0, 0, 0]]


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".json":
        path.write_text(json.dumps(content, default=np.ndarray.tolist))
    elif path.suffix == ".pkl":
        path.write_bytes(pickle.dumps(content))
    elif path.suffix == ".npy":
        np.save(path, content)
    elif path.suffix == ".npz":
        np.savez(path, **content)
    else:
        Image.fromarray(content).save(path)


PICTURE = np.full((HEIGHT, WIDTH, 3), 128, np.uint8)


def mvhumannet(root, calibrated=(4096, 3000), key="1_CC32871A059.png", scale=120 / 65, suffix="_lr"):
    folder, camera = root / "100001", key[:-4].split("_")[-1]
    full = K * [[calibrated[0] / WIDTH], [calibrated[1] / HEIGHT], [1]]
    put(folder / "camera_intrinsics.json", {"intrinsics": opencv(full), "dist": []})
    put(folder / "camera_extrinsics.json", {key: {"rotation": R, "translation": T * 1000 / scale}})
    put(folder / "camera_scale.pkl", scale)
    put(folder / f"images{suffix}/{camera}/0380_img.jpg", PICTURE)
    put(folder / f"fmask{suffix}/{camera}/0380_img_fmask.png", np.kron(MASK, np.full((2, 2), 255, np.uint8)))
    put(folder / "smplx/smpl/000075.json", [EASYMOCAP_FIT])
    put(folder / "smplx/keypoints3d/000075.json", [{"id": 0, "keypoints3d": np.ones((118, 4))}])
    return "0380", camera


def zju(root, picture="Camera_B1/000007.jpg", number=7):
    folder = root / "CoreView_377"
    cameras = {"K": [opencv(K)], "D": [np.zeros((5, 1))], "R": [R], "T": [T[:, None] * 1000]}
    put(folder / "annots.npy", {"cams": cameras, "ims": [{"ims": [picture]}]})
    put(folder / picture, PICTURE)
    put((folder / "mask_cihp" / picture).with_suffix(".png"), MASK * 13)
    put(folder / f"new_params/{number}.npy", EASYMOCAP_FIT | {"poses": EASYMOCAP_FIT["poses"][:, :72]})
    return f"{number:06d}", picture.split("/")[0]


def zju_313(root):
    return "0001", zju(root, "Camera (1)/CoreView_313_Camera_(1)_0001_2019-08-23_16-08-50.592.jpg", 1)[1]


def humman(root, name="p000455_a000986"):
    folder = root / name
    turn, shift = Rotation.from_euler("x", 6, degrees=True).as_matrix(), np.array([0.03, 0.002, -0.004])
    depth_K = np.array([[110.0, 0, 80], [0, 110, 72], [0, 0, 1]])
    plane = turn @ PLANE / (1 + turn @ PLANE @ shift)
    cameras = {"kinect_color_000": {"K": opencv(K), "R": R, "T": T}}
    cameras["kinect_depth_000"] = {"K": opencv(depth_K), "R": turn @ R, "T": turn @ T + shift}
    put(folder / "cameras.json", cameras)
    put(folder / "kinect_color/kinect_000/000006.png", PICTURE)
    put(folder / "kinect_mask/kinect_000/000006.png", np.full_like(MASK, 255))
    put(folder / "kinect_mask_manual/kinect_000/000006.png", MASK * 255)
    millimetres = (1000 * depth_of_plane(depth_K, 160, 144, plane)).round().astype(np.uint16)
    put(folder / "kinect_depth/kinect_000/000006.png", millimetres)
    fit = {"betas": BETAS[0], "body_pose": POSE[0, :69], "global_orient": RH[0], "transl": TH[0]}
    put(folder / "smpl_params/000006.npz", fit)
    return "000006", "kinect_000"


def thuman(root, split="val", name="0004_003"):
    put(root / split / "img" / name / "2.jpg", PICTURE)
    put(root / split / "img" / name / "2_hr.jpg", PICTURE)
    put(root / split / "mask" / name / "2.png", np.dstack([MASK * 255] * 3))
    put(root / split / "depth" / name / "2.png", (MASK * 32768.0 / depth_of_plane(K, WIDTH, HEIGHT)).astype(np.uint16))
    put(root / split / "parm" / name / "2_intrinsic.npy", K)
    put(root / split / "parm" / name / "2_extrinsic.npy", np.column_stack([R, T]))
    return "0", "2"


@pytest.mark.parametrize("write", [mvhumannet, zju, zju_313, humman, thuman])
def test_cameras_masks_and_depth_read_back(tmp_path, write):
    frame, camera = write(tmp_path)
    (capture,) = mvh.open_captures(tmp_path)
    assert (tuple(capture.frames), tuple(capture.cameras)) == ((frame,), (camera,))
    view = capture.view(frame, camera)
    points = RNG.normal(0, 0.3, (20, 3))
    expected = cv2.projectPoints(points, cv2.Rodrigues(R)[0], T, K, None)[0][:, 0]
    np.testing.assert_allclose(view.camera.project(torch.tensor(points).float())[0], expected, atol=0.005)
    np.testing.assert_array_equal(view.mask, MASK)
    if write in (humman, thuman):
        np.testing.assert_allclose(view.depth, MASK * depth_of_plane(K, WIDTH, HEIGHT), atol=1e-3)
    else:
        assert view.depth is None


def test_the_24_camera_rig_is_told_by_its_intrinsics(tmp_path):
    frame, camera = mvhumannet(tmp_path, (2448, 2048), "0_1_22327091.png", 100 / 65, suffix="")
    put(tmp_path / f"100001/images/{camera}/0380_img.jpg", np.zeros((1024, 1224, 3), np.uint8))
    put(tmp_path / f"100001/fmask/{camera}/0380_img_fmask.png", np.zeros((1024, 1224), np.uint8))
    view = mvh.open_captures(tmp_path)[0].view(frame, "22327091")
    np.testing.assert_allclose(view.camera.K, K * [[1224 / WIDTH], [1024 / HEIGHT], [1]], rtol=1e-6)
    np.testing.assert_allclose(view.camera.translation, T, rtol=1e-6)


def on_open_body(params):
    """The open body has SMPL-X's skeleton, which is all that these conventions touch."""
    return mvh.load_body()(replace(params, model="open", body_pose=params.body_pose[:, :63]))


@pytest.mark.parametrize(("write", "model"), [(mvhumannet, "smplx"), (zju, "smpl")])
def test_easymocap_fits_turn_about_the_origin(tmp_path, write, model):
    frame, _ = write(tmp_path)
    params = mvh.open_captures(tmp_path)[0].body(frame)
    assert params.model == model
    np.testing.assert_allclose(params.body_pose[0, :63], POSE[0, :63], atol=1e-6)
    unplaced = on_open_body(replace(params, global_orient=torch.zeros(1, 3), transl=torch.zeros(1, 3), anchor="smplx"))
    expected = Rotation.from_rotvec(RH[0]).apply(unplaced.vertices[0].numpy()) + TH
    np.testing.assert_allclose(on_open_body(params).vertices[0], expected, atol=1e-5)


def test_mvhumannet_annotations_join_by_frame_number(tmp_path):
    mvhumannet(tmp_path)
    matrices = torch.tensor(Rotation.from_rotvec(POSE[0, :72].reshape(24, 3)).as_matrix()).float()[None]
    fit = {"global_orient": matrices[:, :1], "body_pose": matrices[:, 1:], "betas": torch.tensor(BETAS).float()}
    put(tmp_path / "100001/smpl_param/000075.pkl", fit | {"transl": None, "joints": torch.full((1, 45, 3), 0.7)})
    (capture,) = mvh.open_captures(tmp_path)
    np.testing.assert_allclose(capture.body("0380").right_hand_pose[0], POSE[0, 69:75], atol=1e-6)
    smpl = capture.body("0380", "smpl")
    np.testing.assert_allclose(smpl.body_pose[0], POSE[0, 3:72], atol=1e-5)
    np.testing.assert_allclose(on_open_body(smpl).joints[0, 0], [0.7] * 3, atol=1e-5)
    assert capture.keypoints3d("0380").shape == (25, 4)
    assert capture.body("0385") is capture.body("0385", "smpl") is capture.keypoints3d("0385") is None


def test_a_pickle_nested_in_a_tensor_cannot_run_code(tmp_path):
    class Inner:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    class Outer:
        def __reduce__(self):
            return torch.storage._load_from_bytes, (pickle.dumps(Inner(), 2),)

    mvhumannet(tmp_path)
    put(tmp_path / "100001/smpl_param/000075.pkl", {"betas": Outer()})
    with pytest.raises(mvh.UserError, match=r"000075\.pkl"):
        mvh.open_captures(tmp_path)[0].body("0380", "smpl")
    assert not (tmp_path / "ran").exists()


def split_names(captures):
    return [sorted(capture.name for capture in part) for part in vars(split_captures(captures)).values()]


def test_a_scans_pairs_stay_in_one_split(tmp_path):
    for split, name in (("train", "0001_000"), ("train", "0002_000"), ("train", "0002_001"), ("val", "0000_000")):
        thuman(tmp_path, split, name)
    assert split_names(mvh.open_captures(tmp_path)) == [["0001_000"], ["0002_000", "0002_001"], ["0000_000"]]


@pytest.mark.parametrize(
    "table",
    ["a,Anna\nc,Anna\n", '\ufeffWho wears what\r\n\r\nOutfit;Person\r\nA; anna;\r\n;;\r\n"c";ANNA \r\n', "a\t1\nc\t1"],
)
def test_a_table_of_persons_keeps_their_outfits_together(tmp_path, table):
    for name in "abc":
        humman(tmp_path / "set", name)
    (tmp_path / "persons.csv").write_text(table, encoding="utf-8")
    assert split_names(mvh.open_captures(tmp_path / "set")) == [["a"], ["b"], ["c"]]
    assert split_names(mvh.open_captures(tmp_path / "set", persons=tmp_path / "persons.csv")) == [["a", "c"], [], ["b"]]
    for bad, message in (("x,Anna", "names none"), ("a,Anna\na,Ben", "Line 2")):
        (tmp_path / "persons.csv").write_text(bad)
        with pytest.raises(mvh.UserError, match=message):
            mvh.open_captures(tmp_path / "set", persons=tmp_path / "persons.csv")


def test_a_passing_read_error_is_tried_again(tmp_path, monkeypatch):
    frame, camera = zju(tmp_path)
    real, errors = Image.open, [OSError(errno.ESTALE, "stale"), OSError(errno.EIO, "input/output")]

    def flaky(path):
        if errors:
            raise errors.pop()
        return real(path)

    monkeypatch.setattr(Image, "open", flaky)
    monkeypatch.setattr(capture_module, "RETRY_SECONDS", (0, 0, 0))
    assert mvh.open_captures(tmp_path)[0].view(frame, camera).mask.sum() == MASK.sum()
    assert not errors
