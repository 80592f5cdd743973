from pathlib import Path

import torch
from helpers import surface_points, write_easymocap

import mvh_models
from mvh_models.families.surfels.cloud import Cloud
from mvh_models.families.surfels.dataset import Subject
from mvh_models.families.surfels.family import SurfelFit
from mvh_models.families.surfels.settings import SurfelSettings
from mvh_models.geometry.camera import values_at


def test_densifying_splits_the_hardest_pulled_in_place_of_the_faded():
    torch.manual_seed(0)
    cloud = Cloud(100)
    cloud.logits.data[[3, 4]], cloud.pull[[3, 50, 60]] = -5, torch.tensor([9.0, 2, 1])
    before = cloud.means.detach().clone()
    cloud.densify()
    torch.testing.assert_close((cloud.means[[3, 4]] + cloud.means[[50, 60]]).detach() / 2, before[[50, 60]])
    assert cloud.logits.min() == 0 and (cloud.means != before).any(1).sum() == 4


def test_a_capture_without_depth_is_given_it(mvh, tmp_path, adults):
    cameras = adults[0].cameras[::2]
    rig = write_easymocap(tmp_path / "rig", adults[0], cameras, frames=2)
    for mask in sorted(rig.glob("mask/*/000001.png"))[1:]:
        mask.unlink()
    words = ["depth", f"data.root={rig}", "out=labels", "surfels.count=4000", "surfels.size=96", "surfels.steps=24"]
    assert "1 of 2 frames got no depth" in mvh(*words)
    depth = mvh_models.open_captures(rig, depth="labels")[0].view("000000", "03").depth
    true = adults[0].view(adults[0].frames[0], cameras[2]).depth
    assert (depth > 0).sum() > 0.9 * (true > 0).sum() and (depth - true)[depth > 0].abs().median() < 0.025
    made = Path("labels/rig/depths/03/000000.exr").stat().st_mtime_ns
    mvh(*words)
    assert Path("labels/rig/depths/03/000000.exr").stat().st_mtime_ns == made


def test_a_dense_rig_is_matched_and_a_sparse_one_is_not(adults):
    capture = adults[0]
    frame, cameras, settings = capture.frames[0], capture.cameras, SurfelSettings(size=128)
    subject = Subject(capture, frame, cameras, settings)
    view, matched = capture.view(frame, cameras[0]), subject.matches.depth
    assert (matched > 0).sum() > 0.8 * sum(target.mask.sum() for target in subject.targets)
    pixels, depth = view.camera.project(surface_points(matched[0], subject.targets[0].camera))
    assert (values_at(view.depth, pixels) - depth).abs().median() < 0.006
    assert not Subject(capture, frame, cameras[::4], settings).matches.depth.any()


def test_a_frame_can_go_on_from_the_one_before(mvh, tmp_path, people, monkeypatch):
    rig, calls, fit = write_easymocap(tmp_path / "rig", people.train[0], frames=2), [], SurfelFit.fit
    monkeypatch.setattr(SurfelFit, "fit", lambda *given: calls.append(given) or fit(*given))
    words = ["surfels.count=300", "surfels.size=24", "surfels.steps=4", "surfels.start=previous"]
    mvh("depth", f"data.root={rig}", "out=labels", *words)
    (first, _, steps), (second, _, fewer) = calls
    assert first is second and (steps, fewer) == (4, 2)
    assert len(list(Path("labels").rglob("*.exr"))) == 8


def test_a_run_is_of_one_outfit_and_another_frame_can_start_from_it(mvh, rig):
    words = ["train", "model=surfels", "preset=test", f"data.root={rig}"]
    assert "model.start=hull" in mvh(*words, "out=none", status=2)
    mvh(*words, "model.start=hull", "out=first")
    mvh(*words, "init=first", "model.frame=000002", "train.steps=1", "out=second")
    first, second = (mvh_models.load(name).cloud.means for name in ("first", "second"))
    assert 0 < (first - second).norm(dim=1).median() < 0.01
    assert "psnr_box" in mvh("evaluate", "checkpoint=second")
