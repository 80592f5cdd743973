"""Normals, captions, 2D keypoints and the sidecar, in files written from their descriptions."""

import os

import cv2
import numpy as np
import pytest
from helpers import edit_calibration
from test_captures import PERSON, write_outfit
from test_layouts import HEIGHT, WIDTH, mvhumannet, put, split_names

from mvh_models import UserError, open_captures
from mvh_models.config import DataSettings
from mvh_models.data.views import DEPTH_PROBES
from mvh_models.engine.datasets import open_splits, require_released
from mvh_models.engine.recipe import resolve
from mvh_models.families.eva_gaussian.dataset import TrainingViews
from mvh_models.families.eva_gaussian.settings import EvaSettings

POINTS = np.column_stack([np.linspace(0.2, 0.8, 25), np.linspace(0.9, 0.1, 25), np.full(25, 0.75)])
"""In picture widths and heights."""


@pytest.mark.parametrize("inner", ["normal", ""])
def test_normals_come_in_opencv_axes(tmp_path, inner):
    write_outfit(tmp_path / "set", "train", "100001")
    right_up_towards_us = np.array([0.48, 0.6, 0.64])
    picture = np.full((40, 40, 3), (0.9 * right_up_towards_us + 1) * 127.5).round().astype(np.uint8)
    put(tmp_path / "set/normal/100001" / inner / "cam_00/0025.jpg", picture)
    (capture,) = open_captures(tmp_path / "set")
    normals = capture.normals("0025", "cam_00")
    np.testing.assert_allclose(normals, np.array([0.48, -0.6, -0.64])[:, None, None] * PERSON, atol=0.015)
    np.testing.assert_allclose(normals.norm(dim=0), PERSON, atol=1e-6)
    assert capture.normals("0050", "cam_00") is None
    assert open_captures(tmp_path / "set", normals="none")[0].normals("0025", "cam_00") is None
    moved = (tmp_path / "set/normal").rename(tmp_path / "other disk")
    assert open_captures(tmp_path / "set")[0].normals("0025", "cam_00") is None
    assert open_captures(tmp_path / "set", normals=moved)[0].normals("0025", "cam_00").equal(normals)
    with pytest.raises(UserError, match="has no normals"):
        open_captures(tmp_path / "set", normals=tmp_path)


@pytest.mark.parametrize("write", [mvhumannet, lambda root: write_outfit(root, "test", "100001")])
def test_captions_serve_both_releases(tmp_path, write):
    write(root := tmp_path / "set")
    assert open_captures(root)[0].caption is None
    put(root / "textual_description/text_description_24.json", {"200001": "Another."})
    file = root / "textual_description/text_description_48.json"
    file.write_text('{"100001": " This man wears  a\u00a0béret.\\n"}', encoding="utf-8")
    assert open_captures(root)[0].caption == "This man wears a béret."
    assert open_captures(root, captions="none")[0].caption is None
    moved = file.parent.rename(tmp_path / "texts")
    for place in (moved, moved / file.name):
        assert open_captures(root, captions=place)[0].caption == "This man wears a béret."
    for place in (moved / "text_description_24.json", tmp_path / "nowhere"):
        with pytest.raises(UserError, match="has no captions"):
            open_captures(root, captions=place)
    put(tmp_path / "list.json", ["100001"])
    with pytest.raises(UserError, match=r"Cannot read .*list\.json"):
        open_captures(root, captions=tmp_path / "list.json")


@pytest.mark.parametrize("part", ["depth", "normals", "captions"])
def test_the_paper_recipe_asks_for_what_was_released(tmp_path, part):
    write_outfit(tmp_path, "train", "100001")
    (tmp_path / "absdepth").rename(tmp_path / "hidden")
    require_released(open_captures(tmp_path), [part], DataSettings(**{part: "none"}))
    with pytest.raises(UserError, match=f"data.{part}=none"):
        require_released(open_captures(tmp_path), [part], DataSettings())
    (tmp_path / "hidden").rename(tmp_path / "absdepth")
    put(tmp_path / "normal/100001/normal/cam_00/0025.jpg", np.zeros((40, 40, 3), np.uint8))
    put(tmp_path / "textual_description/all.json", {"100001": "A man."})
    require_released(open_captures(tmp_path), [part], DataSettings())
    words = {"model": "eva_gaussian", f"data.{part}": str(tmp_path), "out": str(tmp_path / "run")}
    assert f"data.{part}=PATH" in resolve(words)[0].command()


@pytest.mark.parametrize("kind", ["annots", "openpose"])
def test_mvhumannet_keypoints_are_scaled_from_the_calibrated_size(tmp_path, kind):
    frame, camera = mvhumannet(tmp_path)
    assert open_captures(tmp_path)[0].keypoints2d(frame, camera) is None
    stored = POINTS * [4096, 3000, 1] - [0.5, 0.5, 0]
    stored[3] = 0
    annots = {"width": 4096, "height": 3000, "annots": [{"personID": 0, "keypoints": stored}] * (kind == "annots")}
    put(tmp_path / f"100001/annots/{camera}/0380_img.json", annots)
    if kind == "openpose":
        people = [{"pose_keypoints_2d": (stored * factor).ravel()} for factor in (0.1, 1)]
        put(tmp_path / f"100001/openpose/{camera}/0380_img_keypoints.json", {"people": people})
    expected = POINTS * [WIDTH, HEIGHT, 1] * (np.arange(25) != 3)[:, None]
    np.testing.assert_allclose(open_captures(tmp_path)[0].keypoints2d(frame, camera), expected, atol=1e-4)


def test_easymocap_keypoints_lose_the_distortion_as_the_picture_does(rig):
    distortion = np.array([[-0.25, 0.05, 0.01, -0.01, 0]])
    edit_calibration(rig / "intri.yml", dist_01=distortion)
    K = open_captures(rig)[0].view("000000", "01").camera.K.double().numpy()
    rays = np.column_stack([POINTS[:, :2] * 80, np.ones(25)]) @ np.linalg.inv(K).T
    seen = cv2.projectPoints(rays, np.zeros(3), np.zeros(3), K, distortion)[0][:, 0]
    annots = [{"keypoints": np.column_stack([2 * seen - 0.5, POINTS[:, 2]])}]
    put(rig / "annots/01/000000.json", {"width": 160, "height": 160, "annots": annots})
    np.testing.assert_allclose(open_captures(rig)[0].keypoints2d("000000", "01"), POINTS * [80, 80, 1], atol=0.05)
    put(rig / "annots/01/000000.json", {"width": 160, "height": 90, "annots": annots})
    with pytest.raises(UserError, match="another shape"):
        open_captures(rig)[0].keypoints2d("000000", "01")


def test_the_sidecar_gives_labels(tmp_path):
    outfit = write_outfit(tmp_path, "train", "100001")
    (bare,) = open_captures(tmp_path)
    assert bare.caption is bare.action("0025") is bare.keypoints2d("0025", "cam_00") is None
    frames = {"0025": {"action": "wave", "clip": "00", "clip_frame": 37}}
    labels = {"format_version": 1, "person": "p050000", "caption": "A  woman.", "attributes": {}, "frames": frames}
    put(outfit / "labels.json", labels)
    put(tmp_path / "textual_description/all.json", {"100001": "A real person with the same number."})
    joints = np.arange(100, dtype=np.float32).reshape(25, 4)
    arrays = {"keypoints3d": joints, "cameras": ["cam_01", "cam_00"], "keypoints2d": np.stack([0 * POINTS, POINTS])}
    put(outfit / "labels/0025.npz", arrays)
    (capture,) = open_captures(tmp_path)
    assert (capture.person, capture.caption, capture.action("0025")) == ("p050000", "A woman.", "wave")
    np.testing.assert_array_equal(capture.keypoints3d("0025"), joints)
    np.testing.assert_allclose(capture.keypoints2d("0025", "cam_00"), POINTS, rtol=1e-6)
    assert capture.action("0050") is capture.keypoints3d("0050") is capture.keypoints2d("0025", "cam_02") is None
    put(outfit / "labels.json", labels | {"format_version": 2})
    with pytest.raises(UserError, match="format_version 2"):
        open_captures(tmp_path)[0].action("0025")


def test_the_sidecar_keeps_a_person_in_one_split(tmp_path):
    for name, person in zip("abc", ("p1", "p2", "p1"), strict=True):
        put(write_outfit(tmp_path, "train", name) / "labels.json", {"format_version": 1, "person": person})
    assert split_names(open_captures(tmp_path)) == [["a", "c"], [], ["b"]]


def test_outfits_of_one_name_still_find_their_depth(tmp_path):
    for copy in ("first", "second"):
        write_outfit(tmp_path / copy, "train", "100001")
    assert [capture.view("0025", "cam_00").depth.max() for capture in open_captures(tmp_path)] == [2.25, 2.25]


def test_opening_lists_no_outfit_and_training_only_a_sample(tmp_path, monkeypatch):
    for number in range(2 * DEPTH_PROBES):
        for folder in ("main_data/train/{}/images", "main_data/train/{}/cameras", "absdepth/{}/depths/cam_00"):
            (tmp_path / folder.format(number)).mkdir(parents=True)
    listed = []
    for name in ("listdir", "scandir"):
        real = getattr(os, name)
        monkeypatch.setattr(os, name, lambda path, real=real: listed.append(path) or real(path))
    train = open_splits(DataSettings(root=str(tmp_path))).train
    assert len(listed) == 3
    assert f"{DEPTH_PROBES} of {DEPTH_PROBES} sampled outfits" in TrainingViews(train, EvaSettings()).notes[0]
    assert sum("depth_folder" in vars(capture) for capture in train) == DEPTH_PROBES
