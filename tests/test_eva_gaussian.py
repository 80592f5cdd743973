from dataclasses import replace
from pathlib import Path

import imageio_ffmpeg
import numpy as np
import pytest
import roma
import torch
from helpers import ROOT, settings_of, surface_points
from plyfile import PlyData
from torch.utils.flop_counter import FlopCounterMode

import mvh_models
from benchmarks import silhouettes
from mvh_models.config import EvalSettings
from mvh_models.families.eva_gaussian.consistency import consistency_terms
from mvh_models.families.eva_gaussian.epipolar import look_along, nearest_partners
from mvh_models.families.eva_gaussian.matching import head_scores, sampled_scores
from mvh_models.families.eva_gaussian.samples import crop_sources, flatten_views
from mvh_models.geometry.batch import stack
from mvh_models.metrics.image import psnr
from mvh_models.metrics.scorer import ImageScorer
from mvh_models.nn.optimizers import Muon
from mvh_models.nn.pixels import Pixels
from mvh_models.nn.unet import Double, Halve
from mvh_models.zoo.registry import build_family

REAL_CAPTURE = ROOT.parent / "shared/data/real_capture"


@pytest.fixture(scope="module")
def model():
    return mvh_models.load("eva_gaussian").requires_grad_(False)


def views_of(capture, *numbers):
    return [capture.view("0025", f"cam_{number:02d}") for number in numbers]


def test_looking_along_a_ray_finds_its_projection(adults, model):
    camera = crop_sources(views_of(adults[0], 0, 2), adults[0].up, model.settings.net).crops.camera
    own, other = camera[:1], camera[1:]
    positions = other.pixel_centres(torch.arange(256 * 192)).T.reshape(1, 2, 256, 192)
    chosen = torch.zeros(1, 64, 48, dtype=torch.bool)
    chosen[:, 28:36, 20:28] = True
    rays, depths = Pixels.where(chosen), torch.tensor([[[2.0, 2.2]]])
    seen, z = look_along(positions, other, own, rays, depths)
    points = own.unproject(4 * own.resized(48, 64).pixel_centres(rays.index), torch.full((1, 64), 2.2))
    torch.testing.assert_close((seen[..., 1].mT, z[..., 1]), other.project(points), atol=2e-3, rtol=0)


def assert_same_function(found, expected, inputs):
    """In values, and in gradients."""
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)
    pull = torch.randn_like(expected)
    gradients = (torch.autograd.grad(output, inputs, pull) for output in (found, expected))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("heads", "channels"), [(1, 3), (4, 32), (3, 15)])
def test_the_cpu_scores_rays_as_other_devices_do(heads, channels):
    torch.manual_seed(0)
    queries, keys = torch.randn(3, 20, channels, requires_grad=True), torch.randn(3, channels, 6, 5, requires_grad=True)
    places = 3 * torch.rand(3, 20, 7, 2) - 1.5
    found, expected = (scores(queries, keys, places, heads) for scores in (head_scores, sampled_scores))
    assert_same_function(found, expected, (queries, keys))


def test_places_that_are_not_finite_lie_outside_the_picture():
    places = torch.tensor([[torch.nan, 0], [0, torch.inf], [-torch.inf, 0], [1e30, 1e30]])[None, None]
    keys = torch.ones(1, 4, 3, 3, requires_grad=True)
    scores = head_scores(torch.ones(1, 1, 4), keys, places, 2)
    scores.sum().backward()
    assert not scores.any()
    assert not keys.grad.any()


@pytest.mark.parametrize("dims", [2, 3])
@pytest.mark.parametrize(("kind", "convolution"), [(Halve, "conv"), (Double, "conv_transpose")])
def test_halving_and_doubling_are_strided_convolutions(kind, convolution, dims):
    torch.manual_seed(0)
    layer, x = kind(3, 5, dims), torch.randn(2, 3, *(4, 6, 2)[:dims], requires_grad=True)
    expected = getattr(torch, f"{convolution}{dims}d")(x, layer.weight, layer.bias, stride=2)
    assert_same_function(layer(x), expected, (x, layer.weight, layer.bias))


def test_an_opposite_view_is_not_asked(adults, model):
    sources = crop_sources(views_of(adults[0], 0, 2, 9), adults[0].up, model.settings.net).batched()
    first, second = nearest_partners(sources.crops.camera, sources.centre)
    assert first.index[:2].tolist() == [1, 0]
    assert second.weight[:2].tolist() == [0, 0]


@pytest.mark.parametrize(("views", "angle"), [(2, 45), (3, 45), (4, 90)])
def test_the_bundled_checkpoint_reconstructs_unseen_people(adults, model, views, angle):
    cases = model.cases(adults, EvalSettings(views=views, angle=angle), 8)
    rows = [model.evaluate(case.load(), ImageScorer(lpips=False)).scores for case in cases]
    assert np.mean([row["depth_mm"] for row in rows]) <= (20 if angle == 45 else 30)
    assert np.mean([row["psnr_box"] - row["flat_card/psnr_box"] for row in rows]) >= 3


def test_results_follow_the_world_and_ignore_true_depth_and_view_order(adults, model):
    capture = adults[1]
    views = views_of(capture, 3, 5)
    gaussians = model.reconstruct(views, capture.up)
    truth = torch.cat([surface_points(view.depth, view.camera) for view in views])
    assert torch.cdist(gaussians.means[::20], truth).amin(1).median() < 0.01

    move = torch.eye(4)
    move[:3, :3], move[:3, 3] = roma.rotvec_to_rotmat(torch.tensor([1.0, 2, -0.5])), torch.tensor([3.0, -2, 1])

    def moved(camera):
        return replace(camera, world_to_camera=camera.world_to_camera @ move.inverse())

    others = [replace(view, camera=moved(view.camera), depth=None) for view in reversed(views)]
    elsewhere, target = model.reconstruct(others, move[:3, :3] @ capture.up), views_of(capture, 4)[0].camera
    assert psnr(model.render(gaussians, target)[None], model.render(elsewhere, moved(target))[None]) > 45


def test_a_sample_does_not_depend_on_its_batch(adults, model):
    samples = [crop_sources(views_of(capture, 0, 2), capture.up, model.settings.net) for capture in adults[:3]]
    together = model.depth(stack(samples)).depth
    apart = torch.cat([model.depth(sample.batched()).depth for sample in samples])
    torch.testing.assert_close(together, apart, atol=1e-4, rtol=0)


def test_consistency_is_best_at_the_true_depth(adults, model):
    dataset = model.training_set(adults)
    batch = stack([dataset.draw(index, np.random.default_rng(index), "joint")[1] for index in range(4)])
    estimate, truth = model.depth(batch.sources), flatten_views(batch.sources.crops).depth
    truth = torch.where(truth > 0, truth, estimate.depth)
    costs = [
        consistency_terms(replace(estimate, depth=truth + error), batch, torch.ones(8))["surface_match"]
        for error in (-0.1, -0.03, 0, 0.03, 0.1)
    ]
    assert costs[0] > costs[1] > costs[2] < costs[3] < costs[4]


def test_the_paper_preset_needs_under_half_the_published_arithmetic(adults):
    model = build_family(settings_of("eva_gaussian", "paper").model)
    sample = model.training_set(adults).draw(0, np.random.default_rng(0), "joint")[1]
    assert sample.sources.crops.mask.shape == (2, 1024, 768)
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        model.joint_loss(stack([sample]), 0)
    assert 100e9 < counter.get_total_flops() <= 1140e9 / 2


def test_muon_steps_are_nearly_orthogonal():
    torch.manual_seed(0)
    layer = torch.nn.Conv2d(8, 16, 3)
    before = [parameter.detach().clone() for parameter in layer.parameters()]
    layer.weight.grad, layer.bias.grad = (
        torch.randn(16, 8, 3, 3) * torch.logspace(0, -1, 16).view(-1, 1, 1, 1),
        before[1],
    )
    Muon(layer.parameters(), lr=0.1, weight_decay=0).step()
    spectrum = torch.linalg.svdvals((before[0] - layer.weight).flatten(1)) / (0.1 * 0.2 * 72**0.5)
    assert 0.6 < spectrum.min() < spectrum.max() < 1.25
    torch.testing.assert_close(before[1] - layer.bias, 0.1 * before[1].sign(), atol=1e-4, rtol=0)


def test_inference_writes_its_files_in_the_captures_world_and_keeps_earlier_ones(mvh, adults, model):
    capture = adults[2]
    command = ["infer", "model=eva_gaussian", f"input={capture.folder}", "size=64", "video_frames=6", "out=result"]
    mvh(*command, "frame=25", "views=cam_08,cam_10")
    first = Path("result/gaussians.ply").read_bytes()
    mvh(*command, "frame=0025", "views=cam_00, cam_02")
    assert Path("result/earlier-1/gaussians.ply").read_bytes() == first
    assert imageio_ffmpeg.count_frames_and_secs("result/turntable.mp4")[0] == 6
    assert Path("result/preview.png").stat().st_size

    *sources, target = views_of(capture, 0, 2, 1)
    own, stored = model.reconstruct(sources, capture.up), mvh_models.read_gaussians("result/gaussians.ply")
    expected, found = (mvh_models.render_gaussians(g, target.camera).image[None, :3] for g in (own, stored))
    assert psnr(found, expected) > 60
    assert psnr(found, (target.image * target.mask)[None]) > 25
    rows = PlyData.read("result/gaussians.ply")["vertex"]
    np.testing.assert_allclose(1 / (1 + np.exp(-rows["opacity"])), own.opacities, atol=1e-4)
    np.testing.assert_allclose(0.5 + 0.2820948 * rows["f_dc_0"], own.colours[:, 0], atol=1e-4)
    for damaged in (first[:-4], b"ply\nformat ascii 1.0\nend_header\n", b""):
        Path("damaged.ply").write_bytes(damaged)
        with pytest.raises(mvh_models.UserError, match=r"damaged\.ply"):
            mvh_models.read_gaussians("damaged.ply")


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("views=cam_00", "two to four views"),
        ("views=cam_00,cam_00", "twice"),
        ("views=cam_00,cam_99", "It has cam_00, cam_01"),
        ("frame=7", "frames: 0025 to 0025"),
    ],
)
def test_bad_views_are_refused(mvh, adults, setting, message):
    assert message in mvh("infer", "model=eva_gaussian", f"input={adults[0].folder}", setting, status=2)
    assert not Path("outputs").exists()


@pytest.fixture(scope="module")
def real_shares():
    """For each pair of sources and each frame: the share covered, and the share inside the other cameras' masks."""
    if not REAL_CAPTURE.is_dir():
        pytest.skip("the real capture is not part of the repository")
    pairs, frames = ["cam01,cam02", "cam03,cam04"], ["000005", "000075", "000085", "000095"]
    results = silhouettes.measure("eva_gaussian", str(REAL_CAPTURE), pairs, frames)
    return np.array([[results[pair, frame] for frame in frames] for pair in pairs])


def test_a_real_person_is_covered(real_shares):
    assert real_shares[..., 0].min() >= 0.9


MISSED = pytest.mark.xfail(strict=True, reason="90.7%, 92.8% overall: cam03 is off, and one mask holds a lab coat")


@pytest.mark.parametrize("pairs", [pytest.param([0], marks=MISSED), [1], pytest.param([0, 1], marks=MISSED)])
def test_real_pairs_agree_with_the_unused_cameras(real_shares, pairs):
    assert real_shares[pairs, :, 1].mean() >= 0.93
