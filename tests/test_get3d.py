from pathlib import Path

import numpy as np
import pytest
import torch
import trimesh
from helpers import settings_of
from PIL import Image

import mvh_models
from mvh_models.data.white import overlap
from mvh_models.engine.datasets import open_splits
from mvh_models.families.get3d.export import textured
from mvh_models.families.get3d.family import render
from mvh_models.families.get3d.tetrahedra import march
from mvh_models.gan.cameras import camera_labels, cameras_of, turned
from mvh_models.geometry.batch import stack
from mvh_models.geometry.mesh import Mesh
from mvh_models.render.mesh import rasterize
from mvh_models.zoo.registry import build_family


def test_the_paper_preset_has_the_published_size():
    with torch.device("meta"):
        family = build_family(settings_of("get3d", "paper").model)
    sizes = [sum(p.numel() for p in part.parameters()) for part in (family.generator, *family.judges())]
    assert (sizes[0], sum(sizes[1:])) == (34_314_180, 60_339_840)


@pytest.mark.parametrize("seed", range(3))
def test_marching_any_grid_gives_a_closed_surface_that_faces_outwards(seed):
    torch.manual_seed(seed)
    inside = torch.nn.functional.pad(torch.rand(7, 5, 6) < 0.3 + 0.2 * seed, [1] * 6)
    ends, faces = march(inside)
    assert (inside.flatten()[ends].sum(1) == 1).all()
    vertices = torch.stack(torch.unravel_index(ends, inside.shape), 2).float().mean(1)
    mesh = trimesh.Trimesh(vertices, faces, process=False)
    assert mesh.is_watertight and mesh.is_winding_consistent and len(faces.unique()) == len(ends)
    assert mesh.volume == pytest.approx(int(inside.sum()), rel=0.3)


def test_the_start_lines_up_with_the_data_from_the_true_cameras():
    settings = settings_of("get3d", "bundled", **{"data.people.held_out": 2})
    family = build_family(settings.model)
    (person,) = family.generate(*family.latents(0, 1))
    for capture in open_splits(settings.data, wanted=["test"]).test:
        real = family.portraits(capture, capture.frames[0], capture.cameras)
        scores = []
        for labels in (real.labels, turned(real.labels, 90)):
            cameras = cameras_of(labels, 64, 128)
            masks = torch.stack([render(person, cameras[index])[3] for index in range(len(labels))])
            scores.append(overlap(masks > 0, real.pictures[:, 3] > 127))
        assert scores[0] > 0.62 and scores[0] > scores[1] + 0.15


@pytest.mark.parametrize("bias", [-50.0, 50.0])
def test_a_full_or_empty_grid_still_trains(bias):
    settings = settings_of("get3d", **{"model.net.start": "random"})
    family = build_family(settings.model)
    family.generator.distance.last.bias.data.fill_(bias)
    sample = family.training_set(open_splits(settings.data).train).draw(0, np.random.default_rng(0), "")[1]
    terms = family.generator_loss(stack([sample]), 0).terms
    sum(terms.values()).backward()
    assert (terms["empty"] > 10) == (bias > 0)
    assert family.generator.distance.last.bias.grad * bias > 0
    assert all(parameter.grad.isfinite().all() for parameter in family.generator.parameters())


@torch.no_grad()
def test_the_baked_texture_shows_what_the_field_does():
    model = mvh_models.load("get3d")
    (person,) = model.generate(*model.latents(3, 1))
    baked = textured(person, 512)
    camera = cameras_of(camera_labels(torch.tensor([30.0]), torch.tensor([10.0])), 96, 128)[0]
    lowered = baked.mesh.vertices + torch.tensor([0, 1, 0]) * person.mesh.vertices[:, 1].min()
    seen = rasterize(Mesh(lowered[baked.layout.vertex_of(baked.mesh.faces)], baked.layout.faces), camera)
    u, v = (512 * seen.interpolate(baked.layout.uv)).long().unbind(1)
    expected = render(person, camera)[:3].flatten(1)[:, seen.pixels] / 2 + 0.5
    assert (baked.texture[:, 511 - v, u] - expected).abs().median() < 0.02


def test_files_hold_closed_upright_people_in_metres_whose_shape_and_texture_swap(mvh):
    small = ["infer", "model=get3d", "texture_size=128"]
    mvh(*small, "count=2", "shape_seed=1", "out=same", "video_frames=2")
    mvh(*small, "count=1", "out=plain")
    meshes = [trimesh.load_mesh(name) for name in ("same/000.glb", "same/001.obj", "plain/000.glb")]
    for mesh in meshes:
        assert mesh.visual.material.to_color(mesh.visual.uv).std(0).max() > 10
        mesh.merge_vertices(merge_tex=True, merge_norm=True)
        assert mesh.is_watertight and 0.04 < mesh.volume < 0.25
        assert mesh.bounds[0, 1] == pytest.approx(0, abs=1e-5) and 1.45 < mesh.extents[1] < 2
        assert mesh.extents[0] > 0.9 > 0.7 > mesh.extents[2]
        head = mesh.vertices[mesh.vertices[:, 1] > mesh.extents[1] - 0.15]
        assert np.ptp(head[:, 0]) < 0.35
    assert meshes[0].volume == pytest.approx(meshes[1].volume, rel=1e-4)
    assert meshes[0].volume != pytest.approx(meshes[2].volume, rel=1e-3)
    first, second = (np.array(Image.open(f"same/00{index}.png"), int) for index in range(2))
    assert np.abs(first - second).mean() > 5 and Path("same/interpolation.mp4").is_file()


def test_captures_without_fits_and_huge_grids_are_refused(mvh, rig):
    assert "no body fit" in mvh("train", "model=get3d", "preset=test", f"data.root={rig}", status=2)
    assert "points" in mvh("train", "model=get3d", "model.net.cell=0.005", status=2)


def test_the_start_that_checkpoints_add_to_stays_as_it_is():
    start = mvh_models.load("get3d").generator.start
    assert int((start < 0).sum()) == pytest.approx(2227, abs=2) and float(start.mean()) == pytest.approx(
        5.7526, abs=0.002
    )
