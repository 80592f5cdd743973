import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation
from test_captures import write_outfit
from test_layouts import POSE, RH, TH, humman, mvhumannet, zju

from mvh_models import DataError, UserError, load_body, open_captures
from mvh_models.body.model import OPEN_BODY_FILE
from mvh_models.config import BodySettings
from mvh_models.data.bodies import fitted_bodies

STAND_IN = BodySettings(stand_in=True)
TURN = Rotation.from_rotvec(RH[0])


@pytest.mark.parametrize(("write", "model"), [(mvhumannet, "SMPLX"), (humman, "SMPL")])
@pytest.mark.parametrize("empty_folder", [False, True])
def test_real_fits_without_their_files_are_refused(tmp_path, write, model, empty_folder):
    write(tmp_path)
    with pytest.raises(UserError, match=rf"{model}_NEUTRAL.*body\.models=DIR.*body\.stand_in=true"):
        fitted_bodies(open_captures(tmp_path), BodySettings(models=str(tmp_path) if empty_folder else None))


PELVISES = {
    mvhumannet: TH[0] + TURN.apply([0.003, -0.351, 0.012]),
    zju: TH[0] + TURN.apply([-0.002, -0.223, 0.028]),
    humman: TH[0] + [-0.002, -0.223, 0.028],
}


@pytest.mark.parametrize("write", PELVISES)
def test_the_open_body_takes_the_fits_pose_and_place(tmp_path, write):
    frame, _ = write(tmp_path)
    (capture,) = open_captures(tmp_path)
    bodies = fitted_bodies([capture], STAND_IN)
    assert bodies.body.name == "open"
    assert "stands in" in bodies.notes[0]
    joints = bodies.posed(capture, frame).joints[0].numpy()
    np.testing.assert_allclose(joints[0], PELVISES[write], atol=0.005)
    rest = (bodies.body.joint_regressor @ bodies.body.template).numpy()
    left_thigh = (TURN * Rotation.from_rotvec(POSE[0, :3])).apply(rest[4] - rest[1])
    np.testing.assert_allclose(joints[4] - joints[1], left_thigh, atol=1e-4)


def test_the_users_files_pose_the_fit_itself(tmp_path):
    write_outfit(tmp_path / "set", "train", "100001")
    shutil.copy(OPEN_BODY_FILE, tmp_path / "SMPLX_NEUTRAL.npz")
    (capture,) = open_captures(tmp_path / "set")
    bodies = fitted_bodies([capture], BodySettings(models=str(tmp_path)))
    assert (bodies.body.name, bodies.notes) == ("smplx", ())
    expected = load_body()(replace(capture.body("0025"), model="open"))
    torch.testing.assert_close(bodies.posed(capture, "0025").vertices, expected.vertices)
    with pytest.raises(DataError, match=r"0050 .* failed"):
        bodies.posed(capture, "0050")
    assert fitted_bodies([capture], BodySettings(models=str(tmp_path), stand_in=True)).body.name == "open"


@pytest.mark.parametrize("settings", [BodySettings(), STAND_IN])
def test_procedural_people_need_nothing(people, settings):
    capture, bodies = people.train[0], fitted_bodies(people.train, settings)
    assert not bodies.notes
    assert torch.equal(bodies.posed(capture, "0025").vertices, load_body()(capture.body("0025")).vertices)


def test_captures_with_no_fits_or_several_kinds(rig, tmp_path):
    with pytest.raises(UserError, match="needs a fitted body"):
        fitted_bodies(open_captures(rig), STAND_IN)
    frames = [write(tmp_path / "set")[0] for write in (mvhumannet, zju)]
    captures = open_captures(tmp_path / "set")
    with pytest.raises(UserError, match="smpl and smplx"):
        fitted_bodies(captures, BodySettings())
    first, second = map(fitted_bodies(captures, STAND_IN).posed, captures, frames)
    assert first.vertices.shape == second.vertices.shape
