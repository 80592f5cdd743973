"""Training's fast way to a crop, with and without the cache, must give what the whole picture gives."""

import json
import os
import shutil
import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from helpers import TEST_RUN, edit_calibration, settings_of
from PIL import Image
from test_layouts import PLANE, depth_of_plane, put

from mvh_models import DataError, open_captures
from mvh_models.data import capture as capture_module
from mvh_models.data.crop import crop
from mvh_models.families.eva_gaussian.dataset import TrainingViews
from mvh_models.io.images import JPEG_REDUCTIONS, Picture, read_mask, write_depth
from mvh_models.io.sparse_png import read_lit_part
from mvh_models.paths import cache_folder

WIDTH, HEIGHT = 803, 1001
K = np.array([[900.0, 0, 400], [0, 910, 505], [0, 0, 1]])
PICTURE, MASK = "images/cam_00/0025.jpg", "masks/cam_00/0025.png"


@pytest.fixture(autouse=True)
def own_cache(people, tmp_path, monkeypatch):
    monkeypatch.setenv("MVH_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def outfit(tmp_path):
    """An ellipse whose red and green are ramps in x and y, so that any shift changes their means."""
    folder = tmp_path / "set/main_data/train/100001"
    x, y = np.meshgrid(np.arange(WIDTH), np.arange(HEIGHT))
    put(folder / PICTURE, np.dstack([x * 255 / WIDTH, y * 255 / HEIGHT, 0 * x + 90]).round().astype(np.uint8))
    put(folder / MASK, (np.hypot((x - 433) / 161, (y - 521) / 417) < 1).astype(np.uint8) * 255)
    put(folder / "cameras/cam_00/camera.npz", {"intrinsic": K, "extrinsic": np.eye(4)[:3]})
    (depths := tmp_path / "set/absdepth/100001/depths/cam_00").mkdir(parents=True)
    write_depth(depths / "0025.exr", depth_of_plane(K, WIDTH, HEIGHT, PLANE))
    return folder


def centroid(weights):
    rows, columns = np.indices(weights.shape) + 0.5
    return np.array([(columns * weights).sum(), (rows * weights).sum()]) / weights.sum()


@pytest.mark.parametrize("stored", ["jpeg", "png", "turned"])
@pytest.mark.parametrize("size", [64, 150, 300, 400, 1024])
@pytest.mark.parametrize("prepared", [False, True])
def test_a_closeup_crops_like_the_whole_picture(outfit, stored, size, prepared):
    if stored != "jpeg":
        picture, exif = Image.open(outfit / PICTURE).copy(), Image.Exif()
        (outfit / PICTURE).unlink()
        exif[0x0112] = 6
        if stored == "png":
            picture.save((outfit / PICTURE).with_suffix(".png"), compress_level=1)
        else:
            picture.transpose(Image.Transpose.ROTATE_90).save(outfit / PICTURE, exif=exif)
    (capture,) = open_captures(outfit)
    if prepared:
        assert capture.prepare("0025", "cam_00", size)
    whole, close = capture.view("0025", "cam_00"), capture.closeup("0025", "cam_00", size)
    assert whole.image.shape == (3, HEIGHT, WIDTH)
    assert 0.85 < close.camera.height / min(size, 833) < 1.25
    to_stored = K @ np.linalg.inv(close.camera.K.numpy())
    np.testing.assert_allclose((to_stored @ [*centroid(close.coverage), 1])[:2], centroid(whole.person()), atol=0.05)

    camera = whole.camera.window(0, 88, 866, 866).resized(size, size)
    expected, found = crop(whole, camera), crop(close, camera)
    inner = (expected.mask == 1) & (found.mask == 1)
    assert (found.mask - expected.mask).abs().mean() < 0.5 / size
    assert (found.image - expected.image).abs().mean() < 0.001 + 0.25 / size
    assert (found.image - expected.image)[:, inner].mean(1).abs().max() < 1.5 / 255
    assert np.abs(found.depth.numpy() - depth_of_plane(camera.K.numpy(), size, size))[inner].max() < 0.6 / size
    plane = depth_of_plane(close.camera.K.numpy(), close.camera.width, close.camera.height)
    np.testing.assert_allclose(close.depth.numpy()[close.coverage == 255], plane[close.coverage == 255], atol=1e-4)


@pytest.mark.parametrize("reduction", JPEG_REDUCTIONS)
@pytest.mark.parametrize(
    "options", [{}, {"subsampling": 0}, {"progressive": True}, {"restart_marker_blocks": 3}, {"comment": b"\xff\xc0"}]
)
def test_the_top_of_a_jpeg_decodes_as_it_does_in_the_whole(tmp_path, options, reduction):
    path = tmp_path / "noise.jpg"
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (203, 48, 3), np.uint8)).save(path, **options)
    with Image.open(path) as image:
        image.draft("RGB", (48 // reduction, 203 // reduction))
        whole = np.array(image)
    for rows in (8, 32, 64, 72, 168, 200):
        np.testing.assert_array_equal(Picture(path).region(0, 0, 48, rows, reduction), whole[: rows // reduction])


def test_a_closeup_is_free_of_distortion(rig):
    edit_calibration(rig / "intri.yml", dist_01=np.array([[-0.25, 0.05, 0.01, -0.01, 0]]))
    (capture,) = open_captures(rig)
    whole = capture.view("000000", "01")
    assert torch.equal(crop(capture.closeup("000000", "01", 128), whole.camera).image, crop(whole, whole.camera).image)
    assert [capture.prepare("000000", "01", 128) for _ in range(2)] == [True, False]
    edit_calibration(rig / "intri.yml", dist_01=lambda old: old / 2)
    assert open_captures(rig)[0].prepare("000000", "01", 128)


def test_a_far_speck_costs_the_person_no_pixels(outfit):
    focal = open_captures(outfit)[0].closeup("0025", "cam_00", 150).camera.focal
    mask = np.array(Image.open(outfit / MASK))
    mask[0, 0] = mask[-1, -1] = 255
    put(outfit / MASK, mask)
    assert float(open_captures(outfit)[0].closeup("0025", "cam_00", 150).camera.focal) == pytest.approx(
        float(focal), rel=0.01
    )


FAULTS = {
    "has no mask": lambda outfit: (outfit / MASK).unlink(),
    "is empty": lambda outfit: put(outfit / MASK, np.zeros((HEIGHT, WIDTH), np.uint8)),
    "picture .*jpg": lambda outfit: os.truncate(outfit / PICTURE, 5000),
    "picture .*png": lambda outfit: os.truncate(outfit / MASK, 900),
    "has no frame": lambda outfit: (outfit / PICTURE).unlink(),
}


@pytest.mark.parametrize("message", FAULTS)
def test_faults_are_named_even_after_preparing(outfit, message):
    open_captures(outfit)[0].prepare("0025", "cam_00", 64)
    FAULTS[message](outfit)
    with pytest.raises(DataError, match=message):
        open_captures(outfit)[0].closeup("0025", "cam_00", 64)


def png(pixels, predictor):
    """With one predictor for every row, from the PNG specification."""
    values = np.atleast_3d(pixels).astype(int)
    padded = np.pad(values, ((1, 0), (1, 0), (0, 0)))
    a, b, c = padded[1:, :-1], padded[:-1, 1:], padded[:-1, :-1]
    paeth = np.choose(np.abs(a + b - c - np.stack([a, b, c])).argmin(0), [a, b, c])
    differences = (values - [0, a, b, (a + b) // 2, paeth][predictor]).astype(np.uint8).reshape(len(values), -1)
    header = struct.pack(">IIBBBBB", *values.shape[1::-1], 8, 2 * (pixels.ndim == 3), 0, 0, 0)
    stream = zlib.compress(np.insert(differences, 0, predictor, 1).tobytes())
    chunks = [b"IHDR" + header, b"IDAT" + stream[:9], b"IDAT" + stream[9:], b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )


@pytest.mark.parametrize("predictor", range(5))
@pytest.mark.parametrize("colour", [False, True])
def test_masks_read_the_same_wherever_they_lie(tmp_path, predictor, colour):
    spans, path = [slice(0, 7), slice(5, 11), slice(9, None), slice(None), slice(0, 0)], tmp_path / "mask.png"
    for rows in spans:
        for columns in spans:
            mask = np.zeros((20, 24), np.uint8)
            mask[rows, columns] = 255
            path.write_bytes(png(np.dstack([mask] * 3) if colour else mask, predictor))
            np.testing.assert_array_equal(read_mask(path), cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) > 0)
            np.testing.assert_array_equal(read_mask(path), mask > 0)
            if rows == columns == spans[1]:
                assert max(read_lit_part(path, 24, 20)[0].size) <= 8


def forbid_decoding(monkeypatch):
    monkeypatch.setattr(capture_module, "Picture", lambda path: pytest.fail(f"{path} was opened"))


@pytest.mark.parametrize("source", [PICTURE, MASK, "../../../absdepth/100001/depths/cam_00/0025.exr", "cache"])
def test_the_cache_notices_a_change(outfit, source):
    (capture,) = open_captures(outfit)
    assert [capture.prepare("0025", "cam_00", 64) for _ in range(2)] == [True, False]
    if source == "cache":
        os.truncate(next(cache_folder().rglob("*.safetensors")), 700)
    else:
        os.utime(outfit / source, (1, 1))
    assert capture.closeup("0025", "cam_00", 64).depth.max() > 2
    assert [capture.prepare("0025", "cam_00", 64) for _ in range(2)] == [True, False]


def test_the_cache_follows_the_calibration_and_the_depth_setting(outfit, monkeypatch):
    open_captures(outfit, depth="none")[0].prepare("0025", "cam_00", 64)
    assert open_captures(outfit)[0].closeup("0025", "cam_00", 64).depth is not None
    assert open_captures(outfit)[0].prepare("0025", "cam_00", 64)
    forbid_decoding(monkeypatch)
    put(outfit / "cameras/cam_00/camera.npz", {"intrinsic": K, "extrinsic": np.eye(3, 4) + np.eye(3, 4, 3)})
    view = open_captures(outfit, depth="none")[0].closeup("0025", "cam_00", 64)
    assert (view.depth, view.camera.translation.tolist()) == (None, [1, 0, 0])


def test_training_draws_the_same_samples_from_the_cache(mvh, people, tmp_path, monkeypatch):
    root = shutil.copytree(people.train[0].folder.parents[2], tmp_path / "dataset")
    dataset = TrainingViews(open_captures(root / "main_data/train")[:2], settings_of("eva_gaussian").model)

    def draws():
        return [dataset.draw(seed % 2, np.random.default_rng(seed), "joint") for seed in range(8)]

    before = draws()
    mvh("prepare", f"data.root={root}", "model=eva_gaussian", "preset=test", "workers=2")
    forbid_decoding(monkeypatch)
    for (name, plain), (cached_name, cached) in zip(before, draws(), strict=True):
        assert name == cached_name
        for first, second in ((plain.sources.crops, cached.sources.crops), (plain.others, cached.others)):
            torch.testing.assert_close(vars(first.camera), vars(second.camera))
            assert torch.equal(first.mask, second.mask)
            assert torch.equal(first.depth, second.depth)
            assert (first.image - second.image).abs().mean() < 1 / 255


def test_prepare_resumes_and_leaves_the_source_and_the_scores_alone(mvh, rig, finished_run):
    def scores(out):
        mvh("evaluate", f"checkpoint={finished_run}", f"data.root={rig}", f"out={out}")
        return json.loads(Path(out, "metrics.json").read_text())["scores"]

    (rig / "mask/01/000001.png").unlink()
    files, before = {path: path.stat().st_mtime_ns for path in rig.rglob("*")}, scores("before")
    printed = mvh("prepare", f"data.root={rig}", "size=64")
    assert "Wrote 15 views, found 0 up to date and skipped 1" in printed
    assert "000001/01 has no mask" in printed
    entry = next(cache_folder().rglob("*.safetensors"))
    leftover = entry.rename(entry.with_name(".partial-killed"))
    assert "Wrote 1 views, found 14" in mvh("prepare", f"data.root={rig}", "size=64")
    assert not leftover.exists()
    assert "Reading prepared crops" in mvh(*TEST_RUN, f"data.root={rig}", "train.max_hours=1e-9", "out=run")
    other = ("model.net.height=96", "train.max_hours=1e-9", "out=larger")
    assert "mvh prepare with size=96" in mvh(*TEST_RUN, f"data.root={rig}", *other)
    for camera in ("01", "02", "03", "04"):
        open_captures(rig)[0].prepare("000004", camera, 64)
    assert scores("after") == before
    assert files == {path: path.stat().st_mtime_ns for path in rig.rglob("*")}


def test_mistakes_in_preparing(mvh, rig, monkeypatch):
    assert "data.root=FOLDER" in mvh("prepare", "size=64", status=2)
    assert "model=NAME" in mvh("prepare", f"data.root={rig}", status=2)
    shutil.rmtree(rig / "mask")
    assert "mvh check" in mvh("prepare", f"data.root={rig}", "size=64", status=2)
    monkeypatch.setenv("MVH_CACHE", str(rig / "cache"))
    assert "inside the data" in mvh("prepare", f"data.root={rig}", "size=64", status=2)
    assert not (rig / "cache").exists()
