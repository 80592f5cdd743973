"""From 2D keypoints to a fitted body."""

import numpy as np
import pytest
import roma
import torch
from torch import nn

from benchmarks.studio import performance, ring, seen
from mvh_models.annotate import fitting
from mvh_models.annotate.alignment import estimate_offsets, view_tracks
from mvh_models.annotate.estimation import heatmap_peaks
from mvh_models.annotate.fitting import bends, fit_body
from mvh_models.annotate.markers import Markers, keypoint_weights
from mvh_models.annotate.performer import find_performer
from mvh_models.annotate.priors import load_prior
from mvh_models.annotate.triangulation import triangulate
from mvh_models.body.model import BodyParams, load_body
from mvh_models.errors import UserError

LENSES = ring(size=(1080, 1920))
PROJECTIONS = np.stack([lens.projection for lens in LENSES])


def test_triangulation_drops_a_wrong_view_and_marks_what_it_cannot_solve():
    points = performance("stand").keypoints[0]
    found = seen(LENSES, points).swapaxes(0, 1)
    found[3, 1, :2] += (90, -120)
    found[4, 1:, 2] = 0.1
    found[5, 2:, 2], found[5, 0, 1] = 0, found[5, 0, 1] + 200
    solved = triangulate(PROJECTIONS, found)
    assert not solved[4:6].any()
    np.testing.assert_allclose(np.delete(solved[:, :3] - points, [4, 5], 0), 0, atol=1e-4)


def test_the_performer_is_kept_through_bystanders_and_an_absence():
    points = performance("walk").keypoints[:30]
    performer, other = seen(LENSES, points), seen(LENSES, points[0] + (1.5, 0.4, 0))
    found = [
        [np.stack([other[view], performer[moment, view]][:: (-1) ** moment]) for moment in range(30)]
        for view in range(4)
    ]
    for view in range(4):
        found[view][10:13] = [other[view, None]] * 3
    found[2][20] = other[2, None]
    expected = performer.copy()
    expected[10:13] = expected[20, 2] = 0
    np.testing.assert_allclose(find_performer(LENSES, found, np.arange(30) / 25), expected)


def tracks(points, moments, noise=2.0):
    found = seen(LENSES, points) + np.random.default_rng(0).normal(0, noise, (len(points), 4, 25, 3)) * (1, 1, 0)
    return [view_tracks(range(len(own)), found[own, view, None], LENSES[view]) for view, own in enumerate(moments)]


def test_offsets_are_found_drift_is_refused_and_stillness_gives_none():
    points = np.vstack([performance(action).keypoints for action in ("jump", "march", "run")])
    count, names = len(points) - 25, "abcd"
    assert estimate_offsets(tracks(points, [np.arange(count) + start for start in (5, 0, 12, 6)]), names, 20) == [
        0,
        5,
        -7,
        -1,
    ]
    assert estimate_offsets(tracks(points, [np.zeros(count, int)] * 4), names, 20) == [0, None, None, None]
    with pytest.raises(UserError, match="c drifts"):
        estimate_offsets(tracks(points, [(np.arange(count) * pace).astype(int) for pace in (1, 1, 1.06, 1)]), names, 20)


def test_markers_move_as_the_mesh_does():
    torch.manual_seed(0)
    body, betas, angles, shift = load_body(), torch.randn(10), 0.4 * torch.randn(2, 22, 3), torch.randn(2, 3)
    posed = body(BodyParams("open", betas.expand(2, -1), angles[:, 0], angles[:, 1:].flatten(1), shift))
    found = Markers(body)(betas, roma.rotvec_to_rotmat(angles), shift)
    torch.testing.assert_close(found, keypoint_weights(body) @ posed.vertices, atol=1e-4, rtol=0)


@pytest.mark.parametrize(("prior", "chunk"), [("dspp", 300), ("none", 20)])
def test_a_full_turn_is_fitted_without_a_flip(prior, chunk, monkeypatch):
    monkeypatch.setattr(fitting, "CHUNK", chunk)
    take, generator = performance("a_pose_turn"), torch.Generator().manual_seed(0)
    true = torch.tensor(take.keypoints[::4]).float()
    points = torch.cat([true + 0.005 * torch.randn(true.shape, generator=generator), torch.ones(len(true), 25, 1)], 2)
    points[5:8, [2, 3, 4, 9]] = 0
    fit = fit_body(load_body(), load_prior(prior), points, torch.arange(len(true)) * 4 / 25)
    turns = (roma.rotvec_to_rotmat(angles) for angles in (fit.params.global_orient, take.params.global_orient[::4]))
    assert roma.rotmat_geodesic_distance(*turns).max().rad2deg() < 20
    assert (fit.keypoints - true).norm(dim=2).mean() < 0.012
    assert bends(fit.params.body_pose.view(-1, 21, 3)).min() > -0.02


@pytest.mark.parametrize(
    ("file", "pattern", "names", "slope"),
    [
        ("V02_05/snapshots/last.ckpt", "vp_model.decoder_net.{}", "035", 0.01),
        ("snapshots/TR00_E096.pt", "bodyprior_dec_{}", ("fc1", "fc2", "out"), 0.2),
    ],
)
def test_both_versions_of_vposer_are_read(tmp_path, file, pattern, names, slope):
    layers, z = [nn.Linear(32, 512), nn.Linear(512, 512), nn.Linear(512, 126)], torch.randn(3, 32)
    tensors = {
        f"{pattern.format(name)}.{key}": value
        for name, layer in zip(names, layers, strict=True)
        for key, value in layer.state_dict().items()
    }
    (path := tmp_path / file).parent.mkdir(parents=True)
    torch.save({"state_dict": tensors} if slope == 0.01 else tensors, path)
    columns = nn.Sequential(layers[0], nn.LeakyReLU(slope), layers[1], nn.LeakyReLU(slope), layers[2])(z).view(
        3, 21, 3, 2
    )
    torch.testing.assert_close(
        load_prior(str(tmp_path)).decode(z)[..., 0], nn.functional.normalize(columns[..., 0], dim=2)
    )


def test_heatmaps_are_read_between_their_cells():
    rows, columns = np.mgrid[:64, :48]
    peak = 0.8 * np.exp(-((columns - 10.3) ** 2 + (rows - 40.6) ** 2) / 8)
    np.testing.assert_allclose(heatmap_peaks(peak[None])[0, :2] * (47, 63), (10.3, 40.6), atol=1e-3)


def test_the_performer_may_pass_where_a_helper_once_stood():
    still = performance("stand").keypoints[0]
    still = still - still[8] * (1, 1, 0)
    performer, helper = (
        seen(LENSES, still + np.linspace(-1, 1, 9)[:, None, None] * (1, 0, 0)),
        seen(LENSES, still + np.array([0.5, 0, 0])),
    )
    found = [[np.stack([performer[m, view], *[helper[view]] * (m < 2)]) for m in range(9)] for view in range(4)]
    np.testing.assert_allclose(find_performer(LENSES, found, np.arange(9) * 0.4), performer)
