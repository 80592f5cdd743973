import json
from pathlib import Path

import numpy as np
import pytest
import torch
import trimesh
from helpers import log_of, settings_of
from PIL import Image

from mvh_models.body.layout import load_layout
from mvh_models.body.model import load_body
from mvh_models.config import BodySettings, PosedRequest
from mvh_models.data.white import overlap, silhouette
from mvh_models.errors import UserError
from mvh_models.families.texture_gan.face import FacePatch
from mvh_models.gan.mannequins import mannequins
from mvh_models.gan.scenes import Scenes
from mvh_models.gan.settings import PictureSettings
from mvh_models.gan.textures import Textures, read_texture
from mvh_models.geometry.batch import stack
from mvh_models.zoo.registry import build_family

TRAIN = ("train", "model=texture_gan", "preset=test")


def test_a_persons_own_texture_on_their_fit_looks_like_their_pictures(adults):
    scenes = Scenes(adults, PictureSettings(size=128), "open", BodySettings(), turning=False).around(0)
    real = scenes.picture / 255

    def error(texture):
        return float((scenes.stencil.filled(texture.expand(len(real), -1, -1, -1)) - real).abs().mean())

    texture = read_texture(adults[0].texture_file()) / 255
    dark = scenes.stencil.filled(torch.zeros(len(real), 3, 2, 2))
    assert overlap(*(silhouette(pictures.transpose(0, 1)) for pictures in (dark, real))) > 0.7
    assert error(texture) < 0.8 * min(error(texture.flip(1)), error(texture.flip(2)))


def test_the_second_stage_reaches_the_generator_through_the_renders(people):
    family = build_family(settings_of("texture_gan").model)
    first, second = family.stages(10)
    batch = stack([family.training_set(people.train).draw(0, np.random.default_rng(0), second.name)[1]])
    textures, renders = family.fakes(batch, batch.chance(0)).pictures
    (slopes,) = torch.autograd.grad(renders.sum(), textures)
    assert 0.1 < (slopes != 0).float().mean() < 0.9
    sizes = [len(stage.optimizers()["discriminator"].param_groups[0]["params"]) for stage in (first, second)]
    assert sizes[1] == 2 * sizes[0]


def write_textures(folder, count=12):
    for index in range(count):
        path = folder / ("male" if index % 2 else "female") / f"grey_{index:04d}.{'JPG' if index % 3 else 'png'}"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (40, 40), (20 * index, 0, 0)).save(path)
    (folder / "male/._grey_0001.JPG").write_text("a Mac's note")
    return folder


def test_a_folder_of_textures_is_split_and_kept_off_the_card(mvh, tmp_path):
    folder = write_textures(tmp_path / "my textures")
    train, test = (Textures([], str(folder), "open", 16, held_out).paths for held_out in (False, True))
    assert (len(train), len(test)) == (10, 2) and not set(train) & set(test)
    Image.new("RGB", (40, 20)).save(folder / "male/wide.png")
    mvh(*TRAIN, f"model.textures={folder}", "out=run")
    assert {row["stage"] for row in log_of("run")} == {"adversarial", "renders"}
    with pytest.raises(UserError, match="is 40x20"):
        read_texture(folder / "male/wide.png")
    card = Path("run/model/README.md").read_text() + Path("run/model/config.json").read_text()
    assert "my textures" not in card and "only procedural" not in card
    mvh("evaluate", "checkpoint=run", "out=again")
    scores = [json.loads(Path(out, "metrics.json").read_text())["baselines"] for out in ("run", "again")]
    assert scores[0] == scores[1]
    assert "holds 0 pictures" in mvh(*TRAIN, "model.textures=nowhere", status=2)


def test_smpl_textures_take_their_layout_from_the_users_obj_file(mvh, tmp_path):
    body, layout, models = load_body(), load_layout(), tmp_path / "models"
    models.mkdir()
    weights = body.weights[:, :24].clone()
    weights[:, 22:] = 0
    weights[:, 15] += 1 - weights.sum(1)
    np.savez(
        models / "SMPL_NEUTRAL.npz",
        v_template=body.template,
        f=body.faces,
        shapedirs=body.shape_basis[..., :10],
        posedirs=np.zeros((1, 3, 207), np.float32),
        J_regressor=body.joint_regressor[:24],
        kintree_table=body.parents[:24].expand(2, -1),
        weights=weights,
    )
    words = [*TRAIN, "model.net.layout=smpl", f"body.models={models}", "train.steps=2"]
    assert "model.textures=DIR" in mvh(*words, status=2)
    words.append(f"model.textures={write_textures(tmp_path / 'surreal')}")
    assert "smpl_uv.obj" in mvh(*words, status=2)
    corners = torch.stack([body.faces, layout.faces], 2).flip(0).roll(1, 1) + 1
    lines = [f"vt {u!r} {v!r}" for u, v in layout.uv.tolist()]
    lines += ["f " + " ".join(f"{vertex}/{uv}/1" for vertex, uv in face) for face in corners.tolist()]
    (models / "smpl_uv.obj").write_text("# Blender\r\n" + "\r\n".join(lines))
    assert torch.equal(load_layout("smpl", str(models)).faces, layout.faces)
    mvh(*words, "out=run")
    assert "body.models" in mvh("infer", "checkpoint=run", status=2)


def test_any_pose_is_dressed_upright_and_facing_forwards(mvh, people):
    (fit,) = people.test[0].folder.glob(f"smplx_params_new/{people.test[0].frames[0]}.npz")
    mvh("infer", "model=texture_gan", "count=2", "size=32", f"smpl={fit}", "video_frames=2", "out=a")
    assert {"000.glb", "001.png", "textures", "turntable.mp4", "interpolation.mp4"} <= {
        p.name for p in Path("a").iterdir()
    }
    mesh = trimesh.load_mesh("a/001.glb")
    assert mesh.bounds[0, 1] == pytest.approx(0, abs=1e-5)
    assert np.array_equal(mesh.visual.material.baseColorTexture, Image.open("a/textures/001.png"))
    mvh("infer", "model=texture_gan", "count=1", "only_textures=true", "out=a")
    assert [path.name for path in Path("a/textures").iterdir()] == ["000.png"]
    assert Path("a/earlier-1/textures/001.png").is_file()
    (standing,) = mannequins(PosedRequest(), 1, BodySettings(), "open")
    nose, right_eye, left_eye = standing.mesh.vertices[[279, 1060, 7752]]
    assert nose[1] > 1.4 and nose[2] > right_eye[2] and left_eye[0] > right_eye[0]


def test_a_face_lands_on_the_face_with_the_textures_own_skin_tone(tmp_path):
    photo = np.full((200, 150, 3), 230, np.uint8)
    photo[130:140, 45:65] = (230, 60, 60)  # A mark on the cheek, on the picture's left.
    Image.fromarray(photo).save(tmp_path / "face.png")
    patch = FacePatch(tmp_path / "face.png", (), load_body(), load_layout(), 64)
    blended = patch.blended(torch.full((3, 64, 64), 0.8))
    assert (blended[:, patch.mask == 0] - 0.8).abs().max() < 0.02
    assert float(blended[:, patch.mask > 0].median()) == pytest.approx(0.8, abs=0.03)
    (body,) = mannequins(PosedRequest(), 1, BodySettings(), "open")
    picture = body.render(blended, 0, 512, 512)
    rows, columns = (picture[0] - picture[1] > 0.2).nonzero().T
    assert rows.max() < 130 and 240 < columns.float().mean() < 256
    with pytest.raises(UserError, match="face_points"):
        FacePatch(tmp_path / "face.png", (100, 70, 50, 70, 75, 110), load_body(), load_layout(), 64)
