from dataclasses import replace
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import surface_points

from mvh_models.config import EvalSettings
from mvh_models.data.augment import MIRROR, mirrored, with_rough_mask
from mvh_models.data.capture import View
from mvh_models.data.crop import crop, frame_person, locate
from mvh_models.data.splits import split_captures
from mvh_models.data.views import choose_views, held_out_views
from mvh_models.engine.loader import Loader
from mvh_models.errors import UserError
from mvh_models.geometry.camera import Camera, look_at

UP = torch.tensor([0.0, 0, 1])


def outfits(count, split=None, first=0):
    return [
        SimpleNamespace(name=str(first + i), person=first + i, split=split, frames=list("abcdefghij"))
        for i in range(count)
    ]


def names(captures):
    return [capture.name for capture in captures]


@pytest.mark.parametrize("count", [2, 3, 10, 200])
def test_splits_share_no_outfit_and_lose_none(count):
    splits = split_captures(outfits(count))
    assert splits.train
    assert splits.test
    assert sorted(names([*splits.train, *splits.validation, *splits.test]), key=int) == names(outfits(count))


def test_smaller_sets_nest_and_the_official_test_set_stays():
    splits = split_captures(outfits(5, "test", 900) + outfits(100, "train"))
    assert names(splits.limited(10).train) == names(splits.limited(50).train)[:10]
    assert names(splits.limited(10).test) == names(outfits(5, first=900))
    with pytest.raises(UserError, match="only 95"):
        splits.limited(96)


def test_a_lone_outfit_holds_out_its_last_fifth():
    splits = split_captures(outfits(1))
    assert ("".join(splits.train[0].frames), "".join(splits.test[0].frames)) == ("abcdefgh", "ij")


def ring(azimuths):
    """Cameras named by their azimuth, in an order that says nothing about it."""
    azimuths = np.random.default_rng(0).permutation(azimuths)
    positions = torch.tensor(np.stack([np.cos(np.radians(azimuths)), np.sin(np.radians(azimuths)), 0 * azimuths], 1))
    poses = torch.stack([look_at(3 * position.float(), torch.zeros(3), UP) for position in positions])
    return SimpleNamespace(name="ring", folder="ring", cameras=azimuths.tolist(), poses=poses, frames=["1", "2", "3"])


def apart(a, b):
    return abs((a - b + 180) % 360 - 180)


@pytest.mark.parametrize("count", [2, 3, 4])
def test_views_are_chosen_by_angle(count):
    capture = ring(np.arange(16) * 22.5)
    choices = [choose_views(capture, "1", count, (45, 45), np.random.default_rng(seed)) for seed in range(40)]
    for choice in choices:
        assert sorted(apart(*pair) for pair in combinations(choice.sources, 2))[: count - 1] == [45] * (count - 1)
        assert sorted(apart(choice.target, source) for source in choice.sources)[:2] == [22.5, 22.5]
    assert len({choice.target for choice in choices}) > 10


def test_sparse_rigs_give_their_nearest():
    choice = choose_views(ring([0.0, 60, 140, 260]), "1", 2, (45, 45), np.random.default_rng(0))
    assert (sorted(choice.sources), choice.target) == ([0, 60], 140)
    assert choose_views(ring([0.0, 60]), "1", 2, (45, 45), np.random.default_rng(0)).target in (0, 60)


def test_held_out_views_are_fixed_distinct_and_within_the_limit():
    first, second = (names(held_out_views([ring(np.arange(16) * 22.5)], EvalSettings(), 9)) for _ in range(2))
    assert first == second
    assert 3 < len(set(first)) == len(first) <= 9


def test_every_epoch_visits_every_item_in_a_new_order():
    class Indices(list):
        def draw(self, index, rng, stage):
            return str(index), index

    batches = Loader(Indices(range(9)), 0, 2, range(2), workers=0).batches(range(9), "any")
    seen = [drawn.sample for batch in batches for drawn in batch]
    assert sorted(seen[:9]) == sorted(seen[9:]) == list(range(9))
    assert seen[:9] != seen[9:]


CENTRE, RADIUS = torch.tensor([0.2, -0.1, 1.0]), 0.5


def ball(rng, azimuth):
    """A ball whose colour is its surface normal, seen by a rolled, off-centre camera with unequal focal lengths."""
    position = torch.tensor([np.cos(azimuth), np.sin(azimuth), rng.uniform(0.1, 0.7)]).float() * rng.uniform(3, 5)
    aim, roll = (torch.tensor(rng.normal(0, scale, 3)).float() for scale in (0.1, 1))
    size = int(rng.choice([160, 700]))
    K = torch.tensor([[1.3 * size, 0, 0.53 * size], [0, 1.2 * size, 0.55 * size], [0, 0, 1]])
    camera = Camera(K, look_at(position, CENTRE + aim, roll), size, size + 30)
    rays = camera.directions(camera.pixel_centres(torch.arange(size * (size + 30))))
    a, b = rays.square().sum(-1), rays @ (CENTRE - position)
    depth = ((b - (b * b - a * ((CENTRE - position).square().sum() - RADIUS**2)).sqrt()) / a).nan_to_num()
    colours = (((position + rays * depth[:, None] - CENTRE) / RADIUS + 1) * 127.5).round().clamp(0, 255).byte()
    depth = depth.view(size + 30, size)
    return View("ball", colours.view(size + 30, size, 3).numpy(), camera, depth > 0, depth)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("mirror", [False, True])
def test_crops_are_upright_whole_and_exact(seed, mirror):
    rng = np.random.default_rng(seed)
    views = [ball(rng, 0), ball(rng, 1)]
    subject = locate(views)
    assert (subject.centre - CENTRE).norm() < 0.02
    sign = MIRROR[:3] if mirror else 1
    for view, camera in zip(views, frame_person([view.camera for view in views], subject, UP, 96, 128), strict=True):
        crops = mirrored(crop(view, camera)) if mirror else crop(view, camera)
        assert abs(crops.camera.rotation[0] @ UP) < 1e-5
        assert crops.camera.rotation[1] @ UP < 0
        assert crops.mask[:, [0, -1]].max() < 0.5 < crops.mask[:, 4].max()
        inner = (crops.mask == 1) & (crops.depth > 0)
        normals = (surface_points(crops.depth * inner, crops.camera) * sign - CENTRE) / RADIUS
        assert abs((normals.norm(dim=-1) - 1).mean()) < 2e-3
        # A shift of a tenth of a pixel would move the mean by 2.2e-3.
        assert (crops.image[:, inner].T * 2 - 1 - normals).mean(0).abs().max() < 2e-3


@pytest.mark.parametrize("fault", ["inverted", "centimetres"])
def test_wrong_extrinsics_are_noticed(fault):
    views = [ball(np.random.default_rng(0), azimuth) for azimuth in (0, 1)]
    for index, view in enumerate(views):
        pose = view.camera.world_to_camera
        pose = pose.inverse() if fault == "inverted" else pose * torch.tensor([1, 1, 1, 100])
        views[index] = replace(view, camera=replace(view.camera, world_to_camera=pose))
    with pytest.raises(UserError, match="world-to-camera and in metres"):
        locate(views)


def test_rough_masks_differ_but_keep_the_person(adults):
    view = adults[0].view("0025", "cam_00")
    for seed in range(20):
        rough = with_rough_mask(view, np.random.default_rng(seed))
        mask = crop(rough, view.camera).mask > 0.5
        assert 0.45 < (mask & view.mask).sum() / (mask | view.mask).sum() < 1
