import json
import shutil

import numpy as np
import pytest
import torch
from diffusers import StableDiffusionControlNetPipeline, UNet2DConditionModel
from helpers import settings_of, weights
from PIL import Image
from published import SD15_UNET, SD21_UNET, awakened, write_base, write_controlnet
from safetensors.torch import load_file, save_file
from test_motion import FILES, write_poses

import mvh_models
from mvh_models.config import BodySettings, dump
from mvh_models.data.memo import Memo
from mvh_models.diffusion.backbone import Backbone
from mvh_models.diffusion.pictures import colour_scores
from mvh_models.diffusion.prompts import paraphrase
from mvh_models.families.pose_diffusion.family import new_controlnet
from mvh_models.families.pose_diffusion.framing import frame_body, viewpoint
from mvh_models.families.pose_diffusion.settings import PoseRequest
from mvh_models.geometry.batch import stack
from mvh_models.io.index import Source
from mvh_models.render.body_maps import BodyMaps
from mvh_models.synthetic.requested import requested_bodies
from mvh_models.zoo.checkpoint import find_checkpoint
from mvh_models.zoo.folder import save_model
from mvh_models.zoo.registry import build_family

TRAIN = ("train", "model=pose_diffusion", "preset=test")
NO_TRAINING = {"command": "", "step": 0, "steps": 0, "data": "", "procedural_only": True}


def saved(folder, **changes):
    settings = settings_of("pose_diffusion", **changes).model
    torch.manual_seed(0)
    family = build_family(settings)
    save_model(folder, settings, awakened(family.controlnets) and family.state_dict(), NO_TRAINING)
    return folder


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return f"checkpoint={saved(tmp_path_factory.mktemp('small'))}"


def pixels(path):
    return np.array(Image.open(path)).astype(int)


def maps_of(kind, azimuth=0, size=(192, 256)):
    body, (posed,), up = requested_bodies(PoseRequest(), 1, BodySettings())
    return BodyMaps(body, posed, frame_body(posed, viewpoint(posed, up, azimuth, 0), up, *size))((kind,)).float()


def test_maps_follow_the_public_controlnets():
    normal, depth = maps_of("normal"), maps_of("depth")
    person = depth[0] > 0
    assert normal[:, 0, 0].tolist() == [128, 128, 255] and normal[2][person].mean() > 200
    row, top = int(person.sum(1).argmax()), int(person.any(1).int().argmax())
    left, right = person[row].nonzero()[[0, -1], 0]
    assert normal[0, row, left] > 180 > 80 > normal[0, row, right]
    assert normal[1, top][person[top]].mean() > 200
    side = maps_of("depth", azimuth=90)[0]
    assert side.max() == 255 and side[person.shape[0] // 2].max() > side[20].max()  # The near hand, and the head.


def test_the_skeleton_tells_left_from_right_and_front_from_back():
    def where(picture, colour):
        return (picture == torch.tensor(colour)[:, None, None]).all(0).nonzero().float()

    front, back = maps_of("skeleton"), maps_of("skeleton", azimuth=180)
    right_wrist, nose = [170, 255, 0], [255, 0, 0]
    assert where(front, right_wrist)[:, 1].mean() < 96 < where(back, right_wrist)[:, 1].mean()
    assert len(where(front, nose)) and not len(where(back, nose))


def test_heads_and_feet_are_never_cut_off(adults):
    for size in ((96, 128), (128, 128), (128, 64)):
        person = maps_of("depth", size=size)[0] > 0
        assert not (person[0].any() or person[-1].any()) and person.any(1).float().mean() > 0.88
    family = build_family(settings_of("pose_diffusion", "bundled").model)
    for case in family.cases(adults, settings_of("pose_diffusion").eval, 4):
        sample = case.load()
        assert not sample.mask[[0, -1]].any()
        assert sample.mask[sample.maps[3:].amax(0) > 0].float().mean() > 0.97  # The body lies within the person.


def test_colours_are_read_from_their_own_parts():
    picture, regions = torch.ones(3, 8, 8), torch.zeros(2, 8, 8, dtype=torch.bool)
    picture[:, :4], picture[:, 4:] = torch.tensor([[0.6, 0.1, 0.1], [0.15, 0.28, 0.55]])[..., None, None]
    regions[0, :4] = regions[1, 4:] = True
    assert colour_scores(picture, regions, {"top_colour": "red", "bottom_colour": "blue"}) == {
        "top_colour": 1,
        "bottom_colour": 1,
    }
    assert colour_scores(picture, regions, {"top_colour": "blue", "bottom_colour": "red"}) == {
        "top_colour": 0,
        "bottom_colour": 0,
    }
    assert colour_scores(picture, regions, {}) == {"top_colour": None, "bottom_colour": None}


def test_paraphrases_keep_each_colour_with_its_garment():
    facts = {"sex": "man", "top": "shirt", "top_colour": "red", "bottom": "shorts", "bottom_colour": "green"}
    prompts = [paraphrase(facts, np.random.default_rng(seed)) for seed in range(200)]
    assert len(set(prompts)) > 150 and np.mean(["green shorts" in prompt for prompt in prompts]) > 0.9
    assert not any("red shorts" in prompt or "green shirt" in prompt for prompt in prompts)


@pytest.mark.parametrize(
    "prompt",
    ["top: red, shirt #3", "${HOME} and $(date)", 'she said "no", it\'s 000123', "穿红色T恤的女人", "null", "a=b"],
)
def test_prompts_reach_the_tokenizer_as_typed(mvh, small, monkeypatch, prompt):
    seen, tokens = [], Backbone.tokens
    monkeypatch.setattr(Backbone, "tokens", lambda self, text: seen.append(text) or tokens(self, text))
    mvh("infer", small, f"prompt={prompt}", f"negative_prompt=not {prompt}")
    assert seen == [f"not {prompt}", prompt]


def test_a_long_prompt_is_refused_and_not_cut(mvh, small, tmp_path):
    assert "102 tokens long, and the text encoder takes 77" in mvh("infer", small, "prompt=" + "red " * 100, status=2)
    assert not (tmp_path / "outputs").exists()


def test_seeds_sizes_and_earlier_pictures(mvh, small, tmp_path):
    mvh("infer", small, "count=2", "out=a")
    mvh("infer", small, "seed=1", "out=b")
    first, second = pixels("a/000.png"), pixels("a/001.png")
    assert (second == pixels("b/000.png")).all() and (first != second).any()
    mvh("infer", small, "size=64", "azimuth=90", "elevation=20", "steps=3", "guidance=1", "out=a")
    assert pixels("a/000.png").shape == pixels("a/000_condition.png").shape == (64, 48, 3)
    assert (pixels("a/earlier-1/000.png") == first).all() and not (tmp_path / "a/001.png").exists()


def test_every_kind_of_smpl_file_gives_the_same_condition(mvh, small, tmp_path):
    conditions = []
    for name, content in FILES.items():
        printed = mvh("infer", small, f"smpl={write_poses(tmp_path / name, content)}", "frame=0", "size=64", "out=o")
        assert printed.count("open body") == 1
        conditions.append(pixels("o/000_condition.png"))
    assert max(np.abs(condition - conditions[0]).mean() for condition in conditions) < 0.05
    assert "0 to 2" in mvh("infer", small, "smpl=plain.npz", "frame=3", status=2)
    assert "Using frame 0, 1, 2 of 3" in mvh("infer", small, "smpl=plain.npz", "count=3")


def test_up_is_asked_for_when_the_person_leans_too_far(mvh, small):
    np.savez("lean.npz", global_orient=[0.8, 0, 0], body_pose=np.zeros(63))
    assert "up=y" in mvh("infer", small, "smpl=lean.npz", status=2)
    mvh("infer", small, "smpl=lean.npz", "up=y", "out=y")
    mvh("infer", small, "smpl=lean.npz", "up=z", "out=z")
    assert (pixels("y/000_condition.png") != pixels("z/000_condition.png")).any()


def test_the_users_own_body_file_gives_the_shape(mvh, small, tmp_path):
    (tmp_path / "bodies").mkdir()
    shutil.copy(mvh_models.body.model.OPEN_BODY_FILE, "bodies/SMPLX_NEUTRAL.npz")
    np.savez("pose.npz", body_pose=np.zeros(63), betas=np.full(10, 2.0))
    mvh("infer", small, "smpl=pose.npz", "size=64", "out=mean")
    assert "open body" not in mvh("infer", small, "smpl=pose.npz", "size=64", "body.models=bodies", "out=own")
    assert np.abs(pixels("own/000_condition.png") - pixels("mean/000_condition.png")).mean() > 0.2


def stock_picture(folder, model, prompt):
    maps = maps_of("normal", size=(24, 32))[None].repeat(1, len(model.settings.net.maps), 1, 1)
    with torch.no_grad():
        ours = model.generate(maps[0].byte(), model.prompted(prompt), 5, 3, 2.0)
    pipeline = StableDiffusionControlNetPipeline.from_pretrained(folder)
    options = {
        "num_inference_steps": 3,
        "guidance_scale": 2.0,
        "output_type": "pt",
        "latents": model.noise(5, 1, 32, 24),
    }
    return ours, pipeline(prompt, image=maps / 255, **options).images[0]


@pytest.mark.parametrize(("base", "tune"), [(None, "frozen"), ("sd15", "frozen"), ("sd15", "lora"), ("sd21", "full")])
def test_each_way_of_tuning_trains_resumes_and_exports_to_stock_diffusers(mvh, request, tmp_path, base, tune):
    folder = base and request.getfixturevalue(base)
    command = [
        *TRAIN,
        f"model.net.tune={tune}",
        *([f"model.net.base={folder}"] if base else []),
        "model.checkpointing=true",
    ]
    mvh(*command, "out=run", "train.steps=2")
    assert "Resuming" in mvh(*command, "out=run", "train.steps=4")
    if base:
        stored = {key for key in weights("run") if not key.startswith("controlnets.")}
        assert all(key.startswith("backbone.unet.") for key in stored) and bool(stored) == (tune != "frozen")
        assert all(("lora" in key) == (tune == "lora") for key in stored)
        assert str(folder) not in (tmp_path / "run/model/README.md").read_text()
        assert "others will not have" in mvh("export", "checkpoint=run", "push=me/model", status=2)
    mvh("export", "checkpoint=run", "out=pipeline", "format=diffusers")
    assert not any(str(tmp_path.parent) in path.read_text() for path in (tmp_path / "pipeline").rglob("*.json"))
    torch.testing.assert_close(*stock_picture("pipeline", mvh_models.load("run"), "a red coat"), atol=2e-3, rtol=0)


def test_bf16_training_halves_the_frozen_unet_and_still_samples(mvh, sd15):
    assert "bf16" in mvh(
        *TRAIN,
        f"model.net.base={sd15}",
        "model.net.tune=lora",
        "train.precision=bf16",
        "model.net.height=128",
        "model.net.width=128",
        "train.steps=4",
        "out=run",
    )
    assert {tensor.dtype for tensor in weights("run").values()} == {torch.float32}


def test_a_run_keeps_the_commit_of_its_base(mvh, tmp_path, sd15, monkeypatch):
    commits, branch = [shutil.copytree(sd15, tmp_path / (digit * 40)).name for digit in "12"], {}
    monkeypatch.setattr(Source, "fetch", lambda self: tmp_path / (self.revision or branch["main"]))
    for steps, commit in enumerate(commits, 1):
        branch["main"] = commit
        mvh(*TRAIN, "model.net.base=someone/sd", f"train.steps={steps}", "eval.samples=1", "out=run")
        assert find_checkpoint("run").settings.net.revision == commits[0]


def test_pictures_and_prompts_are_encoded_once(sd15, people):
    family = build_family(settings_of("pose_diffusion", **{"model.net.base": str(sd15)}).model)
    dataset, calls = family.training_set(people.train), []
    batch = stack([dataset.draw(index, np.random.default_rng(index), "denoising")[1] for index in range(2)])
    first = family.denoising_loss(batch)
    for module in (family.backbone.vae.encoder, family.backbone.text_encoder):
        module.register_forward_hook(lambda *_: calls.append(1))
    assert family.denoising_loss(batch) == first and not calls
    memo = Memo(10e-9)
    assert [memo.get(key, lambda key=key: torch.full((2,), key))[0] for key in (1, 2, 1)] == [1, 2, 1]
    assert list(memo.entries) == [1]


def published_combination(folder, base):
    """`sd15_controlnet`, with small models in the published layouts in place of the published ones."""
    values = dump(find_checkpoint("sd15_controlnet").settings, "model.")
    controlnets = [str(write_controlnet(folder / name.split("/")[1], base)) for name in values["model.net.controlnets"]]
    values |= {"model.net.base": str(base), "model.net.controlnets": controlnets}
    values |= {"model.net.height": 48, "model.net.width": 32}
    save_model(folder / "model", settings_of("pose_diffusion", **values).model, {}, NO_TRAINING)
    return f"checkpoint={folder / 'model'}", "size=48", "steps=2"


def test_published_controlnets_run_with_no_weights_of_ours(mvh, tmp_path, sd15):
    words = published_combination(tmp_path, sd15)
    mvh("infer", *words, "out=o")
    assert sorted(path.name for path in (tmp_path / "o").iterdir()) == [
        "000.png",
        "000_condition.png",
        "000_condition_depth.png",
    ]
    assert str(sd15) in mvh("download", str(tmp_path / "model"))
    assert "frozen" in mvh(*TRAIN[:1], f"init={tmp_path / 'model'}", "preset=test", "out=run", status=2)
    small = "preset=test", "train.steps=1", "eval.samples=1", "model.sampling_steps=1"
    assert "Scores" in mvh("train", f"init={tmp_path / 'model'}", "model.net.tune=lora", *small, "out=run")
    assert all("lora" in key for key in weights("run"))
    assert "control_v11p_sd15_openpose" in mvh("models")


def test_a_filtered_picture_is_reported_and_not_saved(mvh, tmp_path):
    words = published_combination(tmp_path, write_base(tmp_path / "strict", threshold=-2))
    assert "safety checker filtered 000.png" in mvh("infer", *words, "out=o", status=2)
    assert not (tmp_path / "o/000.png").exists()


@pytest.mark.parametrize("fault", ["missing", "left over", "pickle", "other"])
def test_a_faulty_base_is_refused(mvh, tmp_path, sd15, fault):
    path = shutil.copytree(sd15, tmp_path / "base") / "unet/diffusion_pytorch_model.safetensors"
    tensors = load_file(path)
    if fault == "pickle":
        torch.save(tensors, path.with_suffix(".bin"))
        path.unlink()
    elif fault == "other":
        path.with_name("config.json").write_text(json.dumps({"in_channels": "many"}))
    else:
        extra = {"extra.weight": torch.ones(1)} if fault == "left over" else {}
        save_file({k: v.clone() for k, v in tensors.items() if extra or k != "conv_in.bias"} | extra, path)
    printed = mvh(*TRAIN, "model.net.base=base", status=2)
    assert {"missing": "conv_in.bias", "left over": "extra.weight"}.get(fault, "unet") in printed


@pytest.mark.parametrize(("layout", "size"), [(SD15_UNET, 361_279_120), (SD21_UNET, 364_228_240)])
def test_the_paper_controlnet_has_the_published_size(layout, size):
    net = settings_of("pose_diffusion", "paper", **{"model.net.maps": "depth"}).model.net
    with torch.device("meta"):
        assert sum(p.numel() for p in new_controlnet(UNet2DConditionModel(**layout), net).parameters()) == size


def test_the_bundled_model_says_what_it_saw_and_draws_the_named_colours(mvh):
    printed = mvh("infer", "model=pose_diffusion", "prompt=a woman in a red t-shirt and blue trousers", "out=result")
    assert "Trained on: Procedural people" in printed
    assert "checkpoint=sd15_controlnet" in printed
    picture = np.array(Image.open("result/000.png")) / 255
    chest, thighs = picture[34:44, 44:52], picture[72:84, 38:58]
    assert np.median(chest, (0, 1)).argmax() == 0
    assert np.median(thighs[thighs.min(-1) < 0.8], 0).argmax() == 2
