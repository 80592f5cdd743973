"""Average precision, the files of MPHB and COCO, and fine-tuning detectors of several kinds."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from helpers import ROOT, weights
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from safetensors.torch import load_file, save_file
from transformers.loss.loss_for_object_detection import ForObjectDetectionLoss

import mvh_models
from mvh_models.errors import DataError, UserError
from mvh_models.families.detector.dataset import random_crop
from mvh_models.families.detector.files import file_entries, read_coco, read_mphb
from mvh_models.families.detector.losses import set_loss
from mvh_models.families.detector.pictures import POSES, Labelled, as_boxes, box_of
from mvh_models.families.detector.procedural import procedural_entries
from mvh_models.families.detector.settings import DetectorSettings
from mvh_models.geometry.boxes import from_middles, iou
from mvh_models.io.index import Source
from mvh_models.metrics.precision import average_precision, match
from mvh_models.nn.detection import FILES, Guesses, PersonFinder

TRAIN = ["train", "model=detector", "preset=test"]
PHOTOS = ROOT.parent / "shared/data/coco"
PEOPLE = as_boxes([[20 * i, 0, 20 * i + 10, 10] for i in range(10)])


def matched(boxes, people, crowds=()):
    """The boxes are in order of their scores."""
    return match(as_boxes(boxes), torch.linspace(1, 0.1, len(boxes)), as_boxes(people), as_boxes(crowds))


def test_a_worked_case():
    """Hit, miss, duplicate, hit and hit, of four people: the precisions are 1, 2/4 (raised to 3/5) and 3/5."""
    a, b, c, d = PEOPLE[:4].tolist()
    found = matched([a, [0, 50, 10, 60], a, b, c], [a, b, c, d])
    assert found.hits.tolist() == [True, False, False, True, True]
    assert average_precision([found]) == pytest.approx((1 + 0.6 + 0.6 + 0) / 4)
    assert average_precision([found], 11) == pytest.approx((3 * 1 + 5 * 0.6 + 3 * 0) / 11)


def test_the_edges_of_the_definition():
    person, half, more = [0, 0, 10, 10], [0, 0, 10, 5], [0, 0, 10, 5.1]
    assert [average_precision([matched([box], [person])]) for box in (half, more)] == [0, 1]
    assert average_precision([matched(PEOPLE[:3].tolist(), PEOPLE.tolist())], 11) == pytest.approx(4 / 11)
    assert average_precision([matched([], [person])], 11) == 0
    assert average_precision([matched([person], [])]) is None
    assert average_precision([matched([[60, 60, 70, 70], person], [person], [[50, 50, 99, 99]])]) == 1
    # COCO would give the second box to the neighbour.
    assert matched([person, person], [person, [1, 0, 11, 10]]).hits.tolist() == [True, False]


@pytest.mark.parametrize("points", [11, 101, None])
def test_average_precision_agrees_with_pycocotools(points):
    """People do not overlap, so that the two ways of matching coincide."""
    rng, labels, results, pictures = np.random.default_rng(0), [], [], []

    def row(image, box):
        size = (box[2:] - box[:2]).tolist()
        return {"image_id": image, "category_id": 1, "bbox": [*box[:2].tolist(), *size], "area": size[0] * size[1]}

    for image in range(60):
        people, crowds = PEOPLE[: rng.integers(5)], as_boxes([[95, -5, 150, 15]] * (image % 3 == 0))
        boxes = PEOPLE[rng.integers(8, size=12)] + torch.from_numpy(rng.uniform(-3, 3, (12, 4))).float()
        scores = torch.from_numpy(rng.random(12).round(2))
        pictures.append(match(boxes, scores, people, crowds))
        labels += [row(image, box) | {"iscrowd": crowd} for crowd, kind in enumerate((people, crowds)) for box in kind]
        results += [row(image, box) | {"score": float(score)} for box, score in zip(boxes, scores, strict=True)]
    truth = COCO()
    truth.dataset = {"info": {}, "images": [{"id": i} for i in range(60)], "categories": [{"id": 1}]}
    truth.dataset["annotations"] = [label | {"id": index} for index, label in enumerate(labels, 1)]
    truth.createIndex()
    oracle, count = COCOeval(truth, truth.loadRes(results), "bbox"), sum(picture.people for picture in pictures)
    oracle.params.iouThrs = np.array([0.5])
    oracle.params.recThrs = np.arange(points) / (points - 1) if points else np.arange(1, count + 1) / count
    oracle.evaluate()
    oracle.accumulate()
    expected = oracle.eval["precision"][0, :, 0, 0, -1].mean()
    assert 0.05 < expected < 0.9
    assert average_precision(pictures, points) == pytest.approx(expected, abs=1e-9)


def test_the_loss_of_one_picture_is_that_of_transformers():
    torch.manual_seed(0)
    logits, boxes, people = torch.randn(1, 20, 2), torch.rand(1, 20, 4) / 2, torch.rand(3, 4) / 2
    labels = [{"class_labels": torch.zeros(3, dtype=torch.long), "boxes": people}]
    expected = ForObjectDetectionLoss(logits, labels, "cpu", boxes, transformers.YolosConfig(num_labels=1))[0]
    padded = torch.cat([from_middles(people), torch.zeros(2, 4)])[None]
    terms = set_loss(Guesses(boxes, logits[..., 0] - logits[..., 1], True), padded, torch.arange(5)[None] < 3)
    assert float(sum(terms.values())) == pytest.approx(float(expected), rel=1e-5)


@pytest.mark.parametrize("squashed", [False, True])
def test_boxes_follow_their_crops(squashed):
    pixels = np.zeros((90, 200, 3), np.uint8)
    pixels[20:70, 60:110, 2] = 255
    for seed in range(12):
        labelled = Labelled(pixels, as_boxes([[60, 20, 110, 70]]))
        crop = random_crop(labelled, 64, 1.5, squashed, np.random.default_rng(seed))
        seen = box_of((crop.picture[2] - crop.picture[0] > 0.35).numpy())
        assert (crop.people[crop.present] * 64).tolist() == [pytest.approx(seen, abs=1)]


def test_procedural_pictures_show_their_classes_and_stay_the_same():
    entries = procedural_entries("test", 12, 64)
    pictures = [entry.load() for entry in entries]
    assert [picture.pose for picture in pictures] == [*POSES] * 2
    assert [entry.name for entry in procedural_entries("test", 5, 64)] == [entry.name for entry in entries[:5]]
    sides = {p.pose: (p.people[0, 2:] - p.people[0, :2]).tolist() for p in pictures}
    assert sides["lying"][0] > sides["lying"][1]
    assert sides["upright"][1] > 1.5 * sides["upright"][0]
    assert (procedural_entries("train", 1, 64)[0].load().pixels != pictures[0].pixels).mean() > 0.5


def write_picture(path, box=(16, 1, 32, 31)):
    picture = Image.new("RGB", (48, 32), "navy")
    picture.paste("orange", box)
    path.parent.mkdir(parents=True, exist_ok=True)
    picture.save(path)


@pytest.fixture
def mphb(tmp_path):
    folder = tmp_path / "MPHB"
    for number in range(1, 13):
        write_picture(folder / "Human Body Image" / f"{number:05d}.{'JPG' if number == 2 else 'jpg'}")
    (texts := folder / "MPHB-label-txt").mkdir()
    second = {9: "30.5 2 60 20\r\n"}
    records = [
        f"idx: {n:05d}\r\nbbox:\r\n16.0 1 32 31 \r\n{second.get(n, '')}source: LSP: im{n}.jpg" for n in range(1, 13)
    ]
    (texts / "MPHB-label.txt").write_text("\r\n\r\n".join(records), "utf-8-sig")
    (texts / "train+val.txt").write_text("".join(f"{n:05d}\n" for n in range(1, 9)))
    (poses := folder / "label").mkdir()
    (poses / "Kneeling.csv").write_text("picture\n\n00011.jpg\n")
    with zipfile.ZipFile(poses / "lying.xlsx", "w") as book:
        space = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
        cells = '<c r="A1" t="s"><v>0</v></c><c r="B1"><v>10</v></c><c r="C1" s="1"/>'
        book.writestr("xl/sharedStrings.xml", f"<sst {space}><si><t>00009</t></si></sst>")
        book.writestr(
            "xl/worksheets/sheet1.xml", f"<worksheet {space}><sheetData><row>{cells}</row></sheetData></worksheet>"
        )
    return folder


@pytest.fixture
def coco(tmp_path):
    for number in range(20):
        write_picture(tmp_path / "coco/val2017" / f"{number}.png")
    images = [{"id": n, "file_name": f"{n}.png", "width": 96, "height": 64} for n in range(20)]
    labels = [{"image_id": n, "category_id": 7, "bbox": [32, 2, 32, 60]} for n in range(19)]
    labels += [{"image_id": 19, "category_id": kind, "bbox": [0, 0, 8, 8], "iscrowd": kind == 7} for kind in (1, 7)]
    categories = [{"id": 1, "name": "dog"}, {"id": 7, "name": "Person"}]
    (path := tmp_path / "coco/annotations/instances_val2017.json").parent.mkdir()
    path.write_text(json.dumps({"images": images, "annotations": labels, "categories": categories}))
    return path


def test_mphb_is_read_with_its_splits_and_poses(mphb):
    train, validation, test = (file_entries(str(mphb), None, split) for split in ("train", "validation", "test"))
    assert sorted(int(entry.name[-5:]) for entry in train + validation) == list(range(1, 9))
    assert len(validation) == 1
    assert [entry.load().pose for entry in test] == ["lying", "lying", "kneeling", None]
    assert test[0].load().people.tolist() == [[16, 1, 32, 31], [30.5, 2, 48, 20]]


def test_coco_is_read_at_the_size_of_its_pictures(coco):
    first, *_, last = (record.load() for record in read_coco(coco))
    assert first.people.tolist() == [[16, 1, 32, 31]]
    assert (last.people.tolist(), last.crowds.tolist()) == ([], [[0, 0, 4, 4]])
    splits = [{entry.name for entry in file_entries(str(coco), None, s)} for s in ("train", "validation", "test")]
    assert [*map(len, splits), len(set.union(*splits))] == [17, 1, 2, 20]
    with pytest.raises(UserError, match="leaves no picture to train on"):
        file_entries(str(coco), str(coco), "train")


def test_bad_files_are_named(mphb, coco):
    Image.new("RGB", (32, 48)).save(coco.parents[1] / "val2017/0.png")
    with pytest.raises(DataError, match="labelled at 96x64"):
        read_coco(coco)[0].load()
    sound = coco.read_text()
    faults = {"Person": ("cat", "no category"), ".png": (".gif", "are not beside"), "[32, 2,": ("[NaN, 2,", "four")}
    for old, (new, message) in (faults | {'"annotations"': ('"notes"', "no entry")}).items():
        coco.write_text(sound.replace(old, new))
        with pytest.raises(UserError, match=message):
            read_coco(coco)
    (mphb / "label/lying.xlsx").write_text("not a workbook")
    with pytest.raises(UserError, match=r"lying\.xlsx"):
        read_mphb(mphb, "model.boxes")
    (mphb / "MPHB-label-txt/MPHB-label.txt").write_text("idx: 1\nbbox:\n1 2 3\n")
    with pytest.raises(UserError, match="Line 3 of"):
        read_mphb(mphb, "model.boxes")
    with pytest.raises(UserError, match=r"no MPHB-label\.txt"):
        read_mphb(coco.parent, "model.boxes")


def test_tuning_on_mphb_raises_ap_and_the_run_finds_people(mvh, mphb, coco):
    mvh(
        *TRAIN,
        f"model.boxes={mphb}",
        "train.steps=40",
        "train.validate_every=40",
        "model.zoom=1",
        "model.rate=0.03",
        "out=run",
    )
    document = json.loads(Path("run/metrics.json").read_text())
    scores, untuned = document["scores"], document["baselines"]["untuned"]
    assert scores["ap_kneeling"] > untuned["ap_kneeling"] + 0.4
    assert scores["ap11_lying"] > untuned["ap11_lying"]
    assert "ap_bent" not in scores
    assert document["protocol"]["data"] == "4 labelled pictures"
    assert str(mphb) not in Path("run/model/config.json").read_text()
    mvh("evaluate", "checkpoint=run", "out=again")
    assert json.loads(Path("again/metrics.json").read_text())["scores"] == scores
    assert "on 20 held-out" in mvh("evaluate", "checkpoint=run", f"folders.test_boxes={coco}", "eval.samples=99")

    write_picture(Path("photos/a.png"))
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.open("photos/a.png").rotate(90, expand=True).save("photos/A.JPG", exif=exif)
    mvh("infer", "checkpoint=run", "input=photos", "threshold=0", "out=found")
    for photo in json.loads(Path("found/boxes.json").read_text())["photos"]:
        assert Image.open(Path("found", photo["overlay"])).size == (photo["width"], photo["height"]) == (48, 32)
        assert iou(as_boxes([person["box"] for person in photo["people"]]), as_boxes([[16, 1, 32, 31]])).max() > 0.5
    mvh("infer", "checkpoint=run", "input=photos", "overlays=false", "out=found")
    assert not list(Path("found/overlays").iterdir())
    assert "holds no photo" in mvh("infer", "checkpoint=run", "input=again/..", status=2)


def test_the_masks_of_a_capture_give_boxes(mvh, rig, mphb):
    assert "Boxes come from the masks" in mvh(*TRAIN, f"data.root={rig}", "out=run")
    samples = json.loads(Path("run/metrics.json").read_text())["samples"]
    assert [row["name"].split("/")[1] for row in samples] == ["000004"] * 4
    assert "both name pictures" in mvh(*TRAIN, f"data.root={rig}", f"model.boxes={mphb}", "out=both", status=2)


def small_config(kind):
    labels = {"id2label": {0: "cat", 1: "Person"}}
    if kind == "yolos":
        sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
        return transformers.YolosConfig(image_size=[64, 64], num_detection_tokens=4, **sizes, **labels)
    stages = {"embedding_size": 8, "hidden_sizes": [8] * 4, "depths": [1] * 4, "out_indices": [2, 3, 4]}
    sizes = {"d_model": 32, "num_queries": 4, "encoder_ffn_dim": 16, "decoder_ffn_dim": 16, "decoder_layers": 2}
    if kind == "rt_detr_v2":
        encoder = {"encoder_hidden_dim": 32, "encoder_in_channels": [8] * 3, "decoder_in_channels": [32] * 3}
        backbone = transformers.RTDetrResNetConfig(**stages)
        return transformers.RTDetrV2Config(backbone_config=backbone, **encoder, **sizes, **labels)
    backbone = transformers.ResNetConfig(**stages)
    return transformers.AutoConfig.for_model(kind, backbone_config=backbone, encoder_layers=1, **sizes, **labels)


@pytest.mark.parametrize("kind", ["yolos", "rt_detr_v2", "deformable_detr"])
def test_other_detectors_tune_and_their_backbones_stay_borrowed(kind, mvh):
    torch.manual_seed(0)
    published = transformers.AutoModelForObjectDetection.from_config(small_config(kind))
    published.save_pretrained("published")
    words = ["model.size=96", "train.steps=2", "eval.samples=1"]
    mvh(*TRAIN, "model.net.weights=./published", *words, "out=run")
    tuned = mvh_models.load("run").finder
    assert (tuned.person, tuned.squashed) == (1, kind == "rt_detr_v2")
    before = dict(published.named_parameters())
    changed = [name for name, value in tuned.network.named_parameters() if not value.equal(before[name])]
    assert len(changed) > 10
    assert not any("backbone" in name for name in changed)
    if kind == "deformable_detr":
        mvh("train", "init=run", "preset=test", "model.net.tune_backbone=true", *words, "out=opened")
        added = weights("opened").keys() - weights("run").keys()
        assert added == {f"finder.network.{name}" for name in before if "backbone" in name}


def test_photos_are_shown_in_whole_cells_at_about_their_shape():
    finder, shapes = PersonFinder(transformers.YolosForObjectDetection(small_config("yolos")), 256), []
    finder.register_forward_pre_hook(lambda _, given: shapes.append(given[0].shape[2:]))
    for height, width in ((428, 640), (2, 3000)):
        assert finder.find(np.zeros((height, width, 3), np.uint8)).boxes[:, 3].max() <= height
    assert shapes == [(224, 320), (96, 736)]


def test_what_cannot_find_people_is_refused(tmp_path):
    transformers.YolosForObjectDetection(small_config("yolos")).save_pretrained(tmp_path)
    config, tensors = tmp_path / "config.json", load_file(tmp_path / "model.safetensors")
    sound = config.read_text()
    for old, new, message in (("Person", "dog", "no class named person"), ('"yolos"', '"vit"', "no object detector")):
        config.write_text(sound.replace(old, new))
        with pytest.raises(UserError, match=message):
            PersonFinder.load("setting", str(tmp_path), 64)
    config.write_text(sound)
    save_file({key: value for key, value in tensors.items() if "bbox" not in key}, tmp_path / "model.safetensors")
    with pytest.raises(UserError, match=r"setting=.* lack bbox_predictor"):
        PersonFinder.load("setting", str(tmp_path), 64)


def test_the_published_detr_finds_people_in_a_photograph():
    if not (PHOTOS.is_dir() and Source(location=DetectorSettings().net.weights, files=FILES).is_cached()):
        pytest.skip("it needs the COCO photographs and facebook/detr-resnet-50")
    record = next(r for r in read_coco(PHOTOS / "person_keypoints.json") if len(r.people) == 3).load()
    found = mvh_models.load(ROOT / "checkpoints/detr_resnet50").finder.find(record.pixels, 384).above(0.9)
    assert len(found.boxes) == 3
    assert iou(record.people, found.boxes).amax(1).min() > 0.75
