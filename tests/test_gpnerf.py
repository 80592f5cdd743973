from copy import deepcopy
from dataclasses import replace

import pytest
import torch
from helpers import settings_of
from torch.nn.functional import conv3d, grid_sample, instance_norm, max_pool3d

from mvh_models.body.model import load_body
from mvh_models.errors import UserError
from mvh_models.families.gpnerf.anchors import chosen_vertices
from mvh_models.families.gpnerf.sparse import Convolution, Voxels, with_zero_row
from mvh_models.nerf.rays import Rays, bounds, probe
from mvh_models.nerf.sight import Sight, read
from mvh_models.zoo.registry import build_family

UNUSED_NORM = 64
"""The published attention builds a LayerNorm that it never calls."""


@pytest.fixture
def family():
    torch.manual_seed(0)
    return build_family(settings_of("gpnerf", "demo").model).eval()


def moment(capture):
    return [capture.view(capture.frames[0], f"cam_{number:02d}") for number in (0, 4, 8, 12)], capture.up


def random_volume():
    torch.manual_seed(0)
    voxels = Voxels.at(torch.randint(0, 9, (60, 3)))
    x = torch.randn(len(voxels.places), 4)
    dense = torch.zeros(12, 12, 12, 4).index_put(tuple(voxels.places.T), x)
    return voxels, x, dense.permute(3, 0, 1, 2)[None]


def test_the_paper_preset_has_the_published_size():
    with torch.device("meta"):
        family = build_family(settings_of("gpnerf", "paper").model)
    assert sum(parameter.numel() for parameter in family.parameters()) == 9_523_844 - UNUSED_NORM


@pytest.mark.parametrize("strided", [False, True])
def test_sparse_convolutions_are_dense_ones_read_at_their_voxels(strided):
    voxels, x, dense = random_volume()
    layer = Convolution(4, strided)
    outputs, inputs = voxels.halved() if strided else (voxels, voxels.neighbours)
    occupied = dense[:, :1].abs()
    assert torch.equal(outputs.places, (max_pool3d(occupied, 3, 2, 1) if strided else occupied)[0, 0].nonzero())
    expected = conv3d(dense, layer.weight, stride=1 + strided, padding=1)[0][:, *outputs.places.T]
    torch.testing.assert_close(layer(x, inputs), instance_norm(expected[None], eps=1e-3)[0].T.relu())


def test_voxels_are_interpolated_as_a_dense_volume_is_and_are_zero_beyond():
    voxels, x, dense = random_volume()
    points = torch.rand(3, 2000) * 20 - 5
    expected = grid_sample(dense, (points.flip(0).T / 5.5 - 1)[None, None, None], align_corners=True)[0, :, 0, 0].T
    assert expected.any()
    torch.testing.assert_close(voxels.interpolate(with_zero_row(x), points), expected)


def test_another_body_gets_its_anchors_at_the_same_places():
    body = load_body()
    other, order = deepcopy(body), torch.randperm(len(body.template), generator=torch.Generator().manual_seed(0))
    other.template, other.faces = 1.1 * body.template[order] + 0.3, order.argsort()[body.faces]
    assert torch.equal(order[chosen_vertices(other, 200)], chosen_vertices(body, 200))
    assert torch.pdist(body.template[chosen_vertices(body, 200)]).min() > 0.04


@torch.no_grad()
def test_the_volume_knows_the_inside_of_the_body_from_the_outside(family, people):
    capture = people.test[0]
    scene = family.reconstruct(*moment(capture), family.body_of(capture, capture.frames[0])).scene
    body, side, sight = scene.body, scene.sources.cube.side, Sight.of(scene, True)
    volume = family.volume(body, side, read(family.encoder(sight.pictures), sight.place(body.points.T)[0]))
    inside, outside = (
        volume((body.points + lift / side * body.normals).T, body.normals.T)[0] for lift in (-0.03, 0.03)
    )
    assert inside[16].median() < -0.2 < 0.2 < outside[16].median()
    assert outside[18].median() > 0.5


@torch.no_grad()
def test_skipping_faint_samples_keeps_the_colours(family, people):
    capture = people.test[0]
    views, up = moment(capture)
    family.density.rest[-1].bias.fill_(1)
    field, counts = family.reconstruct(views, up, family.body_of(capture, capture.frames[0])), []
    camera, occupied = field.scene.sources.camera[0].resized(32, 32), field.scene.occupied
    spans = probe(Rays.through(camera, torch.arange(32 * 32)), occupied, bounds(occupied))
    spans = spans[spans.hit]
    still = torch.full((len(spans.near), family.samples), 0.5)
    still[:, 0], still[:, -1] = 0, 1
    family.colour.register_forward_hook(lambda _, __, colours: counts.append(colours.shape[1]))
    (every,), (shown,) = field.trace(spans, still), field.trace(spans, None)
    torch.testing.assert_close(shown.colours, every.colours, atol=5e-4, rtol=0)
    assert counts[1] < counts[0] / 3


def test_a_missing_or_misplaced_body_is_refused(family, people, mvh, rig):
    capture = people.test[0]
    body = family.body_of(capture, capture.frames[0])
    for points in (1000 * body.points, body.points + torch.tensor([1.0, 0, 0])):
        with pytest.raises(UserError, match="misses the masks"):
            family.reconstruct(*moment(capture), replace(body, points=points))
    with pytest.raises(UserError, match="needs the fitted body"):
        family.reconstruct(*moment(capture))
    assert "model=ibrnet, which needs none" in mvh("infer", "model=gpnerf", f"input={rig}", status=2)
    assert "needs a fitted body" in mvh("train", "model=gpnerf", "preset=test", f"data.root={rig}", status=2)
