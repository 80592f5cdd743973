import torch

from mvh_models.geometry.camera import Camera, intrinsics
from mvh_models.geometry.mesh import Mesh
from mvh_models.render.mesh import rasterize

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
