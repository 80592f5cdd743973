from pathlib import Path

import numpy as np
import pytest
import torch
from diffusers import UNet2DConditionModel
from diffusers.loaders.single_file_utils import convert_ldm_unet_checkpoint
from helpers import settings_of
from PIL import Image
from published import SD21_UNET, awakened
from test_pose_diffusion import NO_TRAINING, pixels

import mvh_models
from mvh_models.config import dump
from mvh_models.data.orbit import facing
from mvh_models.families.mvdream.cameras import azimuth_cosines, camera_labels
from mvh_models.families.mvdream.dataset import Orbit
from mvh_models.families.mvdream.reference import as_card, read_reference
from mvh_models.families.mvdream.unet import CAMERA_EMBEDDING, PREFIX, published_name
from mvh_models.metrics.scorer import ImageScorer
from mvh_models.zoo.checkpoint import find_checkpoint
from mvh_models.zoo.folder import save_model
from mvh_models.zoo.registry import build_family

TRAIN = ("train", "model=mvdream", "preset=test")


def with_cameras(base):
    return awakened(
        UNet2DConditionModel.from_config(UNet2DConditionModel.load_config(base / "unet") | CAMERA_EMBEDDING)
    )


def as_published(unet):
    return {PREFIX + published_name(key, unet): tensor for key, tensor in unet.state_dict().items()}


def test_the_paper_unet_has_the_published_size():
    with torch.device("meta"):
        assert sum(p.numel() for p in UNet2DConditionModel(**SD21_UNET, **CAMERA_EMBEDDING).parameters()) == 867_572_164


def test_published_names_are_those_that_diffusers_converts_from(sd21):
    unet = with_cameras(sd21)
    renamed = {key.replace("camera_embed.", "label_emb.0."): tensor for key, tensor in as_published(unet).items()}
    torch.testing.assert_close(
        convert_ldm_unet_checkpoint(renamed, unet.config), dict(unet.state_dict()), atol=0, rtol=0
    )


def test_the_front_camera_stands_on_x_in_opengl_axes():
    front, left = camera_labels(np.array([0, 90]), np.array([0, 30])).view(2, 4, 4)
    torch.testing.assert_close(front, torch.tensor([[0.0, 0, 1, 1], [1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 1]]))
    torch.testing.assert_close(left[:3, 3], torch.tensor([0, 0.75**0.5, 0.5]))
    assert torch.linalg.det(left) == pytest.approx(1)


def test_views_are_a_quarter_turn_apart_at_one_scale_and_never_the_reference(adults):
    net, capture = settings_of("mvdream", "demo").model.net, adults[0]
    orbit = Orbit.of(capture, lambda name: capture.view("0025", name))
    names, labels = orbit.choose(capture, "cam_02", 45, np.random.default_rng(0))
    assert names == ["cam_00", "cam_12", "cam_08", "cam_04"]  # The ring is numbered clockwise.
    x, y = labels.view(4, 4, 4)[:, :2, 3].T
    assert (torch.atan2(y, x).rad2deg() % 360).tolist() == pytest.approx([45, 135, 225, 315], abs=15)
    assert "cam_02" not in orbit.choose(capture, "cam_02", 0, np.random.default_rng(0))[0]
    for name in names:
        person = orbit.picture(capture.view("0025", name), net).amin(0) < 240
        assert person.float().mean() > 0.03 and not person[[0, -1]].any()


def test_views_see_each_other_and_the_reference_but_not_other_people():
    torch.manual_seed(0)
    family = build_family(settings_of("mvdream").model)
    cameras, text, references, latents = (
        torch.randn(2, 4, 16),
        torch.randn(2, 77, 16),
        torch.randn(2, 1, 4, 8, 8),
        torch.randn(8, 4, 8, 8),
    )

    def changed(cameras=cameras, references=references, latents=latents):
        return family.denoiser(cameras, text, references)(latents, torch.full((8,), 500)).flatten(1)

    def nudged(tensor):
        return torch.cat([tensor[:1] + 1, tensor[1:]])

    for change in ({"latents": nudged(latents)}, {"references": nudged(references)}, {"cameras": nudged(cameras)}):
        assert ((changed(**change) - changed()).abs().amax(1) > 1e-6).tolist() == [True] * 4 + [False] * 4


def test_the_card_is_narrower_from_the_side_and_mirrored_from_behind():
    latent = torch.zeros(1, 4, 16, 16)
    latent[..., 4:9, 8:14] = 1
    cosines = azimuth_cosines(camera_labels(np.array([0, 80, 180]), np.array(20)))
    front, side, back = as_card(latent.expand(3, -1, -1, -1), cosines)
    torch.testing.assert_close((front, back), (latent[0], latent[0].flip(-1)))
    assert float(side[..., 8:].sum() / front.sum()) == pytest.approx(0.7, abs=0.03)


def published_checkpoint(folder, base, tensors):
    """`mvdream_sd21`, with a small pickle in the published layout."""
    torch.save(
        tensors | {"first_stage_model.encoder.conv_in.bias": torch.ones(1), "betas": torch.ones(3)}, folder / "4view.pt"
    )
    values = dump(find_checkpoint("mvdream_sd21").settings, "model.")
    values |= {
        "model.net.base": str(base),
        "model.net.weights": str(folder / "4view.pt"),
        "model.net.height": 32,
        "model.net.width": 32,
    }
    settings = settings_of("mvdream", **values).model
    save_model(folder / "model", settings, {}, NO_TRAINING)
    return settings


def test_published_weights_load_strictly_and_run(mvh, tmp_path, sd21):
    unet = with_cameras(sd21)
    tensors = as_published(unet)
    family = build_family(published_checkpoint(tmp_path, sd21, tensors))
    torch.testing.assert_close(family.backbone.unet.state_dict(), unet.state_dict(), atol=0, rtol=0)
    mvh("infer", "checkpoint=model", "prompt=a man", "steps=2", "out=o")
    assert len(list(Path("o").glob("000_view?.png"))) == 4
    assert "no image=" in mvh("infer", "checkpoint=model", "image=o/000_view0.png", status=2)
    tensors[f"{PREFIX}stray.weight"] = tensors.pop(f"{PREFIX}camera_embed.0.bias")
    published_checkpoint(tmp_path, sd21, tensors)
    assert "missing class_embedding.linear_1.bias; left over stray.weight" in mvh("infer", "checkpoint=model", status=2)


@pytest.mark.parametrize("tune", ["frozen", "lora", "full"])
def test_a_plain_base_learns_cameras_and_takes_a_picture(mvh, sd15, tune):
    mvh(*TRAIN, f"model.net.base={sd15}", f"model.net.tune={tune}", "train.steps=2", "out=run")
    photo = np.zeros((60, 40, 4), np.uint8)
    photo[10:50, 15:25] = 200, 0, 0, 255
    Image.fromarray(photo).save("cut.png")
    mvh("infer", "checkpoint=run", "image=cut.png", "out=with")
    mvh("infer", "checkpoint=run", "out=without")
    assert (pixels("with/000_view2.png") != pixels("without/000_view2.png")).any()
    assert "no counterpart in diffusers" in mvh("export", "checkpoint=run", "out=x", "format=diffusers", status=2)


def test_a_reference_is_framed_alike_however_it_was_saved(mvh, tmp_path):
    net, person = settings_of("mvdream", "demo").model.net, np.full((200, 300, 3), 255, np.uint8)
    person[40:100, 30:70], person[100:160, 40:60] = (200, 0, 0), (0, 0, 200)
    Image.fromarray(person).save("white.png")
    Image.fromarray(np.dstack([person * (person.min(-1, keepdims=True) < 255), 255 - person.min(-1)])[20:, :120]).save(
        "cut.png"
    )
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(person)).save("turned.png", exif=exif)
    first, *others = (read_reference(Path(name), net) for name in ("white.png", "cut.png", "turned.png"))
    assert all(torch.equal(first, other) for other in others) and (first.amin(0) < 200).any(1).sum() == 59
    Image.new("RGB", (50, 50), "green").save("field.png")
    with pytest.raises(Exception, match="transparent or white"):
        read_reference(Path("field.png"), net)


def test_the_bundled_model_keeps_the_references_colours_all_round(mvh):
    person = np.full((200, 120, 3), 255, np.uint8)
    person[10:34, 50:70], person[34:105, 36:84], person[105:190, 42:78] = (200, 150, 120), (170, 25, 25), (30, 50, 130)
    Image.fromarray(person).save("person.png")
    assert "checkpoint=mvdream_sd21" in mvh("infer", "model=mvdream", "image=person.png", "out=result")
    for view in range(4):
        picture = np.array(Image.open(f"result/000_view{view}.png")).astype(int)
        chest, legs = (part[part.min(-1) < 200].mean(0) for part in (picture[16:28], picture[38:52]))
        assert (chest.argmax(), legs.argmax()) == (0, 2)


def test_with_four_cameras_the_reference_is_not_scored(rig):
    settings = settings_of("mvdream")
    sample = build_family(settings.model).cases(mvh_models.open_captures(rig), settings.eval, 1)[0].load()
    assert sample.novel.sum() == 3 and torch.equal(sample.truth[~sample.novel][0], sample.copy)
    assert sample.scores("", sample.copy.expand(4, -1, -1, -1), ImageScorer(lpips=False))["psnr"] < 35


def test_without_a_reference_azimuth_counts_from_the_persons_front(adults):
    capture = adults[0]
    orbit, front = Orbit.of(capture, lambda name: capture.view("0025", name)), facing(capture, "0025")
    names, _ = orbit.choose(capture, "cam_00", 0, np.random.default_rng(0), front)
    right_hip, left_hip = capture.keypoints2d("0025", names[0])[[9, 12], 0]
    assert left_hip - right_hip > 15
