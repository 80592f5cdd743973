import json
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import surface_points

import mvh_models
from mvh_models.families.eva_gaussian.sequence import Sequencer
from mvh_models.families.eva_gaussian.tour import Ring, colour_ratio, matching_gains, read_path, recoloured


@pytest.mark.parametrize("chosen", [range(16), (0, 2, 8, 10), (3, 5)])
def test_the_nearest_pairs_take_over_without_a_jump(adults, chosen):
    capture = adults[0]
    ring = Ring.of(capture, [capture.cameras[index] for index in chosen], capture.up)
    weights = [ring.weights(camera) for camera in ring.orbit(720, 32)]
    table = np.array([[own.get(pair, 0) for pair in ring.arcs] for own in weights])
    np.testing.assert_allclose(table.sum(1), 1)
    assert np.abs(table - np.roll(table, 1, 0)).max() < 0.07 and table.max(0).min() > 0.99
    assert capture.cameras[chosen[0]] in max(weights[0], key=weights[0].get)


def test_a_camera_with_another_white_balance_is_matched(adults):
    capture, tint = adults[0], np.array([0.9, 0.75, 0.6])
    first, second = (capture.view(capture.frames[0], name) for name in capture.cameras[:3:2])
    ratio = colour_ratio([first, recoloured(second, tint)], surface_points(first.depth, first.camera))
    gains = matching_gains([(("a", "b"), ratio)])
    np.testing.assert_allclose(np.array(gains["b"]) * tint, gains["a"], rtol=0.04)


def test_a_path_passes_through_its_cameras(adults, tmp_path):
    cameras = [adults[0].view(adults[0].frames[0], name).camera for name in adults[0].cameras[:2]]
    keys = [
        {"K": c.K.tolist(), "world_to_camera": c.world_to_camera.tolist(), "width": 320, "height": 320} for c in cameras
    ]
    (tmp_path / "path.json").write_text(json.dumps(keys))
    first, middle, last = read_path(tmp_path / "path.json", 3, 64)
    torch.testing.assert_close(last.world_to_camera, cameras[1].world_to_camera, atol=1e-5, rtol=0)
    torch.testing.assert_close(first.K, cameras[0].resized(64, 64).K)
    torch.testing.assert_close(middle.position, (first.position + last.position) / 2)


def test_a_video_continues_after_an_interruption(mvh, rig, finished_run, monkeypatch):
    words = [
        "infer",
        f"checkpoint={finished_run}",
        f"input={rig}",
        "frames=all",
        "path=orbit",
        "size=32",
        "video_frames=6",
    ]
    picture, frames = Sequencer.picture, []

    def interrupted(self, frame, camera):
        frames.append(frame)
        if len(frames) == 4:
            raise KeyboardInterrupt
        return picture(self, frame, camera)

    monkeypatch.setattr(Sequencer, "picture", interrupted)
    mvh(*words, "out=a", status=130)
    mvh(*words, "out=a", "keep_ply=true")
    assert [int(frame) for frame in frames] == [0, 0, 1, 2, 2, 3, 4] and Path("a/video.mp4").stat().st_size
    (kept,) = Path("a").glob("frames-*")
    assert len(mvh_models.read_gaussians(kept / "gaussians/000004.ply").means)
    mvh(*words, "out=a", "match_colours=false")
    assert len(list(Path("a").glob("frames-*"))) == 2
    assert "frames=all" in mvh(*words[:3], "path=orbit", status=2)
    assert "neither orbit" in mvh(*words[:4], "path=spiral", status=2)
