"""What IBRNet and GP-NeRF share."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import accumulate

import numpy as np
import pytest
import torch
from helpers import settings_of, surface_points, weights

import mvh_models
from mvh_models.config import EvalSettings
from mvh_models.geometry.batch import stack
from mvh_models.metrics.image import psnr
from mvh_models.metrics.scorer import ImageScorer
from mvh_models.nerf.losses import ray_errors
from mvh_models.nerf.rays import Rays, bounds, even_shares, probe
from mvh_models.nerf.volume import Traced, endings
from mvh_models.zoo.registry import build_family

both = pytest.mark.parametrize("name", ["ibrnet", "gpnerf"])
AROUND = (0, 4, 8, 12)


def views_of(capture, numbers=AROUND):
    return [capture.view(capture.frames[0], f"cam_{number:02d}") for number in numbers]


def field_of(model, capture, numbers=AROUND):
    body = model.bodies([capture]).of(capture, capture.frames[0])
    return model.reconstruct(views_of(capture, numbers), capture.up, body)


def untrained(name, preset="test", **changes):
    torch.manual_seed(0)
    return build_family(settings_of(name, preset, **changes).model).eval()


def peak_bytes(work):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True) as profile:
        result = work()
    changes = [event for event in profile.profiler.kineto_results.events() if event.name() == "[memory]"]
    return max(accumulate(event.nbytes() for event in sorted(changes, key=lambda event: event.start_ns()))), result


def test_samples_lie_only_in_occupied_cells_and_crowd_where_all_masks_agree():
    occupied = torch.zeros(16, 16, 16, dtype=torch.uint8)
    occupied[8, 8, 2:4], occupied[8, 8, 12:14], occupied[0, 0, [0, 15]] = 1, 5, 1
    rays = Rays(torch.tensor([[0.03, 0.03, -2], [-0.2, 0.03, -2], [3, 0, -2]]), torch.eye(3)[[2, 2, 2]])
    spans = probe(rays, occupied, bounds(occupied))
    assert spans.hit.tolist() == [True, False, False]
    depths = spans.depths(even_shares(spans, 60, torch.full((3, 60), 0.5)))
    assert depths.isfinite().all()
    assert torch.bincount((16 * (depths[0] - 1.5)).long()).tolist() == [0, 0, 5, 5, *[0] * 8, 25, 25]


def test_rays_end_as_alpha_compositing_says():
    torch.testing.assert_close(endings(-torch.tensor([[1, 0.5, 0.2, 1e-9]]).log()), torch.tensor([[0, 0.5, 0.4, 0.1]]))


def test_few_rays_are_traced_and_their_samples_reach_the_surface(adults):
    model, capture = untrained("ibrnet", "demo"), adults[0]
    scene, (other,) = field_of(model, capture).scene, views_of(capture, [2])
    camera = scene.sources.cube.inside(other.camera)
    spans = probe(Rays.through(camera, torch.arange(320 * 320)), scene.occupied, bounds(scene.occupied))
    person = other.depth.flatten() > 0
    assert spans.hit.float().mean() < 0.25
    assert spans.hit[person].all()
    depths = spans[person].depths(even_shares(spans[person], 24, None)) * scene.sources.cube.side
    assert (depths - other.depth.flatten()[person, None]).abs().amin(1).quantile(0.99) < 0.025


def test_one_mask_of_four_does_not_rule_the_head_out(adults):
    views = views_of(adults[0])
    mask = views[0].mask.clone()
    mask[: int(mask.nonzero()[0, 0]) + 30] = False
    scene = untrained("ibrnet", "demo").reconstruct([replace(views[0], mask=mask), *views[1:]], adults[0].up).scene
    cube = scene.sources.cube
    points = (surface_points(views[0].depth, views[0].camera) - cube.centre) @ cube.axes / cube.side
    assert (scene.occupied[*(64 * (points + 0.5)).long().clamp(0, 63).T] > 0).float().mean() > 0.99


def test_the_losses_are_least_for_rays_that_end_at_the_depth_maps(people):
    model = untrained("ibrnet", **{"model.faults": 0, "model.rays": 200})
    sample = model.training_set(people.train).draw(0, np.random.default_rng(0), "")[1]
    depths, hit = sample.depth[:, None] + torch.tensor([-0.05, 0.01, 0.05]), sample.depth > 0
    errors = [
        ray_errors(Traced(ends * sample.coverage[:, None], depths, sample.colours), hit, sample)
        for ends in torch.eye(3)
    ]
    assert errors[1].max() < 1e-4
    assert min(errors[0][2], errors[2][2]) > 0.02
    unknown = replace(sample, depth=0 * sample.depth)
    assert ray_errors(Traced(torch.ones_like(depths), depths, sample.colours), hit, unknown)[2] == 0


@both
@pytest.mark.parametrize("sizes", [{}, {"width": 32, "features": 32, "samples": 64, "hints": False}])
@pytest.mark.parametrize("workers", [1, 2])
def test_rendering_keeps_to_its_memory_and_chunks_change_nothing(name, sizes, workers, people, monkeypatch):
    """The profiler sees one thread, so the workers take turns on it, and each must keep to its share."""
    monkeypatch.setattr("mvh_models.nerf.volume.workers_on", lambda device: workers)
    monkeypatch.setattr("mvh_models.nerf.volume.shared_out", lambda work, parts, workers: [*map(work, parts)])
    model = untrained(name, "demo", **{f"model.net.{key}": value for key, value in sizes.items()})
    field, camera = field_of(model, people.test[0]), views_of(people.test[0], [2])[0].camera.resized(56, 56)
    (small, first), (large, second) = (peak_bytes(lambda mb=mb: model.render(field, camera, mb)) for mb in (8, 512))
    assert small < 8 * 2**20 / workers < large
    assert first.alpha.max() > 0.5
    torch.testing.assert_close(first.image, second.image, atol=1e-3, rtol=0)


@both
def test_threads_share_a_picture_and_are_given_back(name, people, request):
    model = untrained(name)
    field, camera = field_of(model, people.test[0]), views_of(people.test[0], [2])[0].camera
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    pictures = []
    for threads in (1, 3):
        torch.set_num_threads(threads)
        pictures.append(model.render(field, camera).image)
        with ThreadPoolExecutor(1) as later:
            assert later.submit(torch.get_num_threads).result() == torch.get_num_threads() == threads
    assert pictures[0].max() > 0.05
    torch.testing.assert_close(*pictures, atol=1e-3, rtol=0)


@both
def test_the_result_follows_the_captures_world(name, people):
    model, capture = untrained(name), people.test[0]
    views, body = views_of(capture), model.bodies([capture]).of(capture, capture.frames[0])
    move = torch.tensor([[0.0, 0, 1, 5], [1, 0, 0, -7], [0, 1, 0, 2], [0, 0, 0, 1]])
    turn, shift = move[:3, :3], move[:3, 3]
    moved = [
        replace(v, camera=replace(v.camera, world_to_camera=v.camera.world_to_camera @ move.inverse())) for v in views
    ]
    carried = body and type(body)(body.points @ turn.T + shift, body.normals @ turn.T, turn @ body.axes)
    here = model.render(model.reconstruct(views, capture.up, body), views[0].camera).image
    there = model.render(model.reconstruct(moved, turn @ capture.up, carried), moved[0].camera).image
    assert here.max() > 0.05
    assert psnr(here[None], there[None]) > 45


@both
def test_a_person_s_loss_does_not_depend_on_the_rest_of_the_batch(name, people):
    model = untrained(name).train()
    samples = [model.training_set(people.train).draw(index, np.random.default_rng(index), "")[1] for index in range(2)]
    alone = [model.loss(stack([sample]), 0).terms["colour"] for sample in samples]
    torch.testing.assert_close(model.loss(stack(samples), 0).terms["colour"], sum(alone) / 2)


@both
def test_the_bundled_checkpoint_beats_the_visual_hull(name, adults):
    model, scorer = mvh_models.load(name), ImageScorer(lpips=False)
    cases = model.cases(adults, EvalSettings(views=4, angle=90), 2)
    rows = [model.evaluate(case.load(), scorer).scores for case in cases]
    for score, margin in (("psnr_box", 3), ("ssim_box", 0)):
        assert np.mean([row[score] - row[f"visual_hull/{score}"] for row in rows]) > margin


@both
def test_more_views_than_in_training_help_and_two_suffice(name, adults):
    model, (target,) = mvh_models.load(name), views_of(adults[0], [3])
    truth, scores = torch.nn.functional.avg_pool2d(target.image * target.mask, 4), []
    for numbers in ((0, 4), range(0, 16, 2)):
        drawn = model.render(field_of(model, adults[0], numbers), target.camera.resized(80, 80))
        scores.append(psnr(drawn.image[None], truth[None]))
        both_known = (drawn.depth > 0) & (target.depth[2::4, 2::4] > 0)
        assert (drawn.depth - target.depth[2::4, 2::4])[both_known].abs().median() < 0.08
    assert psnr(0 * truth[None], truth[None]) + 5 < scores[0] < scores[1]


def test_fine_tuning_on_another_rig_starts_from_the_bundled_weights(mvh, rig, tmp_path):
    words = "train.steps=1", "model.net.size=32", "model.views=3", "eval.views=3", "eval.samples=1", "eval.lpips=false"
    mvh("train", "init=ibrnet", "preset=demo", f"data.root={rig}", "out=run", *words)
    start, tuned = mvh_models.load("ibrnet").state_dict(), weights("run")
    assert 0 < max((tuned[key] - start[key]).abs().max() for key in start) < 0.02
    assert "init" in json.dumps(json.loads((tmp_path / "run/metrics.json").read_text()))

    small = "checkpoint=run", f"input={rig}", "out=result", "size=32", "video_frames=2"
    assert "views=" in mvh("infer", *small)
    assert {path.name for path in (tmp_path / "result").iterdir()} == {"turntable.mp4", "preview.png"}
    assert "takes 2 to 48 views" in mvh("infer", *small, "views=01", status=2)
    assert "no camera '77'" in mvh("infer", *small, "views=01,77", status=2)
    assert "memory_mb=1" in mvh("infer", *small, "memory_mb=1", status=2)
    assert "multiple of 16" in mvh("train", "model=ibrnet", "model.net.size=100", status=2)
    (rig / "mask/02/000000.png").unlink()
    assert "has no mask" in mvh("infer", *small, status=2)
