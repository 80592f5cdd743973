import shutil

import numpy as np
import pytest
import torch
from helpers import surface_points
from PIL import Image

import mvh_models as mvh
from mvh_models.config import PeopleSettings
from mvh_models.geometry.camera import Camera, intrinsics
from mvh_models.geometry.mesh import Mesh
from mvh_models.render.mesh import rasterize
from mvh_models.synthetic import cache
from mvh_models.synthetic.person import sample_person
from mvh_models.synthetic.rigs import UP, make_rig
from mvh_models.synthetic.template import template

CAMERA = Camera(intrinsics(30, 15, 13), torch.eye(4), 32, 24)
QUAD = torch.tensor([[0, 1, 2], [0, 2, 3]])


def test_a_tilted_plane_has_its_exact_depth_and_no_cracks():
    corners = torch.tensor([[-3.0, -3], [3, -3], [3, 3], [-3, 3]])
    vertices = torch.cat([corners, 2 + 0.5 * corners[:, :1]], 1)
    fragments = rasterize(Mesh(vertices, QUAD), CAMERA)
    assert len(fragments.pixels) == 32 * 24
    rays = CAMERA.directions(CAMERA.pixel_centres(fragments.pixels))
    torch.testing.assert_close(fragments.depth, 2 / (1 - 0.5 * rays[:, 0]))
    torch.testing.assert_close(fragments.interpolate(vertices), rays * fragments.depth[:, None], atol=1e-4, rtol=0)


def test_the_nearest_face_wins_and_gradients_reach_it():
    square = torch.tensor([[-0.3, -0.3, 0], [0.3, -0.3, 0], [0.3, 0.3, 0], [-0.3, 0.3, 0]])
    vertices = torch.cat([square + torch.tensor([0, 0, z]) for z in (3.0, 2.0, -1.0)]).requires_grad_()
    fragments = rasterize(Mesh(vertices, torch.cat([QUAD, QUAD.flip(1) + 4, QUAD + 8])), CAMERA)
    torch.testing.assert_close(fragments.depth, torch.full_like(fragments.depth, 2))
    fragments.depth.mean().backward()
    torch.testing.assert_close(vertices.grad[:, 2].view(3, 4).sum(1), torch.tensor([0.0, 1, 0]))


def test_views_agree_with_each_other_and_with_the_body(adults):
    for capture in adults:
        first, second = (capture.view("0025", camera) for camera in ("cam_00", "cam_01"))
        assert torch.equal(first.mask, first.depth > 0)
        points = surface_points(first.depth, first.camera)
        assert torch.cdist(points[::20], surface_points(second.depth, second.camera)).amin(1).median() < 0.006
        assert -0.06 < points[:, 2].max() <= 1e-4  # Standing on the floor.
        body = mvh.load_body()
        skin = body(capture.body("0025")).vertices[0, body.faces.unique()]
        assert torch.cdist(points[::20], skin).amin(1).median() < 0.04


def test_normals_face_the_camera_with_y_up(adults):
    capture = adults[0]
    view = capture.view("0025", "cam_03")
    path = capture.folder.parents[2] / "normal" / capture.name / "normal/cam_03/0025.jpg"
    stored = torch.tensor(np.array(Image.open(path)) / 127.5 - 1).float() * torch.tensor([1, -1, -1])
    index = torch.arange(view.depth.numel())
    points = view.camera.unproject(view.camera.pixel_centres(index), view.depth.flatten()) @ view.camera.rotation.T
    down, across = torch.gradient(points.view(*view.depth.shape, 3), dim=(0, 1))
    from_depth = torch.nn.functional.normalize(torch.linalg.cross(down, across), dim=-1)
    assert (stored * from_depth).sum(-1)[view.mask].median() > 0.97


def test_everyone_is_dressed_and_no_two_are_alike():
    rest = template()
    x, y, _ = rest.points.T
    on_body = torch.isin(torch.arange(len(x)), rest.body_faces)
    private = rest.points[on_body & (x.abs() < 0.14) & (y > -0.52) & (y < 0.05)]
    persons = [sample_person(np.random.default_rng(seed)) for seed in range(40)]
    for person in persons:
        assert (torch.stack([garment.inside(private) for garment in person.garments]).amax(0) > 0).all()
    assert torch.pdist(torch.stack([person.albedo(person.surface()).flatten() for person in persons])).min() > 5


def test_the_far_rig_is_outside_every_range_of_the_varied_ones():
    def traits(camera):
        roll = torch.atan2(camera.rotation[0] @ UP, -camera.rotation[1] @ UP).abs()
        shift = (camera.K[:2, 2] - 50).abs().min()
        return torch.stack([camera.position[:2].norm(), camera.position @ UP, camera.focal, roll, shift])

    varied = torch.stack(
        [traits(c) for seed in range(60) for c in make_rig("varied", np.random.default_rng(seed), 100)]
    )
    far = torch.stack([traits(camera) for camera in make_rig("far", np.random.default_rng(0), 100)])
    assert (far.amin(0) > varied.amax(0)).all()
    assert varied[:, 0].aminmax() == pytest.approx((2, 4.5), abs=1e-3)


def test_people_are_the_same_after_an_interruption_and_in_worker_processes(monkeypatch):
    settings = PeopleSettings(outfits=3, size=48, rig="varied")
    folders = cache.outfit_folders(settings)["train"]
    root = folders[0].parents[2]

    def contents():
        return {path: path.read_bytes() for path in root.rglob("*") if path.suffix in (".png", ".exr", ".jpg")}

    cache.make_outfits(folders, settings, cores=2)
    before = contents()
    folders[1].rename(folders[1].with_name(".partial-0-100001"))
    shutil.rmtree(folders[2])
    monkeypatch.setattr(cache, "FEW", 1)
    cache.make_outfits(folders, settings, cores=2)
    assert contents() == before
    assert [capture.name for capture in mvh.open_captures(root)] == ["100000", "100001", "100002"]
