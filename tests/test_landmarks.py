import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers
from helpers import settings_of, weights
from PIL import Image

import mvh_models
from mvh_models.annotate.estimation import EstimatedKeypoints, load_poser
from mvh_models.annotate.settings import Estimators
from mvh_models.cli import main
from mvh_models.errors import DataError, UserError
from mvh_models.families.landmarks import scoring
from mvh_models.families.landmarks.dataset import Labelled, _framing, pick
from mvh_models.families.landmarks.encoder import Encoder
from mvh_models.families.landmarks.head import Guess, Head, deviation
from mvh_models.families.landmarks.points import LOWER, POINTS, UPPER, Points, roll_of
from mvh_models.families.landmarks.settings import DINOV2, LandmarkNet
from mvh_models.geometry.batch import stack
from mvh_models.geometry.window import AffineWindow
from mvh_models.metrics.scorer import ImageScorer
from mvh_models.zoo.registry import build_family

CPU = torch.device("cpu")
COCO = Path(__file__).parents[2] / "shared/data/coco"
needs_dinov2 = pytest.mark.skipif(not DINOV2.is_cached(), reason="DINOv2 is not downloaded")


def tiny(**changes):
    torch.manual_seed(0)
    return build_family(settings_of("landmarks", **changes).model)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("landmarks")
    assert main(["train", "model=landmarks", "preset=test", f"out={out}"]) == 0
    return out


@pytest.fixture(scope="module")
def bundled():
    return mvh_models.load("landmarks")


@pytest.fixture
def photo(tmp_path, people):
    Image.fromarray(Labelled.read(people.test[0], *pick(people.test[0], 0)[:2]).view.pixels).save(tmp_path / "a b.png")
    return tmp_path / "a b.png"


def test_labels_stay_on_the_person_under_any_framing(people):
    person = Labelled.read(people.train[0], *pick(people.train[0], 0)[:2])
    for seed in range(8):
        window = _framing(np.random.default_rng(seed), person, (168, 224))
        places = window.inside(person.places).round().astype(int)
        columns, rows = places[((places >= 0) & (places < window.size)).all(1)].T
        assert (person.cover(window)[rows, columns] > 0).mean() > 0.8


@pytest.mark.parametrize("degrees", [-120, -40, 0, 75])
def test_the_roll_turns_the_head_above_the_legs(degrees):
    places = np.zeros((POINTS, 2))
    places[UPPER], places[LOWER] = (
        np.array([[1], [-1]]) * 50 * [np.sin(np.radians(degrees)), -np.cos(np.radians(degrees))]
    )
    turned = AffineWindow.about(places, (100, 100), 1, roll_of(places)).inside(places)
    across, down = turned[UPPER[0]] - turned[LOWER[0]]
    assert abs(across) < -0.1 * down


def test_the_heatmaps_targets_have_the_true_point_as_their_mean():
    head, true = Head(4, LandmarkNet(height=56, width=42, channels=32)), torch.tensor([[[10.0, 30], [34.5, 6.5]]])
    logs = torch.zeros(1, 2, 12, requires_grad=True)
    head.cross_entropy(Guess(true, logs, true, true), true).sum().backward()
    torch.testing.assert_close((-logs.grad @ head._centres(CPU) + 0.5) * 14 - 0.5, true)


@pytest.mark.parametrize("size", [(60, 80), (1501, 1002)])
def test_points_come_back_in_the_pictures_pixels(size):
    """The head is replaced by one that reports the middle of what is bright."""
    model, pixels = tiny(), np.zeros((*size[::-1], 3), np.uint8)
    half, (x, y) = size[0] // 20, (size[0] // 3, size[1] // 2)
    pixels[y - half : y + half + 1, x - half : x + half + 1] = 255

    def centroid(crops):
        light = crops[:, 0].float().flatten(1)
        middle = light @ torch.cartesian_prod(torch.arange(56.0), torch.arange(42.0)).flip(1) / light.sum(1, True)
        return Guess(middle[:, None].expand(-1, POINTS, -1), None, *torch.zeros(2, len(crops), POINTS))

    model.encoder.forward, model.head.forward = lambda crops: crops, centroid
    windows = [AffineWindow.about(np.array([(0, 0), size]), (42, 56), 1, roll) for roll in (0, 30)]
    found = model._look(pixels, windows)
    assert abs(found.places - (x, y)).max() * windows[0].scale < 0.06
    assert 1 / windows[0].scale <= found.deviations[0] / float(deviation(torch.zeros(()))) <= 1 / windows[1].scale


def test_confidence_falls_with_the_uncertainty_and_is_zero_outside():
    places = np.array([(0, 0), (50, 100), (50, 50), (-3, 50)])
    confidences = Points(places, np.array([1, 4, 16, 1]), (200, 200)).confidences
    assert confidences == pytest.approx([1 - np.exp(-8), 1 - np.exp(-1 / 2), 1 - np.exp(-1 / 32), 0])


def test_gaussian_errors_score_as_calibrated():
    rng = np.random.default_rng(0)
    deviations = rng.uniform(1, 9, 20_000)
    scores = scoring.calibration(np.hypot(*rng.normal(0, deviations, (2, len(deviations)))), deviations, 100)
    assert list(scores.values()) == pytest.approx([0.393, 0.865, 0.989, 3 * np.sqrt(np.pi / 2)], rel=0.025)


def test_a_pool_meets_the_encoder_once_and_survives_a_damaged_cache(people, tmp_path, monkeypatch):
    monkeypatch.setenv("MVH_CACHE", str(tmp_path))
    model, calls = tiny(), []
    model.encoder.register_forward_hook(lambda *_: calls.append(1))

    def features(seed):
        dataset = model.training_set(people.train)
        batch = stack([dataset.draw(index, np.random.default_rng(seed), "head")[1] for index in range(3)])
        return model.encoder.remembered(batch.crop.picture)

    first = features(0)
    assert torch.equal(first, features(1)) and len(calls) == 3
    next(tmp_path.glob("landmarks/*")).write_bytes(b"cut")
    assert torch.equal(first, features(2)) and len(calls) == 4


def test_without_a_pool_every_crop_is_new_and_none_is_stored(people, tmp_path, monkeypatch):
    monkeypatch.setenv("MVH_CACHE", str(tmp_path))
    model = tiny(**{"model.pool": None, "model.heatmap": 0, "model.distance": 0})
    batch = stack([model.training_set(people.train).draw(0, np.random.default_rng(i), "head")[1] for i in range(2)])
    assert not torch.equal(*batch.crop.picture)
    assert list(model.head_loss(batch, 0).terms) == ["likelihood"]
    assert not list(tmp_path.glob("landmarks/*"))


def test_uncertainties_are_fitted_on_outfits_that_the_head_never_sees(people):
    dataset, rng = tiny().training_set(people.train), np.random.default_rng(0)
    head, calibration = (
        {dataset.draw(index, rng, stage)[0].split("/")[0] for index in range(len(dataset))}
        for stage in ("head", "calibration")
    )
    assert (len(head), len(calibration), head & calibration) == (3, 1, set())


def test_captures_with_keypoints_alone_teach_those_and_others_are_refused(people, tmp_path, rig):
    folder = shutil.copytree(people.train[0].folder, tmp_path / "outfit")
    for path in folder.glob("labels/*.npz"):
        np.savez(path, **{key: value for key, value in np.load(path).items() if "landmarks" not in key})
    crop = tiny().training_set([type(people.train[0])(folder)]).draw(0, np.random.default_rng(0), "head")[1].crop
    assert crop.weights[:25].sum() == pytest.approx(1) and not crop.weights[25:].any()
    with pytest.raises(DataError, match="has no 2D keypoints"):
        tiny().training_set(mvh_models.open_captures(rig)).draw(0, np.random.default_rng(0), "head")


def test_a_local_encoder_is_read_as_transformers_reads_it(tmp_path):
    config = transformers.Dinov2Config(hidden_size=16, num_hidden_layers=3, num_attention_heads=1, image_size=56)
    whole = transformers.Dinov2Model(config).eval()
    whole.save_pretrained(tmp_path)
    encoder, seen = Encoder(LandmarkNet(encoder=str(tmp_path), layers=(2,))), []
    encoder.model.embeddings.register_forward_pre_hook(lambda _, given: seen.extend(given))
    features = encoder(torch.randint(256, (1, 3, 56, 42), dtype=torch.uint8))
    patches = torch.layer_norm(whole(seen[0], output_hidden_states=True).hidden_states[2][:, 1:], [16])
    expected = (patches - patches.mean(1)) / (patches.var(1) + 1e-4).sqrt()
    torch.testing.assert_close(features.float(), expected, atol=3e-3, rtol=0)
    with pytest.raises(UserError, match="has 3 layers"):
        Encoder(LandmarkNet(encoder=str(tmp_path), layers=(4,)))
    (tmp_path / "config.json").write_text('{"model_type": "vit"}')
    with pytest.raises(UserError, match="not a DINOv2"):
        Encoder(LandmarkNet(encoder=str(tmp_path)))


def test_only_the_head_is_saved(run):
    assert {name.split(".")[0] for name in weights(run)} == {"head", "calibration", "mean_pose"}


def test_inference_writes_points_and_an_overlay(mvh, run, photo):
    mvh("infer", f"checkpoint={run}", f"input={photo}", "box=10,-5,60,90", "out=a")
    (picture,) = json.loads(Path("a/landmarks.json").read_text())["pictures"]
    found = mvh_models.load(run).locate(np.asarray(Image.open(photo)), np.array([(9.5, -0.5), (59.5, 79.5)]))
    rows = np.array(picture["keypoints"] + picture["landmarks"])
    assert rows == pytest.approx(np.c_[found.places + 0.5, found.deviations, found.confidences], abs=1e-3)
    assert len(picture["keypoints"]) == 25 and Image.open("a/overlays/a b.jpg").size == (1024, 1024)


@pytest.mark.parametrize("size", [(1, 1), (3000, 2)])
def test_pictures_of_any_shape_give_points(mvh, run, size):
    Image.new("L", size).save("odd.png")
    mvh("infer", f"checkpoint={run}", "input=odd.png", "out=a")
    assert json.loads(Path("a/landmarks.json").read_text())["pictures"][0]["size"] == list(size)


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("box=1,2,3", "left,top,right,bottom"),
        ("box=50,10,20,60", "left,top,right,bottom"),
        ("box=100,100,200,200", "covers no pixel"),
        ("crops=0", "crops=0"),
    ],
)
def test_bad_requests_are_refused(mvh, run, photo, word, message):
    assert message in mvh("infer", f"checkpoint={run}", f"input={photo}", word, status=2)


def test_annotation_takes_a_run_or_model_folder_as_its_pose_estimator(run, photo, tmp_path):
    config = transformers.YolosConfig(
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=1,
        patch_size=64,
        num_detection_tokens=2,
        id2label={0: "person"},
    )
    detector = transformers.YolosForObjectDetection(config)
    detector.class_labels_classifier.layers[-1].bias.data[0] = 9
    detector.save_pretrained(tmp_path / "boxes")
    pixels = np.asarray(Image.open(photo))
    video = SimpleNamespace(name="cam", path=photo, read=lambda frames: [(frame, pixels) for frame in frames])
    estimators = Estimators(detector=str(tmp_path / "boxes"), pose=str(run))
    (found,) = EstimatedKeypoints(estimators, [video], tmp_path / "people", CPU).people(0, [3])
    assert found.shape == (2, 25, 3) and found[..., 2].any() and found[..., 2].max() <= 1
    box = np.array([(10.0, 5), (60, 70)])
    expected = mvh_models.load(run).locate(pixels, box).keypoints
    assert np.array_equal(load_poser(str(run / "model"), CPU)(pixels, box), expected)
    with pytest.raises(UserError, match=r"estimators\.pose=dspp holds dspp weights"):
        load_poser("dspp", CPU)


@needs_dinov2
def test_the_bundled_head_beats_the_mean_pose_and_knows_its_errors(bundled, adults):
    cases = bundled.cases(adults, None, 8)
    rows = [bundled.evaluate(case.load(), ImageScorer(lpips=False)).scores for case in cases]
    means = {key: np.mean([row[key] for row in rows]) for key in rows[0]}
    for kind in ("keypoint", "landmark"):
        assert means[f"{kind}_error"] < min(4, means[f"mean_pose/{kind}_error"] / 3)
    # The uncertainties are fitted on cluttered and occluded crops, and are generous on these clean ones.
    assert means["within_1_sigma"] < 0.865 < means["within_2_sigma"]
    assert means["sure_half_error"] < 0.8 * means["landmark_error"]


@needs_dinov2
@pytest.mark.skipif(not COCO.is_dir(), reason="COCO's sample is not here")
def test_the_bundled_head_finds_a_real_skier_without_a_box(bundled):
    from mvh_models.data.openpose import PLACES

    people = json.loads((COCO / "person_keypoints.json").read_text())["annotations"]
    skier = next(person for person in people if person["image_id"] == 785)
    found = bundled.locate(np.asarray(Image.open(COCO / "000000000785.jpg")), crops=1)
    errors = np.linalg.norm(found.places[PLACES["coco_17"]] - np.reshape(skier["keypoints"], (17, 3))[:, :2], axis=1)
    assert np.median(errors) < 0.05 * skier["bbox"][3]
