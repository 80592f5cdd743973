import os
import pickle
import sys
from types import ModuleType

import numpy as np
import pytest
import smplx
import torch
from scipy import sparse

from mvh_models import BodyParams, UserError, load_body
from mvh_models.body.model import OPEN_BODY_FILE
from mvh_models.body.skeleton import JOINT, PARENTS

SMPLX_SIZES = {"betas": 10, "global_orient": 3, "body_pose": 63, "transl": 3, "jaw_pose": 3, "expression": 10}
SMPLX_SIZES |= {"left_hand_pose": 6, "right_hand_pose": 6}


def random_values(sizes):
    torch.manual_seed(0)
    return {key: torch.randn(2, size) * 0.4 for key, size in sizes.items()}


def model_arrays(joints, shapes, vertices=10475):
    rng = np.random.default_rng(0)
    arrays = {
        "v_template": rng.normal(size=(vertices, 3)),
        "f": rng.integers(vertices, size=(50, 3)).astype(np.uint32),
        "shapedirs": rng.normal(size=(vertices, 3, shapes)).astype(np.float32) * 0.01,
        "posedirs": rng.random((vertices, 3, 9 * (joints - 1)), np.float32) * 0.01,
        "J_regressor": np.eye(joints, vertices, 7),
        "kintree_table": np.array([[2**32 - 1, *PARENTS[1:joints]], range(joints)], np.uint32),
        "weights": rng.dirichlet(np.ones(joints), vertices),
        "lmk_faces_idx": np.zeros(51, int),
        "lmk_bary_coords": np.ones((51, 3)) / 3,
    }
    for side in "lr":
        arrays |= {f"hands_components{side}": rng.normal(size=(45, 45)), f"hands_mean{side}": rng.normal(size=45)}
    return arrays


def through_smplx(path, values):
    return smplx.SMPLX(str(path), num_pca_comps=6, flat_hand_mean=True, batch_size=2)(**values)


def test_the_open_body_is_a_small_smplx_file():
    assert OPEN_BODY_FILE.stat().st_size <= 6e6
    values = random_values(SMPLX_SIZES)
    ours, theirs = load_body()(BodyParams("open", **values)), through_smplx(OPEN_BODY_FILE, values)
    torch.testing.assert_close(ours.vertices, theirs.vertices)
    torch.testing.assert_close(ours.joints, theirs.joints[:, :55])


def test_the_open_body_rests_as_an_adult_in_a_t_pose():
    torch.manual_seed(0)
    body = load_body()
    posed = body(BodyParams("open", torch.randn(20, 10), torch.zeros(20, 3), torch.zeros(20, 63), torch.zeros(20, 3)))
    heights = np.ptp(posed.vertices[:, body.faces.unique(), 1].numpy(), axis=1)
    assert 1.4 < heights.min() < heights.max() - 0.2 < 1.85
    arm = posed.joints[:, JOINT["left_wrist"]] - posed.joints[:, JOINT["left_shoulder"]]
    assert arm[:, 0].min() > 0.35
    assert arm[:, 1:].abs().max() < 0.005
    assert (posed.joints[:, JOINT["left_foot"], 2] > posed.joints[:, JOINT["left_ankle"], 2]).all()


@pytest.mark.parametrize("shapes", [20, 400])
def test_a_users_smplx_file_poses_as_in_smplx(tmp_path, shapes):
    path = tmp_path / "models/smplx/SMPLX_NEUTRAL.npz"
    path.parent.mkdir(parents=True)
    np.savez(path, **model_arrays(55, shapes), joint2num=np.array({"Pelvis": 0}))
    values = random_values(SMPLX_SIZES)
    ours = load_body("smplx", tmp_path)(BodyParams("smplx", **values))
    torch.testing.assert_close(ours.vertices, through_smplx(path, values).vertices)


@pytest.mark.parametrize("protocol", [0, 2, 5])
def test_a_chumpy_pickle_loads_without_chumpy(tmp_path, monkeypatch, protocol):
    arrays = model_arrays(24, 10, vertices=6890)
    (tmp_path / "plain.pkl").write_bytes(pickle.dumps(arrays))
    with monkeypatch.context() as patch:
        module = ModuleType("chumpy.ch")
        module.Ch = type("Ch", (), {"__module__": "chumpy.ch"})
        patch.setitem(sys.modules, "chumpy", ModuleType("chumpy"))
        patch.setitem(sys.modules, "chumpy.ch", module)
        wrapped = module.Ch()
        vars(wrapped).update(x=arrays["shapedirs"], _dirty_vars=set(), _itr=None)
        stored = arrays | {"shapedirs": wrapped, "J_regressor": sparse.csc_matrix(arrays["J_regressor"])}
        (tmp_path / "basicModel_neutral_lbs_10_207_0_v1.0.0.pkl").write_bytes(pickle.dumps(stored, protocol))
    values = random_values({"betas": 10, "global_orient": 3, "body_pose": 69, "transl": 3})
    theirs = smplx.SMPL(str(tmp_path / "plain.pkl"), batch_size=2)(**values)
    torch.testing.assert_close(load_body("smpl", tmp_path)(BodyParams("smpl", **values)).vertices, theirs.vertices)


@pytest.mark.parametrize("suffix", ["pkl", "npz"])
def test_a_file_cannot_run_code(tmp_path, suffix):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    if suffix == "pkl":
        (tmp_path / "SMPLX_NEUTRAL.pkl").write_bytes(pickle.dumps({"v_template": Trap()}))
    else:
        np.savez(tmp_path / "SMPLX_NEUTRAL.npz", v_template=np.array(Trap()))
    with pytest.raises(UserError, match="mkdir, which is not plain array data"):
        load_body("smplx", tmp_path)
    assert not (tmp_path / "ran").exists()


def test_mismatches_are_refused_by_name(tmp_path):
    with pytest.raises(UserError, match="belong to the smplx body"):
        load_body()(BodyParams("smplx", **random_values(SMPLX_SIZES)))
    with pytest.raises(UserError, match=r"body\.models=DIR"):
        load_body("smplx")
    np.savez(tmp_path / "SMPLX_NEUTRAL.npz", **model_arrays(24, 10, vertices=50))
    with pytest.raises(UserError, match="24 joints"):
        load_body("smplx", tmp_path)
