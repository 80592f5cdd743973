import json

import cv2
import numpy as np
import pytest
import torch
from helpers import surface_points
from PIL import Image

import mvh_models as mvh
from mvh_models.diffusion.pictures import USUAL_LIGHT
from mvh_models.render.mesh import rasterize
from mvh_models.synthetic.caption import describe
from mvh_models.synthetic.figure import template
from mvh_models.synthetic.identity import sample_identity
from mvh_models.synthetic.looks.fabrics import colour_name
from mvh_models.synthetic.paint import Spots
from mvh_models.synthetic.pieces import clip
from mvh_models.synthetic.rigs import UP, make_rig
from mvh_models.synthetic.session import plan_session
from mvh_models.synthetic.settings import SynthSettings
from mvh_models.synthetic.texture import uv_texture
from mvh_models.synthetic.traits import traits


@pytest.fixture(scope="module")
def sessions():
    return [plan_session(2 * number, SynthSettings(size=256)) for number in range(24)]


def test_views_agree_with_each_other_and_with_the_body(adults):
    for capture in adults:
        first, second = (capture.view("0025", camera) for camera in ("cam_00", "cam_01"))
        assert torch.equal(first.mask, first.depth > 0)
        points = surface_points(first.depth, first.camera)
        assert torch.cdist(points[::20], surface_points(second.depth, second.camera)).amin(1).median() < 0.006
        assert points[:, 2].max() <= 1e-4  # Nothing is under the floor.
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


def test_labels_agree_with_the_body_and_the_pictures(adults):
    body = mvh.load_body()
    for capture in adults:
        labels = np.load(capture.folder / "labels/0025.npz")
        skin = body(capture.body("0025")).vertices[0].numpy()
        assert np.abs(traits().keypoints @ skin - labels["keypoints3d"][:, :3]).max() < 0.02
        assert np.median(np.linalg.norm(skin[traits().landmarks] - labels["landmarks3d"], axis=1)) < 0.005
        frame = json.loads((capture.folder / "labels.json").read_text())["frames"]["0025"]
        recording = np.load(capture.folder / f"clips/{frame['clip']}.npz")
        assert (recording["action"], recording["fps"]) == (frame["action"], 25)
        assert np.array_equal(recording["keypoints3d"][frame["clip_frame"]], labels["keypoints3d"][:, :3])
        for index, name in list(enumerate(labels["cameras"]))[::5]:
            mask = capture.view("0025", name).mask.numpy()
            rows, columns = np.nonzero(mask)
            assert labels["boxes"][index].tolist() == [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
            points = np.vstack([labels["keypoints2d"][index], labels["landmarks2d"][index]])
            x, y = points[points[:, 2] > 0, :2].astype(int).T
            assert cv2.dilate(mask.view(np.uint8), np.ones((5, 5)))[y, x].all()


def test_no_skin_shows_between_the_armpits_and_the_thighs(sessions):
    for session in sessions:
        person, (_, scene) = session.person, next(session.scenes())
        for camera in list(session.cameras.values())[::4]:
            fragments = rasterize(scene.mesh, camera)
            x, y, _ = (
                fragments.interpolate(scene.attributes[:, :3]).numpy()[person.owners[fragments.corners[:, 0]] == 0].T
            )
            assert len(y) and not ((np.abs(x) < 0.25) & (y < -0.03) & (y > -0.5)).any()


def test_no_two_are_alike_and_all_have_irises(sessions):
    textures = np.stack([uv_texture(session.person, 64).ravel() for session in sessions])
    assert (torch.pdist(torch.tensor(textures).float(), p=1) / textures.shape[1]).min() > 8
    front_and_side = np.array([[0.03, 0.329, 0.14, 0, 0], [0.041, 0.329, 0.134, 0, 0]], np.float32).T
    for session in sessions:
        pupil, white = session.person.pieces[1].paint(Spots(front_and_side, 0.001)).mean(0)
        assert pupil < 0.1 < 0.7 < white


def test_the_caption_names_the_colours_that_are_seen(sessions):
    verdicts = []
    for session in sessions:
        person, (_, scene) = session.person, next(session.scenes())
        for slot in {"top", "bottom"} - ({"top"} if "outer" in person.attributes else set()):
            paint = next(layer.paint for layer in person.layers if slot in layer.words)
            pixels = []
            for camera in list(session.cameras.values())[::4]:
                fragments = rasterize(scene.mesh, camera)
                chosen = np.array([piece.paint == paint for piece in person.pieces])[
                    person.owners[fragments.corners[:, 0]]
                ]
                pixels.append(scene.shoot(camera).image.reshape(-1, 3)[fragments.pixels.numpy()[chosen]])
            named = person.attributes[f"{slot}_colour"]
            assert named in describe(person.attributes)
            verdicts.append(colour_name((np.median(np.vstack(pixels), 0) / 255 / USUAL_LIGHT).clip(0, 1)) == named)
    assert np.mean(verdicts) > 0.9


def test_captions_read_as_sentences():
    words = {"sex": "woman", "age": "24", "top": "dress", "top_colour": "orange", "top_pattern": "dotted"}
    words |= {"bottom": "dress", "hair": "bun", "hair_colour": "red", "shoes": "boots", "shoes_colour": "brown"}
    assert (
        describe(words)
        == "This young woman wears an orange dotted dress. She has red hair in a bun and wears brown boots."
    )
    words = {"sex": "man", "age": "60", "top": "vest", "bottom": "jeans", "bottom_pattern": "denim", "outer": "coat"}
    assert (
        describe(words | {"beard": "grey"})
        == "This older man wears a vest and jeans, with a coat. He is bald and has a beard."
    )


def test_identities_are_adults_of_every_tone_whose_shape_follows_their_sex():
    people = [sample_identity(np.random.default_rng(seed)) for seed in range(300)]
    assert 18 <= min(person.age for person in people) < 65 < max(person.age for person in people) <= 75
    assert np.histogram([person.tone for person in people], 5, (0, 1))[0].min() > 40
    skin, basis = np.unique(traits().skin_faces), mvh.load_body().shape_basis[:, 1].numpy()
    heights = {
        sex: [np.ptp((template()[:, 1] + basis @ p.shape)[skin]) for p in people if p.sex == sex]
        for sex in ("man", "woman")
    }
    assert 1.55 < np.mean(heights["woman"]) < 1.68 < np.mean(heights["man"]) < 1.82


def test_clipping_keeps_exactly_the_part_inside():
    points, faces = np.array([[0.0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]]), np.array([[0, 1, 2], [0, 2, 3]])
    blends, kept, cut = clip(faces, 0.3 - points[:, 0])
    a, b, c = (blends @ points)[kept].swapaxes(0, 1)
    assert np.cross(b - a, c - a)[:, 2].sum() / 2 == pytest.approx(0.3)
    assert (blends @ points)[cut, 0] == pytest.approx(np.full((2, 2), 0.3))


def test_edges_are_anti_aliased_and_the_body_shadows_itself(sessions):
    session = sessions[0]
    _, scene = next(session.scenes())
    camera = session.cameras["cam_00"]
    shot = scene.shoot(camera)
    changed, mask = (shot.image != scene.backdrop.seen_by(camera)).any(-1), (shot.depth > 0).view(np.uint8)
    fringe = cv2.dilate(mask, np.ones((3, 3))) > mask
    assert changed[fringe].mean() > 0.25
    assert changed[cv2.dilate(mask, np.ones((7, 7))) == 0].mean() < 1e-3
    facing = scene.mesh.vertex_normals() @ scene.lights.directions[0] > 0.5
    assert 0.03 < (scene.attributes[facing, -1] == 0).float().mean() < 0.9


@pytest.mark.parametrize(
    ("name", "count", "heights"), [("ring", 16, [1.59]), ("rig48", 48, [1.1, 1.59, 2.07]), ("rig24", 24, [1.5, 2])]
)
def test_the_papers_rigs(name, count, heights):
    positions = torch.stack([camera.position for camera in make_rig(name, np.random.default_rng(0), 64)])
    assert len(positions) == count and torch.pdist(positions).min() > 0.4
    assert (positions @ UP).round(decimals=3).unique().tolist() == pytest.approx(heights)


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
