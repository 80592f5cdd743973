import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import settings_of, surface_points, weights
from safetensors.torch import save_file

import mvh_models
from mvh_models.config import EvalSettings
from mvh_models.data.crop import locate
from mvh_models.data.cube import crop_sources
from mvh_models.data.visual_hull import visual_hull
from mvh_models.families.lara.dataset import ViewsAround
from mvh_models.families.lara.losses import solid_term
from mvh_models.families.lara.pixels import hints
from mvh_models.geometry.surfels import Surfels
from mvh_models.metrics.image import ms_ssim, psnr, ssim
from mvh_models.metrics.scorer import ImageScorer
from mvh_models.nn.cells import Cells, convolve
from mvh_models.zoo.registry import build_family

AROUND = ("cam_00", "cam_04", "cam_08", "cam_12")
RUN = ["train", "model=lara", "preset=test", "train.steps=1", "eval.samples=1"]
AS_PUBLISHED = [*RUN, "model.net.pixels=false"]


def views_of(capture, names=AROUND):
    return [capture.view(capture.frames[0], name) for name in names]


def published_tensors():
    """Random, with the names and shapes that the published network has at the test preset's sizes."""
    shapes = {"cls_token": (1, 1, 16), "pos_embed": (1, 5, 16)}
    layers = {"patch_embed.proj": (16, 3, 8, 8), "norm": (16,), "blocks.0.norm1": (16,), "blocks.0.norm2": (16,)}
    layers |= {"blocks.0.attn.qkv": (48, 16), "blocks.0.attn.proj": (16, 16)}
    layers |= {"blocks.0.mlp.fc1": (64, 16), "blocks.0.mlp.fc2": (16, 64)}
    shapes, layers = ({f"img_encoder.model.{key}": shape for key, shape in part.items()} for part in (shapes, layers))
    shapes |= {"view_embed": (1, 4, 8, 1, 1, 1), "vol_decoder.pos_embed": (1, 16, 4, 4, 4)}
    shapes |= dict.fromkeys(["dense_grid", "centers", "volume_grid", "group_centers"], (1, 3))
    layers |= {"dir_norm.norm": (16,), "dir_norm.mlp.1": (32, 32), "vol_decoder.norm": (16,), "decoder.norm": (16,)}
    layers |= {"vol_decoder.deconv": (16, 16, 2, 2, 2), "decoder.mlp_fine.0": (64, 16), "decoder.mlp_fine.2": (12, 64)}
    layers |= {f"decoder.mlp_coarse.{index}": (rows, 16) for index, rows in ((0, 16), (2, 16), (4, 44))}
    attentions = {"decoder.cross_att": 8}
    for layer in ("vol_decoder.layers.0", "vol_decoder.layers.1"):
        layers |= {f"{layer}.norm{n}": (16,) for n in (1, 2, 3)} | {
            f"{layer}.mlp.0": (32, 16),
            f"{layer}.mlp.3": (16, 32),
        }
        shapes[f"{layer}.cnn.weight"], attentions[f"{layer}.cross_attn"] = (16, 16, 3, 3, 3), 24
    for name, keys in attentions.items():
        parts = {"q_proj_weight": 16, "k_proj_weight": keys, "v_proj_weight": keys, "out_proj.weight": 16}
        shapes |= {f"{name}.{part}": (16, columns) for part, columns in parts.items()}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    return {f"net.{key}": 0.1 * torch.randn(shape) for key, shape in shapes.items()}


def test_the_paper_preset_has_the_published_size():
    with torch.device("meta"):
        family = build_family(settings_of("lara", "paper").model)
    assert sum(parameter.numel() for parameter in family.parameters()) == 125_335_880


def test_the_sparse_convolution_is_a_dense_one_of_a_volume_with_holes():
    torch.manual_seed(0)
    cells = Cells.all(5, torch.device("cpu"))[torch.randperm(125)[:70]]
    x, weight = torch.randn(70, 3, requires_grad=True), torch.randn(4, 3, 3, 3, 3, requires_grad=True)
    volume = torch.zeros(125, 3).index_copy(0, cells.numbers(), x).T.view(1, 3, 5, 5, 5)
    dense = torch.nn.functional.conv3d(volume, weight, padding=1)[0].flatten(1).T[cells.numbers()]
    sparse, probe = convolve(x, weight, cells.neighbours()), torch.randn(70, 4)
    torch.testing.assert_close(sparse, dense)
    torch.testing.assert_close(*(torch.autograd.grad(y, (x, weight), probe) for y in (sparse, dense)))


def test_the_cells_that_are_kept_hold_the_person_and_little_else(adults):
    family = build_family(settings_of("lara", "demo").model)
    for capture in adults:
        views = views_of(capture)
        sources = crop_sources(views, locate(views), capture.up, 128)
        means = family.network.coarse(sources, 0.01)[0].means.detach()[::2]
        means = ((64 * means).floor() + 0.5) / 64
        other = capture.view(capture.frames[0], "cam_02")
        points = (
            (surface_points(other.depth, other.camera) - sources.cube.centre) @ sources.cube.axes / sources.cube.side
        )
        assert (torch.cdist(points[::10], means).amin(1) < 1 / 64).float().mean() > 0.99
        assert len(means) < 0.12 * 64**3
        torch.testing.assert_close(sources.camera.position[0, :2], torch.zeros(2), atol=1e-5, rtol=0)


def test_what_a_picture_cuts_off_is_not_ruled_out(adults):
    views = views_of(adults[0])
    rows = int(views[0].mask.nonzero()[:, 0].float().quantile(0.8))
    camera = views[0].camera.window(0, 0, 320, rows)
    cut = [replace(views[0], pixels=views[0].pixels[:rows], mask=views[0].mask[:rows], camera=camera), *views[1:]]
    sources = crop_sources(cut, locate(cut), adults[0].up, 128)
    points = surface_points(views[0].depth, views[0].camera) - sources.cube.centre
    assert sources.gaps(points @ sources.cube.axes / sources.cube.side).quantile(0.99) < 0.015


def test_one_mask_of_four_does_not_cut_the_head_off(adults):
    views = views_of(adults[0])
    mask, top = views[0].mask.clone(), int(views[0].mask.nonzero()[0, 0])
    mask[: top + 30] = False
    family, heights = build_family(settings_of("lara", "demo").model), []
    for given in (views, [replace(views[0], mask=mask), *views[1:]]):
        heights.append((family.reconstruct(given, adults[0].up).means @ adults[0].up).max())
    assert heights[1] > heights[0] - 0.05


def test_hints_do_not_depend_on_the_order_of_the_views(adults):
    views = views_of(adults[0])
    sources, order = crop_sources(views, locate(views), adults[0].up, 128), torch.tensor([2, 0, 3, 1])
    parts = {name: getattr(sources, name)[order] for name in ("pictures", "coverage", "clearance", "camera")}
    points = torch.rand(2000, 3, generator=torch.Generator().manual_seed(0)) * 0.3 - 0.15
    found = hints(sources, points)
    torch.testing.assert_close(hints(replace(sources, **parts), points), found, atol=1e-4, rtol=0)
    assert (found[:, :4].diff() >= 0).all()
    assert torch.equal(found[:, 3] < -0.5, (found[:, 3] < -0.5) & (sources.gaps(points) == 0))
    assert (found[:, 3] < -0.5).any()


def test_depth_maps_make_what_they_see_past_clear_and_the_inside_opaque(adults):
    settings = settings_of("lara", "demo").model
    sample = ViewsAround(adults, settings).draw(0, np.random.default_rng(0), "")[1]
    camera, depth = sample.sight_camera[0], sample.sight[0]

    def loss(beyond, opacity, known=sample.sight):
        points = (camera.position + camera.rays() * (depth + beyond)[..., None])[depth.isfinite() & (depth > 0)]
        surfels = Surfels(points, None, None, torch.full([len(points)], opacity), None, None)
        return solid_term(surfels, known, sample.sight_camera)

    assert loss(-0.03, 0.01) < 0.05 < 4 < loss(-0.03, 0.99)
    assert loss(0.015, 0.9) < loss(0.015, 0.1)
    assert loss(-0.03, 0.99, torch.zeros_like(sample.sight)) == 0


def test_the_visual_hull_gives_back_a_source_view(adults):
    views = views_of(adults[0])
    picture = visual_hull(crop_sources(views, locate(views), adults[0].up, 320, 0.5), views[1].camera)
    assert psnr(picture[None], (views[1].image * views[1].mask)[None]) > 29


def test_the_result_follows_the_captures_world(adults):
    family, views = build_family(settings_of("lara").model).eval(), views_of(adults[0])
    move = torch.tensor([[0.0, 0, 1, 5], [1, 0, 0, -7], [0, 1, 0, 2], [0, 0, 0, 1]])
    moved = [
        replace(v, camera=replace(v.camera, world_to_camera=v.camera.world_to_camera @ move.inverse())) for v in views
    ]
    here = family.render(family.reconstruct(views, adults[0].up), views[0].camera)
    there = family.render(family.reconstruct(moved, move[:3, :3] @ adults[0].up), moved[0].camera)
    assert here.max() > 0.05
    assert psnr(here[None], there[None]) > 50


def test_ms_ssim_of_one_scale_is_ssim_and_more_scales_forgive_noise():
    torch.manual_seed(0)
    a = torch.nn.functional.interpolate(torch.rand(1, 3, 8, 8), 176, mode="bilinear")
    b = a + 0.05 * torch.randn_like(a)
    torch.testing.assert_close(ms_ssim(a[..., :16], b[..., :16]), ssim(a[..., :16], b[..., :16]))
    from torchmetrics.functional.image import multiscale_structural_similarity_index_measure as reference

    assert float(ms_ssim(a, b)) == pytest.approx(float(reference(a, b, data_range=1.0)), abs=0.005)


def test_inference_writes_surfels_that_render_as_the_model_does(mvh, rig, tmp_path):
    mvh(*RUN, "out=run")
    assert "views=" in mvh("infer", "checkpoint=run", f"input={rig}", "out=result", "size=32", "mesh_cell=0.1")
    assert {"gaussians.ply", "turntable.mp4", "preview.png"} <= {path.name for path in (tmp_path / "result").iterdir()}
    mvh("infer", "checkpoint=run", f"input={rig}", "views=01,02,04", "out=result", "size=32", "mesh_cell=0.1")
    model, capture = mvh_models.load("run"), mvh_models.open_captures(rig)[0]
    views = views_of(capture, ("01", "02", "04"))
    own = model.render(model.reconstruct(views, capture.up), views[0].camera)
    back = mvh_models.render_surfels(mvh_models.read_surfels("result/gaussians.ply"), views[0].camera)
    torch.testing.assert_close(back.image.clamp(0, 1), own, atol=2e-3, rtol=0)
    assert "two to four" in mvh("infer", "checkpoint=run", f"input={rig}", "views=01", status=2)

    mvh("export", "checkpoint=run", "out=exported")
    mvh(
        "evaluate",
        "checkpoint=exported",
        "out=scores",
        "data.people.held_out=1",
        "data.people.size=80",
        "eval.lpips=false",
    )
    assert json.loads((tmp_path / "scores/metrics.json").read_text())["protocol"]["views"] == 4


def test_the_bundled_checkpoint_beats_the_visual_hull(adults):
    model, scorer = mvh_models.load("lara"), ImageScorer(lpips=False)
    rows = [
        model.evaluate(case.load(), scorer).scores for case in model.cases(adults, EvalSettings(views=4, angle=90), 4)
    ]
    assert np.mean([row["psnr_box"] - row["visual_hull/psnr_box"] for row in rows]) > 3


def test_a_run_starts_from_published_weights_and_then_does_without_them(mvh, tmp_path):
    tensors = published_tensors()
    torch.save({"state_dict": tensors, "hyper_parameters": np.float64(1)}, tmp_path / "lara.ckpt")
    mvh(*AS_PUBLISHED, "out=run", "model.start=lara.ckpt", "model.rate=1e-9")
    trained = weights("run")
    torch.testing.assert_close(trained["network.volume.table"][6], tensors["net.vol_decoder.pos_embed"][0, :, 0, 1, 2])
    torch.testing.assert_close(
        trained["network.fine.attention.key.weight"], tensors["net.decoder.cross_att.k_proj_weight"]
    )
    (tmp_path / "lara.ckpt").unlink()
    assert mvh_models.load("run").settings.start == "lara.ckpt"

    dino = {key.removeprefix("net.img_encoder.model."): value for key, value in tensors.items() if "img_enc" in key}
    save_file(dino, "dino.safetensors")
    mvh(*RUN, "out=dino", "model.start=dino.safetensors", "model.rate=1e-9")
    torch.testing.assert_close(weights("dino")["network.encoder.dino.pos_embed"], dino["pos_embed"])

    save_file({key: value for key, value in tensors.items() if "cnn" not in key}, "short.safetensors")
    assert "missing volume.layers.0.convolution" in mvh(
        *AS_PUBLISHED, "out=short", "model.start=short.safetensors", status=2
    )
    assert "neither a file nor" in mvh(*RUN, "out=none", "model.start=gone.ckpt", status=2)
