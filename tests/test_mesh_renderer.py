import pytest
import torch
import trimesh

from mvh_models.geometry.batch import map_tensors
from mvh_models.geometry.camera import Camera, intrinsics
from mvh_models.geometry.mesh import Mesh
from mvh_models.render.mesh import rasterize
from mvh_models.render.outlines import outlined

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


def blob(seed):
    """A bumpy ball whose faces are smaller than a pixel in places."""
    ball = trimesh.creation.icosphere(3, 0.5)
    vertices = torch.tensor(ball.vertices)
    bumps = 1 + 0.15 * (vertices @ torch.randn(3, 1, generator=torch.Generator().manual_seed(seed)).double() * 9).sin()
    return Mesh(vertices * bumps + torch.tensor([0.013, -0.021, 2]), torch.tensor(ball.faces))


def drawn(vertices, faces, camera=CAMERA, colours=None):
    mesh, camera = Mesh(vertices, faces), map_tensors(camera, torch.Tensor.double)
    seen = rasterize(mesh, camera)
    return outlined(mesh, camera, seen, seen.interpolate(vertices[:, :1] * 0 + 1 if colours is None else colours))


def test_a_soft_outline_has_the_true_area():
    mesh = blob(0)
    true = len(rasterize(Mesh(mesh.vertices.float(), mesh.faces), CAMERA.resized(1280, 960)).pixels) / 1600
    assert float(drawn(mesh.vertices, mesh.faces).sum()) == pytest.approx(true, rel=0.005)
    assert drawn(mesh.vertices - torch.tensor([0, 0, 5]), mesh.faces).sum() == 0


@pytest.mark.parametrize("seed", range(3))
def test_silhouette_gradients_match_finite_differences(seed):
    torch.manual_seed(seed)
    mesh, weights = blob(seed), torch.randn(3, 24, 32).double()
    vertices, colours = mesh.vertices.requires_grad_(), torch.rand_like(mesh.vertices)

    def score(moved):
        return (drawn(moved, mesh.faces, colours=colours) * weights).sum()

    (slopes,) = torch.autograd.grad(score(vertices), vertices)
    for direction in torch.randn(4, *vertices.shape).double():
        with torch.no_grad():
            measured = (score(vertices + 1e-8 * direction) - score(vertices - 1e-8 * direction)) / 2e-8
        assert float((slopes * direction).sum()) == pytest.approx(float(measured), rel=1e-4)


def test_the_gradient_of_the_area_holds_over_whole_pixels():
    mesh, scale = blob(1), torch.ones((), dtype=torch.double, requires_grad=True)

    def area(factor):
        return drawn(torch.cat([mesh.vertices[:, :2] * factor, mesh.vertices[:, 2:]], 1), mesh.faces).sum()

    measured = (area(1.15) - area(0.85)) / 0.3
    assert float(torch.autograd.grad(area(scale), scale)[0]) == pytest.approx(float(measured), rel=0.07)
