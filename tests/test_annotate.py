import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from helpers import ROOT, finish, launch
from PIL import Image

import mvh_models
from benchmarks.studio import performance, ring, write_take
from mvh_models.annotate import masks
from mvh_models.annotate.expectation import Expectation, Room
from mvh_models.annotate.settings import Estimators
from mvh_models.data.pose_files import read_pose_file
from mvh_models.io.video import Video, write_video

POSE2SIM = ROOT.parent / "shared/data/pose2sim"
STARTS = (3, 0, 5, 3)


@pytest.fixture(scope="module")
def take(tmp_path_factory):
    points = performance("jump").keypoints
    return write_take(tmp_path_factory.mktemp("take") / "my take é", ring(), points, STARTS), points


def segment_like_the_body(self, pixels, body, room):
    return body.beyond < 0.01, ["lacks a part of the body"] * (abs(int(pixels[0, 0, 0]) - 20) < 3)


def test_one_command_makes_a_capture_and_continues_it(mvh, take, monkeypatch):
    (words, points), calls = take, []
    Path("actions.csv").write_text("Take 2\n\nFirst;Last;Action\n0;19;Jump high\n", encoding="utf-8-sig")
    words = ["annotate", *words, "every=20", "a_pose=7", "actions=actions.csv", "caption=a man, in ${red}", "out=a"]

    def interrupted(*given):
        calls.append(1)
        if len(calls) == 6:
            raise KeyboardInterrupt
        return segment_like_the_body(*given)

    monkeypatch.setattr(masks.Segmenter, "__call__", interrupted)
    assert "offsets=0,3,-2,0" in mvh(*words, status=130)
    assert "every was 20 and is now 10" in mvh(*[word.replace("every=20", "every=10") for word in words], status=2)
    printed = mvh(*words, "depth=true", "surfels.count=2000", "surfels.steps=2", "surfels.size=32")
    (capture,) = mvh_models.open_captures("a")
    assert "align" not in printed and len(calls) == 1 + 4 * len(capture.frames)
    assert "4 of" in printed and len(list(Path("a/review").glob("*.jpg"))) == 4
    assert {"000000", "A-000007", "000020"} <= set(capture.frames) and capture.up.tolist() == [0, 0, -1]
    assert (capture.caption, capture.action("A-000007"), capture.action("000020")) == (
        "a man, in ${red}",
        "Jump high",
        None,
    )
    np.testing.assert_allclose(capture.keypoints3d("000020")[[0, 4, 11, 21], :3], points[25, [0, 4, 11, 21]], atol=1e-3)
    for name in capture.cameras:
        view = capture.view("000020", name)
        assert view.pixels.mean() == pytest.approx(100, abs=2)
        assert (view.depth > 0).sum() > 0.7 * view.mask.sum()
        assert capture.normals("000020", name)[2, view.mask].mean() < -0.4
    assert read_pose_file(Path("a/smplx_params/000020.npz")).up == "-z"
    assert Path("a/overlay.mp4").stat().st_size
    mvh("check", "data.root=a")


def test_two_processes_give_what_one_does(mvh, take, tmp_path):
    words = [*take[0], "every=10", "until=triangulate"]
    mvh("annotate", *words, "out=one")
    script = tmp_path / "annotate.py"
    script.write_text("import sys\nfrom mvh_models.cli import main\nsys.exit(main(['annotate', *sys.argv[1:]]))")
    finish(launch(script, *words, f"out={tmp_path / 'two'}", ranks=2))
    one, two = ({p.relative_to(out): p.read_bytes() for p in Path(out).rglob("[!.]*.*")} for out in ("one", "two"))
    assert one == two and not Path("one/mask").exists()


def test_mistakes_are_named_before_any_work(mvh, take, tmp_path):
    videos, calibration, keypoints = take[0]
    words = ["annotate", videos, calibration, keypoints, "out=a"]
    assert "Use skeleton=body_25b" in mvh(*words, "skeleton=body_25", status=2)
    assert "needs the steps before it" in mvh(*words, "only=fit", status=2)
    Path("actions.csv").write_text("0,10,walk\n10,20,run\n")
    assert "Line 2" in mvh(*words, "actions=actions.csv", status=2)
    assert "not a calibration" in mvh("annotate", videos, "calibration=actions.csv", keypoints, "out=a", status=2)
    assert "holds other files" in mvh(*words[:-1], "out=.", status=2)
    copy = Path(shutil.copytree(videos.partition("=")[2], tmp_path / "videos"))
    for size, fps, message in (((160, 200), 25, "another shape"), ((200, 160), 30, "drift")):
        write_video(copy / "cam02.mp4", Video([np.zeros((*size, 3), np.uint8)] * 40, fps))
        assert message in mvh("annotate", f"videos={copy}", *words[2:], status=2)
    for name in ("cam02", "cam03", "cam04"):
        (copy / f"{name}.mp4").unlink()
    assert "holds 1 videos" in mvh("annotate", f"videos={copy}", *words[2:], status=2)
    assert not Path("a").exists()


def test_body_25_is_told_from_body_25b(mvh, tmp_path):
    words = write_take(tmp_path / "take", ring(2, spread=180), performance("stand").keypoints[:2], (0, 0), "body_25")
    assert "Use skeleton=body_25." in mvh("annotate", *words, "skeleton=body_25b", "out=a", status=2)


def test_algorithm_one_keeps_the_largest_part_and_fills_only_small_holes():
    mask = np.zeros((40, 40), bool)
    mask[0:30, 0:30] = mask[34:38, 34:38] = True
    mask[4:6, 4:6] = mask[12:24, 12:24] = False
    kept = masks.largest_part(mask, 10)
    assert kept[4:6, 4:6].all() and not kept[12:24, 12:24].any() and kept.sum() == 900 - 144


def test_what_the_room_shows_is_cut_off_and_a_missing_head_is_asked_for_again(monkeypatch):
    rows, columns = np.mgrid[:200, :200]

    def standing_at(middle):
        beyond = np.maximum(abs(columns - middle) - 15, abs(rows - 100) - 80).astype("f") / 100
        pixels = np.where(beyond[..., None] < 0.05, 40, 200).astype(np.uint8).repeat(3, 2)
        return pixels, Expectation(beyond, 100, np.array([[middle, 100.0]]), np.argwhere(beyond < 0)[:, ::-1], 0)

    pixels, body = standing_at(50)
    person, coat = body.beyond < 0.05, (abs(columns - 80) < 15) & (abs(rows - 90) < 30)
    answers = iter([[(person & (rows > 50)) | coat], [person & (rows <= 50)]])
    segmenter = masks.Segmenter(Estimators(), torch.device("cpu"))
    segmenter.sam = tiny_sam()
    monkeypatch.setattr(segmenter, "_prompted", lambda *given: next(answers, [given[-1]]))  # Then it changes nothing.
    mask, doubts = segmenter(pixels, body, Room([(pixels, body), standing_at(160)]))
    assert mask[25, 50] and mask[100, 68] and not mask[90, 75:].any() and not doubts


def tiny_sam():
    vision = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1, "image_size": 64, "mlp_dim": 16}
    config = transformers.SamConfig(
        vision_config=vision | {"output_channels": 32, "num_pos_feats": 16, "global_attn_indexes": [0]},
        prompt_encoder_config={"hidden_size": 32, "image_size": 64},
        mask_decoder_config={"hidden_size": 32, "mlp_dim": 16, "num_attention_heads": 1},
    )
    return transformers.SamModel(config).eval().requires_grad_(False)


def test_estimators_load_through_transformers(mvh, take, tmp_path):
    torch.manual_seed(0)
    tiny_sam().save_pretrained("sam")
    words = ["annotate", *take[0], "every=100", "offsets=0,3,-2,0", "out=a"]
    assert "nobody/nothing" in mvh(*words, "estimators.segmenter=nobody/nothing", status=2)
    mvh(*words, "estimators.segmenter=./sam")
    assert Image.open("a/mask/cam04/000000.png").size == (160, 200)

    small = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
    backbone = transformers.VitPoseBackboneConfig(**small, image_size=[64, 48], out_indices=[1])
    transformers.VitPoseForPoseEstimation(
        transformers.VitPoseConfig(backbone_config=backbone, num_labels=17)
    ).save_pretrained("pose")
    detector = transformers.YolosForObjectDetection(
        transformers.YolosConfig(**small, patch_size=64, num_detection_tokens=2, id2label={0: "Person"})
    )
    detector.class_labels_classifier.layers[-1].bias.data[0] = 9
    detector.save_pretrained("boxes")
    words = ["annotate", *take[0][:2], "every=100", "offsets=0,0,0,0", "out=b"]
    assert "keypoints=DIR" in mvh(*words, "estimators.detector=nobody/nothing", status=2)
    assert "No two cameras agree" in mvh(*words, "estimators.detector=./boxes", "estimators.pose=./pose", status=2)
    assert np.shape(json.loads(next(Path("b/work/people").glob("cam01-*/000000.json")).read_text())) == (2, 25, 3)


@pytest.mark.skipif(not POSE2SIM.is_dir(), reason="Pose2Sim's sample is not here")
def test_real_keypoints_match_pose2sims_triangulation(mvh):
    given = {"videos": "videos", "calibration": "Calib_qualisys.toml", "keypoints": "pose"}
    words = [f"{key}={POSE2SIM / name}" for key, name in given.items()]
    mvh("annotate", *words, "skeleton=body_25b", "every=10", "until=fit", "out=a")
    (capture,) = mvh_models.open_captures("a")
    table = np.loadtxt(next(POSE2SIM.glob("pose-3d/*.trc")), skiprows=5)[:, 2:].reshape(-1, 21, 3)[..., [2, 0, 1]]
    ours = np.stack(
        [
            capture.keypoints3d(frame)[[9, 10, 11, 22, 23, 24, 12, 13, 14, 19, 20, 21, 0, 2, 3, 4, 5, 6, 7]]
            for frame in capture.frames
        ]
    )
    assert np.median(np.linalg.norm(ours[..., :3] - np.delete(table[::10], [12, 13], 1), axis=-1)) < 0.01
    fit = json.loads(Path("a/work/fit.json").read_text())["result"]
    assert fit["error_mm"] < 30 and fit["least_bend"] > 0
    assert read_pose_file(Path("a/smplx_params/000000.npz")).up == "z"
