from dataclasses import replace

import numba
import numpy as np
import oracle
import pytest
import torch
from gsplat.cuda import _torch_impl as reference

from mvh_models.errors import UserError
from mvh_models.geometry.batch import map_tensors, stack, to_device
from mvh_models.geometry.camera import Camera, look_at
from mvh_models.geometry.gaussians import Gaussians
from mvh_models.geometry.surfels import Surfels
from mvh_models.render import cuda_backend, gsplat_build, lanes, projection_kernels
from mvh_models.render.gaussians import prepare_renderer, render_gaussians
from mvh_models.render.surfels import render_surfels

CUDA = pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"))


def scene(seed, count=150, channels=3):
    """Some Gaussians are behind the camera, outside the guard band, opaque enough to be clamped, or too faint."""
    torch.manual_seed(seed)
    gaussians = Gaussians(
        torch.randn(count, 3) * torch.tensor([0.8, 0.8, 1.5]),
        torch.randn(count, 4),
        torch.rand(count, 3) * 0.3 + 0.01,
        (torch.rand(count) * 1.3 - 0.1).clamp(0, 1),
        torch.rand(count, channels),
    )
    pose = look_at(torch.tensor([0.4, 0.3, -3.0]), torch.zeros(3), torch.tensor([0.2, -1, 0]))
    return gaussians, Camera(torch.tensor([[60.0, 0, 17], [0, 55, 22], [0, 0, 1]]), pose, 41, 37)


@pytest.mark.parametrize("device", ["cpu", CUDA])
@pytest.mark.parametrize(("seed", "channels"), [(0, 3), (1, 1), (2, 35)])
def test_values_and_gradients_match_the_oracle(device, seed, channels):
    gaussians, camera = (to_device(part, device) for part in scene(seed, channels=channels))
    leaves = [tensor.requires_grad_() for tensor in vars(gaussians).values()]
    ours, expected = list(vars(render_gaussians(gaussians, camera)).values()), oracle.render(gaussians, camera)
    for got, want in zip(ours, expected, strict=True):
        torch.testing.assert_close(got, want.float(), atol=2e-4, rtol=1e-4)
    assert expected[1].max() > 0.9995
    probes = [torch.randn_like(output) for output in ours]
    gradients = (torch.autograd.grad(outputs, leaves, probes) for outputs in (ours, [e.float() for e in expected]))
    for got, want in zip(*gradients, strict=True):
        torch.testing.assert_close(got, want, atol=5e-4 * float(want.abs().max()), rtol=1e-3)


def test_projection_matches_gsplats_reference():
    gaussians, camera = scene(3, count=500)
    covariances, _ = reference._quat_scale_to_covar_preci(gaussians.rotations, gaussians.scales, compute_preci=False)
    radii, centres, depths, conics, _ = reference._fully_fused_projection(
        gaussians.means, covariances, camera.world_to_camera[None], camera.K[None], camera.width, camera.height
    )
    inputs = (*list(vars(gaussians).values())[:4], camera.world_to_camera, camera.K)
    splats, boxes = projection_kernels.project((*(x[None].numpy() for x in inputs), camera.width, camera.height))
    drawn = torch.from_numpy((boxes[..., 0] < boxes[..., 1]) & (boxes[..., 2] < boxes[..., 3]))
    assert drawn.sum() > 200
    assert (radii[drawn] > 0).all()
    expected = torch.cat([centres, conics, depths[..., None]], -1)
    torch.testing.assert_close(torch.from_numpy(splats)[drawn], expected[drawn], atol=1e-3, rtol=1e-3)


def test_a_batch_equals_its_scenes_on_any_number_of_threads():
    scenes = [scene(seed) for seed in range(3)]
    together = render_gaussians(stack([g for g, _ in scenes]), stack([c for _, c in scenes])).image
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    apart = torch.stack([render_gaussians(*one).image for one in scenes])
    torch.set_num_threads(threads)
    assert torch.equal(together, apart)


def test_gradients_do_not_depend_on_the_number_of_threads():
    gaussians, camera = (stack(part) for part in zip(scene(0, count=151), scene(1, count=151), strict=True))
    leaves, threads, found = (
        [tensor.requires_grad_() for tensor in vars(gaussians).values()],
        torch.get_num_threads(),
        [],
    )
    for count in (1, 3):
        torch.set_num_threads(count)
        found.append(torch.autograd.grad(render_gaussians(gaussians, camera).image.square().sum(), leaves))
    torch.set_num_threads(threads)
    torch.testing.assert_close(*found, atol=0, rtol=0)


def test_what_is_not_finite_spreads_no_farther_than_its_gaussian():
    gaussians, camera = scene(4)
    gaussians = Gaussians(**vars(gaussians) | {"scales": gaussians.scales * 0.05})
    leaves = [tensor.requires_grad_() for tensor in vars(gaussians).values()]
    drawn = render_gaussians(gaussians, camera)
    empty, maps = drawn.alpha == 0, list(vars(drawn).values())
    assert 0.1 < empty.float().mean() < 0.9
    probes = [torch.ones_like(values).masked_fill(empty, torch.nan) for values in maps]
    assert all(gradient.isfinite().all() for gradient in torch.autograd.grad(maps, leaves, probes))
    spoilt = Gaussians(**vars(gaussians) | {"colours": gaussians.colours * torch.nan})
    assert torch.equal(render_gaussians(spoilt, camera).image[0].isfinite(), empty)


def test_the_vector_exponential_is_good_to_rounding():
    @numba.njit
    def in_place(rows):
        for row in range(len(rows)):
            lanes.store(rows, row, lanes.exp(lanes.load(rows, row)))

    values = np.linspace(-30, 30, 1000 * lanes.LANES, dtype=np.float32).reshape(1000, -1)
    expected = np.exp(values.astype(float))
    in_place(values)
    np.testing.assert_allclose(values, expected, rtol=2e-6)


def test_rendering_a_window_equals_cutting_a_render():
    gaussians, camera = scene(4)
    gaussians = Gaussians(**vars(gaussians) | {"scales": gaussians.scales * 0.05})
    whole, window = render_gaussians(gaussians, camera), render_gaussians(gaussians, camera.window(5, 9, 30, 24))
    torch.testing.assert_close(window.image, whole.image[:, 9:33, 5:35], atol=1e-4, rtol=0)


def test_empty_and_non_finite_scenes_draw_nothing():
    gaussians, camera = scene(5)
    for hollow in (gaussians[:0], map_tensors(gaussians, lambda tensor: tensor * torch.nan)):
        rendering = render_gaussians(hollow, camera)
        assert not rendering.alpha.any()
        assert not rendering.depth.any()


def test_gsplat_is_called_as_its_own_checks_require(monkeypatch):
    """Runs gsplat's real entry point, with the CUDA kernels under it swapped for stand-ins of the right shapes."""
    from gsplat import rendering

    def projection(means, covars, quats, scales, viewmats, Ks, width, height, **options):
        assert not options["packed"]
        covariances, _ = reference._quat_scale_to_covar_preci(quats, scales, compute_preci=False)
        return reference._fully_fused_projection(means, covariances, viewmats, Ks, width, height)

    def blending(centres, conics, colours, opacities, width, height, *args, **options):
        image = colours[..., None, :1, :].expand(*colours.shape[:-2], height, width, -1)
        return image, image[..., :1]

    monkeypatch.setattr(cuda_backend, "load", lambda: None)
    monkeypatch.setattr(rendering, "fully_fused_projection", projection)
    monkeypatch.setattr(rendering, "isect_tiles", lambda *args, **options: (None, None, None))
    monkeypatch.setattr(rendering, "isect_offset_encode", lambda _, images, w, h: torch.zeros(images, h, w))
    monkeypatch.setattr(rendering, "rasterize_to_pixels", blending)
    gaussians, camera = (stack(part) for part in zip(scene(0), scene(1), strict=True))
    image, alpha = cuda_backend.splat(gaussians, camera)
    assert (image.shape, alpha.shape) == ((2, 37, 41, 4), (2, 37, 41))
    first = torch.cat([gaussians.colours[:, 0], camera.depth_of(gaussians.means[:, 0])[:, None]], -1)
    torch.testing.assert_close(image[:, 0, 0], first)


@pytest.fixture
def no_compiler(monkeypatch, tmp_path):
    monkeypatch.setenv("MVH_CACHE", str(tmp_path))
    monkeypatch.setattr("torch.utils.cpp_extension._find_cuda_home", lambda: None)


def test_a_gpu_without_a_compiler_is_explained(no_compiler):
    gsplat_build.load.cache_clear()
    with pytest.raises(UserError, match=r"nvcc.*CUDA Toolkit.*CUDA_HOME"):
        prepare_renderer(torch.device("cuda"))


def test_kernels_built_ahead_of_time_need_no_compiler(no_compiler, mvh, monkeypatch):
    assert "nvcc" in mvh("doctor", "gpus=8.0,9.0", status=2)
    with monkeypatch.context() as login_node:
        login_node.setattr(gsplat_build, "_compile", lambda capabilities, library: library.touch())
        library = gsplat_build.built(["9.0", "8.0"])
    assert gsplat_build.built(["9.0"]) == library
    with pytest.raises(UserError, match="nvcc"):
        gsplat_build.built(["8.6"])


@pytest.mark.parametrize("device", [CUDA])
@pytest.mark.parametrize("kind", ["gaussians", "surfels"])
def test_gsplat_matches_the_cpu_renderer_on_a_large_scene(device, kind):
    """Rounding moves a few splats across the thresholds on alpha, so whole tensors are compared."""
    gaussians, camera = scene(5, count=100_000)
    gaussians, camera = replace(gaussians, scales=gaussians.scales / 20), camera.resized(410, 370)
    splats, render = gaussians[camera.depth_of(gaussians.means) > 1], render_gaussians
    if kind == "surfels":
        flat = {"scales": splats.scales[:, :2], "sheen": 0.1 * torch.randn(len(splats.means), 3, 3)}
        splats, render = Surfels(**vars(splats) | flat), render_surfels
    probe, results = torch.randn(4, 370, 410), []
    for place in ("cpu", device):
        leaves = map_tensors(to_device(splats, place), lambda tensor: tensor.clone().requires_grad_())
        drawn = render(leaves, camera)
        layers = torch.cat([drawn.image, drawn.alpha[None]])
        results.append([layers, drawn.depth * drawn.alpha])
        results[-1] += torch.autograd.grad(layers, list(vars(leaves).values()), probe.to(place))
    errors = [float(((got.cpu() - want).norm() / want.norm()).detach()) for want, got in zip(*results, strict=True)]
    print(kind, "relative errors:", *(f"{error:.1e}" for error in errors))
    assert max(errors[:2]) < 1e-3 and max(errors) < 1e-2
