import json
from argparse import Namespace
from dataclasses import replace
from itertools import permutations
from pathlib import Path

import numpy as np
import plyfile
import pytest
import roma
import torch
from helpers import settings_of, weights
from PIL import ExifTags, Image, ImageOps
from safetensors.torch import save_file

import mvh_models
from mvh_models.config import EvalSettings
from mvh_models.data.crop import crop, outline_rays
from mvh_models.families.dust3r.alignment import align
from mvh_models.families.dust3r.dataset import Pairs, centred_camera
from mvh_models.families.dust3r.heads import Pointmap
from mvh_models.families.dust3r.losses import pointmap_terms, posed_terms
from mvh_models.families.dust3r.photos import read_photo
from mvh_models.families.dust3r.posed import Posed
from mvh_models.families.dust3r.scoring import degrees_between, depth_scores
from mvh_models.families.dust3r.settings import NetSettings
from mvh_models.geometry.batch import stack
from mvh_models.geometry.camera import Camera
from mvh_models.zoo.folder import save_model
from mvh_models.zoo.registry import build_family

RUN = ["train", "model=dust3r", "preset=test", "train.steps=1", "eval.samples=1"]
UNTRAINED = {"command": "", "step": 0, "steps": 0, "data": "", "procedural_only": True}


def points_in(camera, crops):
    world = crops.camera.position + crops.camera.rays() * crops.depth[..., None]
    return world @ camera.rotation.T + camera.translation


def published_tensors(head):
    """Random, with the names and shapes that the published network has at the test preset's sizes."""
    block = {"norm1": (16,), "norm2": (16,), "attn.qkv": (48, 16), "attn.proj": (16, 16)}
    block |= {"mlp.fc1": (64, 16), "mlp.fc2": (16, 64)}
    layers = {"patch_embed.proj": (16, 3, 8, 8), "enc_norm": (16,), "decoder_embed": (16, 16), "dec_norm": (16,)}
    layers |= {f"enc_blocks.0.{name}": shape for name, shape in block.items()}
    block |= {"norm3": (16,), "norm_y": (16,)} | {f"cross_attn.proj{part}": (16, 16) for part in ("q", "k", "v", "")}
    layers |= {
        f"dec_blocks{twin}.{n}.{name}": shape for twin in ("", 2) for n in (0, 1) for name, shape in block.items()
    }
    own, shapes = {"proj": (256, 16)}, {"mask_token": (1, 1, 16)}
    if head == "dpt":
        own = {f"dpt.act_postprocess.{level}.0": (6 << level, 16, 1, 1) for level in range(4)}
        own |= {
            f"dpt.act_postprocess.{level}.1": (6 << level, 6 << level, k, k) for level, k in ((0, 4), (1, 2), (3, 3))
        }
        own |= {"dpt.head.0": (8, 16, 3, 3), "dpt.head.2": (8, 8, 3, 3), "dpt.head.4": (4, 8, 1, 1)}
        for level in range(4):
            fusion = f"dpt.scratch.refinenet{level + 1}"
            own |= {f"{fusion}.resConfUnit{unit}.conv{n}": (16, 16, 3, 3) for unit in (1, 2) for n in (1, 2)}
            own[f"{fusion}.out_conv"] = (16, 16, 1, 1)
            for twin, name in ((1, f"layer{level + 1}_rn"), (2, f"layer{level + 1}_rn"), (2, f"layer_rn.{level}")):
                shapes[f"downstream_head{twin}.dpt.scratch.{name}.weight"] = (16, 6 << level, 3, 3)
    layers |= {f"downstream_head{twin}.{name}": shape for twin in (1, 2) for name, shape in own.items()}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    return {key: 0.1 * torch.randn(shape) for key, shape in shapes.items()}


@pytest.fixture
def untrained(tmp_path):
    settings = settings_of("dust3r").model
    torch.manual_seed(0)
    save_model(tmp_path / "untrained", settings, build_family(settings).state_dict(), UNTRAINED)
    return f"checkpoint={tmp_path / 'untrained'}"


@pytest.mark.parametrize(
    ("head", "published", "unused"), [("dpt", 571_171_208, 2_361_088), ("linear", 532_342_784, 768)]
)
def test_the_paper_preset_has_the_published_size(head, published, unused):
    with torch.device("meta"):
        family = build_family(settings_of("dust3r", "paper", **{"model.net.head": head}).model)
    assert sum(parameter.numel() for parameter in family.parameters()) == published - unused


def test_true_points_at_any_scale_have_no_error(people):
    batch = stack(
        [Pairs(people.train, settings_of("dust3r").model).draw(i, np.random.default_rng(i), "")[1] for i in range(3)]
    )
    world = batch.camera.position[:, :, None, None] + batch.camera.rays() * batch.depth[..., None]
    rotations, shifts = batch.camera.rotation[:, :, None].mT, batch.camera.translation[:, :, None, None]
    own, other = ((7 * (points @ rotations + shifts)).flatten(0, 1) for points in (world, world.flip(1)))
    first, second = (Pointmap(points, torch.zeros(points.shape[:-1])) for points in (own, other))
    terms = pointmap_terms(first, second, batch)
    assert terms["error"] < 1e-5
    assert float(terms["points"]) == pytest.approx(-2 * 0.2 * np.log(2), abs=1e-4)
    assert pointmap_terms(first, first, batch)["error"] > 0.05


@pytest.mark.parametrize("hand", [1, -1])
def test_true_orientations_turn_one_picture_into_the_other(people, hand):
    pair = Pairs(people.train, settings_of("dust3r").model).draw(0, np.random.default_rng(0), "")[1]
    pair = replace(pair, hips=hand * pair.hips)  # Without fits, the model may settle on mirrored axes.
    camera, subject = pair.camera, torch.tensor([0.1, 0.2, -1])
    own = (camera.rays() * pair.depth[..., None]) @ camera.rotation[:, None].mT
    middles = (camera.rotation @ subject + camera.translation)[..., None]

    def posed(order):
        votes = (camera.rotation @ pair.hips)[order, None]
        return Posed(Pointmap(own[order], torch.zeros_like(pair.depth)), middles[order], votes, torch.ones(2, 1))

    first, second, batch = posed([0, 1]), posed([1, 0]), stack([pair])
    assert pointmap_terms(first.pointmap, second.seen_from(first), batch)["error"] < 1e-5
    assert max(posed_terms((first, second), batch).values()) < 1e-4
    assert min(posed_terms((second, first), batch).values()) > 0.01
    unfitted = replace(batch, hips=0 * batch.hips)
    assert posed_terms((second, first), unfitted)["hips"] == 0


@pytest.mark.parametrize("count", [2, 5])
def test_alignment_recovers_cameras_and_depth_from_noisy_pairs(adults, count):
    torch.manual_seed(0)
    capture, crops = adults[0], []
    for index, name in enumerate(capture.cameras[::3][:count]):
        view, net = (
            capture.view(capture.frames[0], name),
            NetSettings(height=96 - 32 * (index % 2), width=80, coordinates=False),
        )
        crops.append(
            crop(view, centred_camera(view, outline_rays(view), capture.up, net, 0.7 + index / 20, (0.5, -0.5)))
        )

    def pointmap(i, j, scale):
        points = points_in(crops[i].camera, crops[j])
        noise = (
            0.004 * torch.randn_like(points) + (torch.rand_like(points[..., :1]) < 0.03) * torch.randn_like(points) / 3
        )
        return Pointmap(scale * (points + noise), torch.where(crops[j].depth > 0, 2.0, -6.0))

    scene = align(
        {
            (i, j): (pointmap(i, i, 1 + i + j / 3), pointmap(i, j, 1 + i + j / 3))
            for i, j in permutations(range(count), 2)
        }
    )
    scale = (crops[0].depth / scene[0].depth)[crops[0].depth > 0].median()
    for true, found in zip(crops, scene, strict=True):
        expected = true.camera.world_to_camera @ crops[0].camera.world_to_camera.inverse()
        assert degrees_between(found.camera.rotation, expected[:3, :3]) < 0.5
        assert (scale * found.camera.translation - expected[:3, 3]).norm() < 0.03
        assert float(found.camera.focal / true.camera.focal) == pytest.approx(1, abs=0.01)
        assert (scale * found.depth - true.depth)[true.depth > 0].abs().median() < 0.01


def test_depth_scores_follow_the_protocol():
    truth = torch.tensor([[[2.0, 2, 2, 2, 0, 0], [2, 2, 2, 2, 4, 4]]])
    scores = depth_scores(torch.tensor([[[10.0, 10, 21]]]), truth)
    assert scores == pytest.approx({"rel": 2 * 5 / 10, "tau": 80})
    turn = roma.rotvec_to_rotmat(torch.tensor([0, 0.5, 0]))
    assert float(degrees_between(turn, turn.T)) == pytest.approx(np.degrees(1), abs=1e-3)


@pytest.mark.parametrize("tag", range(1, 9))
def test_every_exif_turn_reads_as_the_upright_photo(tag, tmp_path):
    stored = Image.fromarray(np.random.default_rng(0).integers(0, 256, (30, 50, 3), np.uint8))
    stored.getexif()[ExifTags.Base.Orientation] = tag
    stored.save(tmp_path / "turned.png", exif=stored.getexif())
    Image.fromarray(np.array(ImageOps.exif_transpose(stored))).save(tmp_path / "upright.png")
    turned, upright = (read_photo(tmp_path / f"{name}.png", 32) for name in ("turned", "upright"))
    assert turned.size == upright.size == ((50, 30) if tag < 5 else (30, 50))
    assert torch.equal(turned.picture, upright.picture)


def test_photos_of_any_kind_get_depth_at_their_own_size_and_points_that_fit_it(mvh, untrained, tmp_path):
    rng = np.random.default_rng(0)
    cut_out = rng.integers(0, 256, (64, 64, 4), np.uint8)
    cut_out[..., 3] = 255 * (np.arange(64) >= 32)
    photos = {
        "wide é.JPG": rng.integers(0, 256, (70, 160, 3), np.uint8),
        "grey.png": cut_out[:, :42, 0],
        "cut.png": cut_out,
    }
    (tmp_path / "photos").mkdir()
    for name, pixels in photos.items():
        Image.fromarray(pixels).save(tmp_path / "photos" / name)
    (tmp_path / "photos/._cut.png").write_text("a file manager's")
    (tmp_path / "photos (1), June").symlink_to("photos")
    mvh("infer", untrained, "input=photos (1), June", "out=result", "confidence=1")
    cameras = json.loads(Path("result/cameras.json").read_text())
    table, used = plyfile.PlyData.read("result/points.ply")["vertex"], 0
    points = torch.tensor(np.stack([table[axis] for axis in "xyz"], 1))
    for (name, entry), count in zip(cameras.items(), (32 * 16, 32 * 21, 14 * 32), strict=True):
        depth = torch.from_numpy(np.load(f"result/depth/{name}.npy"))
        assert depth.shape == photos[entry["file"]].shape[:2] == (entry["height"], entry["width"])
        camera = Camera(torch.tensor(entry["K"]), torch.tensor(entry["world_to_camera"]), *depth.shape[::-1])
        pixels, z = camera.project(points[used : (used := used + count)])
        torch.testing.assert_close(depth[pixels[:, 1].long(), pixels[:, 0].long()], z, atol=1e-4, rtol=1e-3)
    assert used == len(points)
    assert not np.load("result/depth/cut.npy")[:, :32].any()

    np.save("result/depth/my_own.npy", np.zeros(1))
    mvh("infer", untrained, "input=photos/grey.png,photos/cut.png", "out=result")
    assert len(list(Path("result/earlier-1/depth").iterdir())) == 3
    assert {path.stem for path in Path("result/depth").iterdir()} == {"grey", "cut", "my_own"}


def test_bad_requests_are_explained(mvh, untrained, tmp_path):
    for name, size in {"a.png": (40, 30), "A.jpg": (40, 30), "strip.png": (500, 20)}.items():
        Image.new("RGB", size, "red").save(tmp_path / name)
    faults = {"a.png": "2 to 16", "a.png,a.png": "twice", "a.png,gone.jpg": "gone.jpg", "a.png,strip.png": "4 times"}
    for photos, message in faults.items():
        assert message in mvh("infer", untrained, f"input={photos}", status=2)
    assert "01_A.npy" in mvh("infer", untrained, "input=a.png,A.jpg")
    assert "trains on depth maps" in mvh(*RUN, "data.depth=none", status=2)


@pytest.mark.parametrize("head", ["linear", "dpt"])
def test_published_files_load_strictly(mvh, head, tmp_path):
    tensors, net = published_tensors(head), {"model.net.head": head, "model.net.coordinates": "false"}
    net["model.net.stem"] = "0"
    words = [*RUN, *map("=".join, net.items())]
    torch.save({"model": tensors, "args": Namespace(model="never evaluated")}, "naver.pth")
    save_model(tmp_path / "named", settings_of("dust3r", **net, **{"model.start": "naver.pth"}).model, {}, UNTRAINED)
    expected = tensors["dec_blocks2.1.cross_attn.projk.weight"]
    assert torch.equal(mvh_models.load("named").network.dec_blocks2[1].cross_attn.projk.weight, expected)
    mvh(*RUN, "init=named", "out=run", "model.rate=1e-9")
    torch.testing.assert_close(weights("run")["network.dec_blocks2.1.cross_attn.projk.weight"], expected)
    assert "built on published weights" in Path("run/model/README.md").read_text()
    assert str(tmp_path) not in Path("run/model/config.json").read_text()
    save_file(tensors | {"stray": torch.zeros(1)}, "blob")
    Path("more.safetensors").symlink_to("blob")
    assert "Keep one" in mvh(*RUN, "init=named", "model.start=naver.pth", "out=both", status=2)
    assert "left over stray" in mvh(*words, "model.start=more.safetensors", "out=more", status=2)


@pytest.mark.parametrize("head", ["linear", "dpt"])
def test_the_published_heads_train_in_bf16_and_keep_to_their_device(people, head):
    family = build_family(settings_of("dust3r", **{"model.net.head": head, "model.net.stem": 0}).model)
    batch = stack([family.training_set(people.train).draw(0, np.random.default_rng(0), "")[1]])
    expected = family.loss(batch, 0).terms
    with torch.autocast("cpu", torch.bfloat16), torch.device("meta"):
        terms = family.loss(batch, 0).terms
    sum(terms.values()).backward()
    torch.testing.assert_close(terms, expected, rtol=0.03, atol=1e-3)
    assert all(parameter.grad.isfinite().all() for parameter in family.parameters())


def test_the_bundled_checkpoint_places_unseen_people_and_cameras(adults):
    model, protocol = mvh_models.load("dust3r"), EvalSettings(angle=15, widest=120)
    rows = [model.evaluate(case.load(), None).scores for case in model.cases(adults, protocol, 12)]
    assert np.mean([row["rel"] for row in rows]) < 0.5 * np.mean([row["constant/rel"] for row in rows])
    assert np.median([row["median_rotation"] for row in rows]) < 15


def test_a_folder_without_weights_is_refused_unless_it_names_published_ones(mvh, tmp_path):
    save_model(tmp_path / "hollow", settings_of("dust3r").model, {}, UNTRAINED)
    assert "missing" in mvh("infer", "checkpoint=hollow", status=2)
