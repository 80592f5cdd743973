from pathlib import Path

import numpy as np
import pytest
import torch

import mvh_models
from mvh_models.annotate.fitting import bends
from mvh_models.families.dspp.dataset import as_rotations, as_values, share
from mvh_models.families.dspp.networks import STEEPNESS, Normalised


def test_a_critics_layer_has_a_fixed_largest_singular_value():
    torch.manual_seed(0)
    layer = Normalised(20, 30)
    layer.weight.data *= torch.linspace(1, 9, 20)
    for _ in range(50):
        layer.follow()
    assert float(torch.linalg.matrix_norm(layer(torch.eye(20)) - layer.bias, 2).detach()) == pytest.approx(
        STEEPNESS, rel=0.01
    )


def test_the_splits_share_no_clip_and_no_turn_is_zero():
    parts = [share(range(35), split) for split in ("train", "validation", "test")]
    assert sorted(index for part in parts for index in part) == list(range(35))
    assert not as_values(torch.zeros(1, 21, 3)).any()
    torch.testing.assert_close(as_rotations(torch.zeros(1, 126)), torch.eye(3).expand(1, 21, 3, 3))


def test_the_bundled_poses_are_varied_and_seldom_bend_backwards():
    angles = bends(mvh_models.load("dspp").generate(0, 500).body_pose.view(-1, 21, 3))
    assert (angles < -0.2).float().mean() < 0.03 and angles.std(0).min() > 0.3


def test_samples_make_procedural_people_and_train_another_prior(mvh):
    mvh("infer", "model=dspp", "count=3", "out=bodies")
    mvh(
        "synth",
        "motions=bodies",
        "shapes=bodies",
        "outfits=1",
        "held_out=1",
        "frames=1",
        "size=32",
        "a_pose=false",
        "out=people",
    )
    capture = mvh_models.open_captures("people/main_data/train")[0]
    betas = [np.load(f"bodies/00{index}.npz")["betas"][:, :10] for index in range(3)]
    assert any(np.allclose(capture.body(capture.frames[0]).betas, own) for own in betas)
    mvh(
        "train",
        "model=dspp",
        "preset=test",
        "model.motions=bodies",
        "model.shapes=bodies",
        "model.credit=By Ann",
        "out=run",
    )
    card = Path("run/model/README.md").read_text()
    assert "\nBy Ann\n" in card and "only procedural" not in card
    assert "model.shapes=DIR" in mvh("train", "model=dspp", "preset=test", "model.net.body=smplx", status=2)
