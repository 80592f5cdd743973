from dataclasses import replace

import numpy as np
import oracle
import plyfile
import pytest
import roma
import torch
from test_gaussian_renderer import CUDA
from test_gaussian_renderer import scene as gaussian_scene

import mvh_models as mvh
from mvh_models.families.lara.meshing import fused_mesh
from mvh_models.geometry.batch import map_tensors, stack, to_device
from mvh_models.geometry.camera import Camera, intrinsics
from mvh_models.geometry.surfels import Surfels
from mvh_models.io.ply import write_mesh
from mvh_models.render import cuda_backend
from mvh_models.render.surfels import GRAZING, normals_of_depth, render_surfels


def scene(seed, channels=3):
    """Surfels from smaller than a pixel to a fifth of the picture, some of them behind the camera."""
    gaussians, camera = gaussian_scene(seed, channels=channels)
    parts = vars(gaussians) | {"scales": 3 * gaussians.scales[:, :2] ** 2}
    surfels = Surfels(**parts, sheen=0.3 * torch.randn(150, channels, 3))
    return surfels[camera.depth_of(surfels.means).abs() > 1], camera


def plain(means, normals, scale):
    axis = torch.linalg.cross(torch.tensor([[0.0, 0, 1]]), normals)
    rotations = torch.cat([1 + normals[:, 2:], axis], 1).expand(len(means), 4)
    ones = torch.ones(len(means), 3)
    return Surfels(means, rotations, scale * ones[:, :2], 0.9 * ones[:, 0], 0.5 * ones, torch.zeros(len(means), 3, 3))


@pytest.mark.parametrize("device", ["cpu", CUDA])
@pytest.mark.parametrize(("seed", "channels"), [(0, 3), (4, 1), (2, 6)])
def test_values_and_gradients_match_the_oracle(device, seed, channels):
    surfels, camera = (to_device(part, device) for part in scene(seed, channels))
    leaves = [tensor.requires_grad_() for tensor in vars(surfels).values()]
    ours, (*expected, cosine) = (
        list(vars(render_surfels(surfels, camera)).values()),
        oracle.render_surfels(surfels, camera),
    )
    steep = cosine > GRAZING
    assert steep.float().mean() > 0.7
    ours[2], expected[2] = ours[2] * steep, expected[2] * steep
    for got, want in zip(ours, expected, strict=True):
        torch.testing.assert_close(got, want, atol=5e-4, rtol=1e-4)
    probes = [torch.randn_like(output) for output in ours]
    for got, want in zip(*(torch.autograd.grad(outputs, leaves, probes) for outputs in (ours, expected)), strict=True):
        torch.testing.assert_close(got, want, atol=1e-3 * float(want.abs().max()), rtol=1e-3)


@pytest.mark.parametrize("device", ["cpu", CUDA])
@pytest.mark.parametrize("count", [1, 200])
def test_a_tilted_plane_has_its_own_depth_and_normal(device, count):
    torch.manual_seed(0)
    normal, point = torch.tensor([0.6, -0.48, -0.64]), torch.tensor([0.0, 0, 3])
    offsets = 0.4 * torch.randn(count, 3) * (count > 1)
    surfels = plain(point + offsets - (offsets @ normal)[:, None] * normal, normal[None], 0.3)
    camera = Camera(intrinsics(60, 20, 26), torch.eye(4), 48, 44)
    drawn = to_device(render_surfels(to_device(surfels, device), camera), "cpu")
    seen, expected = drawn.alpha > 0.02, (normal @ point) / (camera.rays() @ normal)
    assert expected[seen].max() - expected[seen].min() > 1
    torch.testing.assert_close(drawn.depth[seen], expected[seen], atol=1e-4, rtol=0)
    for normals in (drawn.normals / drawn.alpha, normals_of_depth(drawn.depth[None], camera[None])[0]):
        torch.testing.assert_close(normals[:, 26, 20], normal, atol=1e-3, rtol=0)


def test_views_windows_and_moves_agree():
    surfels, camera = scene(3)
    other = replace(camera, K=camera.K * torch.tensor([[0.7], [0.8], [1]]))
    whole, both = render_surfels(surfels, camera), render_surfels(surfels, stack([other, camera]))
    torch.testing.assert_close(both.image[1], whole.image, atol=1e-4, rtol=0)
    window = render_surfels(surfels, camera.window(5, 9, 30, 24))
    torch.testing.assert_close(window.image, whole.image[:, 9:33, 5:35], atol=1e-4, rtol=0)
    turn, shift = roma.random_rotmat(), torch.tensor([1.0, 2, 3])
    pose = camera.world_to_camera.clone()
    pose[:3, :3] = camera.rotation @ turn.T
    pose[:3, 3] = 2 * camera.translation - pose[:3, :3] @ shift
    moved = render_surfels(surfels.moved(turn, torch.tensor(2.0), shift), replace(camera, world_to_camera=pose))
    torch.testing.assert_close(moved.image, whole.image, atol=1e-3, rtol=0)


def test_empty_and_non_finite_scenes_draw_nothing():
    surfels, camera = scene(5)
    for hollow in (surfels[:0], map_tensors(surfels, lambda tensor: tensor * torch.nan)):
        assert not any(values.any() for values in vars(render_surfels(hollow, camera)).values())


def test_a_ply_file_has_the_harmonics_of_gsplat_and_reads_back(tmp_path):
    from gsplat.cuda._torch_impl import _spherical_harmonics

    surfels, camera = scene(6)
    mvh.write_gaussians(tmp_path / "s.ply", surfels)
    back = mvh.read_surfels(tmp_path / "s.ply")
    torch.testing.assert_close(
        render_surfels(back, camera).image, render_surfels(surfels, camera).image, atol=1e-4, rtol=0
    )
    table, direction = plyfile.PlyData.read(tmp_path / "s.ply")["vertex"], torch.tensor([0.6, -0.48, 0.64])
    names = [[f"f_dc_{c}", *(f"f_rest_{3 * c + order}" for order in range(3))] for c in range(3)]
    harmonics = torch.tensor(np.array([[table[name] for name in row] for row in names])).permute(2, 1, 0)
    colours = _spherical_harmonics(1, direction.expand(len(harmonics), 3), harmonics) + 0.5
    torch.testing.assert_close(colours, surfels.colours + surfels.sheen @ direction)
    assert mvh.read_gaussians(tmp_path / "s.ply").scales[:, 2].max() < 1e-5


def test_a_ball_of_surfels_fuses_into_a_closed_ball(tmp_path):
    torch.manual_seed(0)
    normals, centre = torch.nn.functional.normalize(torch.randn(4000, 3), dim=1), torch.tensor([1.0, -2, 5])
    mesh = fused_mesh(replace(plain(centre + 0.3 * normals, normals, 0.012), colours=normals / 2 + 0.5), 0.02)
    offsets = mesh.vertices - centre
    assert (offsets.norm(dim=1) - 0.3).abs().max() < 0.015
    assert ((mesh.vertex_normals() * offsets).sum(1) > 0).float().mean() > 0.99
    assert len(mesh.vertices) - len(mesh.faces) / 2 == 2
    assert (mesh.colours - (offsets / 0.6 + 0.5)).abs().mean() < 0.03
    write_mesh(tmp_path / "m.ply", mesh)
    file = plyfile.PlyData.read(tmp_path / "m.ply")
    assert np.array_equal(np.stack(file["face"]["vertex_indices"]), mesh.faces)
    assert np.array_equal(file["vertex"]["z"], mesh.vertices[:, 2])


def test_gsplat_is_called_as_its_own_checks_require(monkeypatch):
    """Runs gsplat's real entry point, with the CUDA kernels under it swapped for stand-ins of the right shapes."""
    from gsplat import rendering

    def projection(means, quats, scales, viewmats, *options):
        return tuple(torch.zeros(len(viewmats), len(means), *tail) for tail in ((2,), (2,), (), (3, 3), (3,)))

    def blending(centres, frames, colours, opacities, normals, densify, width, height, *args, **options):
        assert colours.shape == (*opacities.shape, 16)
        image = colours[:, None, :1].expand(-1, height, width, -1)
        return image, image[..., :1], image[..., :3], None, None

    monkeypatch.setattr(cuda_backend, "load", lambda: None)
    monkeypatch.setattr(torch, "zeros_like", lambda tensor, **options: torch.zeros(tensor.shape))
    monkeypatch.setattr(rendering, "fully_fused_projection_2dgs", projection)
    monkeypatch.setattr(rendering, "isect_tiles", lambda *args, **options: (None, None, None))
    monkeypatch.setattr(rendering, "isect_offset_encode", lambda _, images, w, h: torch.zeros(images, h, w))
    monkeypatch.setattr(rendering, "rasterize_to_pixels_2dgs", blending)
    surfels, camera = scene(0)
    channels = torch.rand(2, len(surfels.means), 8)
    image, alpha = cuda_backend.splat_surfels(surfels, channels, stack([camera, camera]))
    assert (image.shape, alpha.shape) == ((2, 37, 41, 9), (2, 37, 41))
    torch.testing.assert_close(image[1, 0, 0], torch.cat([channels[1, 0], camera.depth_of(surfels.means[:1])]))
