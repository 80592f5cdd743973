import json
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers import ROOT
from scipy.spatial.transform import Rotation

from benchmarks.studio import film_board, ring
from mvh_models.annotate.rig import read_rig
from mvh_models.annotate.videos import open_recordings
from mvh_models.data.calibration import pose_matrix
from mvh_models.io.video import Video, write_video

CALISCOPE = ROOT.parent / "shared/data/caliscope"
BOARD = ["board.columns=5", "board.rows=4", "board.square=0.1"]


@pytest.fixture(scope="module")
def filmed(tmp_path_factory):
    """An old, inverted board, waved about and then laid on the floor."""
    folder, rng = tmp_path_factory.mktemp("board"), np.random.default_rng(0)
    lenses = ring(3, (480, 360), 0.8, (0.0, 0, -0.2), spread=150)
    lenses = [
        replace(lens, K=lens.K * [[1.2, 1, 1], [1, 1.2, 1], [1, 1, 1]], distortion=np.array([-0.2, 0, 0, 0, 0]))
        for lens in lenses
    ]
    board = cv2.aruco.CharucoBoard((5, 4), 0.1, 0.075, cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_1000))
    board.setLegacyPattern(True)
    poses = []
    for height in [*rng.uniform(0.2, 0.45, 19), 0]:
        turn = Rotation.from_rotvec(rng.normal(0, 0.3, 3) * (height > 0)).as_matrix()
        poses.append(pose_matrix(turn, np.r_[rng.uniform(-0.12, 0.12, 2), -height] - turn @ (0.25, 0.2, 0)))
    for lens in lenses:
        write_video(folder / f"{lens.name}.mp4", Video(film_board(lens, board, poses, inverted=True)))
    return folder, lenses


def test_a_known_rig_is_found_with_its_floor_and_up(mvh, filmed):
    folder, truth = filmed
    printed = mvh("calibrate", f"videos={folder}", *BOARD, "out=rig")
    assert "before OpenCV 4.6, inverted colours" in printed and "frame 19" in printed
    recordings = open_recordings(folder)
    found, again = (read_rig(name, recordings) for name in ("rig", "rig/extri.yml"))
    places = [np.linalg.inv([lens.pose for lens in lenses])[:, :3, 3] for lenses in (found, truth)]
    np.testing.assert_allclose(places[0][:, 2], -places[1][:, 2], atol=0.02)
    np.testing.assert_allclose(*(np.linalg.norm(own - np.roll(own, 1, 0), axis=1) for own in places), atol=0.015)
    for lens, true, same in zip(found, truth, again, strict=True):
        assert lens.K[0, 0] == pytest.approx(true.K[0, 0], rel=0.02) and lens.distortion[0] == pytest.approx(
            -0.2, abs=0.06
        )
        np.testing.assert_allclose(same.projection, lens.projection, atol=1e-6)


def test_mistakes_are_named(mvh, filmed):
    videos = f"videos={filmed[0]}"
    assert "board.square=" in mvh("calibrate", videos, *BOARD[:2], status=2)
    assert "No board was found" in mvh("calibrate", videos, *BOARD, "board.dictionary=6x6_50", status=2)
    assert "no board.dictionary" in mvh("calibrate", videos, *BOARD, "board.dictionary=chess", status=2)
    assert "one for each" in mvh("calibrate", videos, *BOARD, "offsets=1,2", status=2)
    assert "0 videos" in mvh("calibrate", "videos=.", *BOARD, status=2)


@pytest.mark.skipif(not CALISCOPE.is_dir(), reason="Caliscope's sample videos are not here")
def test_real_videos_beat_caliscopes_error(mvh):
    mvh("calibrate", f"videos={CALISCOPE}", "board.columns=4", "board.rows=5", "board.square=0.054", "out=rig")
    result = json.loads(Path("rig/calibration.json").read_text())
    assert result["error_px"] <= 1.66 and result["square_mm"] == pytest.approx(54, abs=0.5)
