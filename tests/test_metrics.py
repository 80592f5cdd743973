import json
import shutil
from pathlib import Path

import pytest
import torch
from PIL import Image
from safetensors.torch import save_file
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from torch import nn
from torchmetrics.functional.image import lpips as reference

from mvh_models.metrics.image import psnr, ssim
from mvh_models.metrics.lpips import LPIPS
from mvh_models.metrics.scorer import ImageScorer, person_box


def pictures():
    torch.manual_seed(0)
    truth = nn.functional.interpolate(torch.rand(2, 3, 9, 7), (48, 40), mode="bilinear")
    return (truth + 0.1 * torch.randn_like(truth)).clamp(0, 1), truth


def test_psnr_and_ssim_match_scikit_image():
    noisy, truth = pictures()
    options = {"gaussian_weights": True, "use_sample_covariance": False, "data_range": 1, "channel_axis": 0}
    for index, pair in enumerate(zip(truth.numpy(), noisy.numpy(), strict=True)):
        assert psnr(noisy, truth)[index] == pytest.approx(peak_signal_noise_ratio(*pair, data_range=1), abs=1e-4)
        assert ssim(noisy, truth)[index] == pytest.approx(structural_similarity(*pair, **options), abs=1e-4)


def test_lpips_matches_torchmetrics_on_the_same_backbone(tmp_path, monkeypatch):
    torch.manual_seed(0)
    features, channels = nn.Sequential(), 3
    for width in (64, 64, 0, 128, 128, 0, 256, 256, 256, 0, 512, 512, 512, 0, 512, 512, 512, 0):
        features.extend([nn.Conv2d(channels, width, 3, padding=1), nn.ReLU()] if width else [nn.MaxPool2d(2)])
        channels = width or channels
    for parameter in features.parameters():
        nn.init.kaiming_normal_(parameter) if parameter.ndim > 1 else None
    save_file(features.state_dict(prefix="features."), tmp_path / "vgg.safetensors")
    monkeypatch.setattr(reference, "_get_tv_model_features", lambda *arguments, **options: features)
    noisy, truth = pictures()
    expected = reference._LPIPS(net="vgg")(noisy, truth[:1].expand_as(noisy), normalize=True).flatten()
    torch.testing.assert_close(LPIPS(str(tmp_path / "vgg.safetensors"))(noisy, truth[0]), expected, rtol=1e-4, atol=0)


def test_lpips_without_weights_is_missing_and_says_why(monkeypatch):
    monkeypatch.setattr("mvh_models.metrics.lpips.BACKBONE", "absent/backbone")
    scorer = ImageScorer(lpips=True)
    noisy, truth = pictures()
    scores = scorer({"": noisy[0]}, truth[0], torch.ones(48, 40, dtype=torch.bool))
    assert scores["lpips_box"] is None
    assert scores["psnr_box"] > 15
    assert scorer.protocol["lpips"].startswith("missing: the weights of absent/backbone")


def test_the_box_is_tight_and_its_score_ignores_the_rest():
    mask = torch.zeros(100, 80, dtype=torch.bool)
    mask[10:60, 30:70] = True
    assert person_box(mask) == (slice(10, 60), slice(30, 70))
    scores = ImageScorer(lpips=False)({"": (mask * 0.8).expand(3, -1, -1)}, torch.ones(3, 100, 80), mask)
    assert scores["psnr_box"] == pytest.approx(13.979, abs=1e-3)
    assert scores["psnr_frame"] == pytest.approx(13.979 + 6.021, abs=1e-3)
    assert person_box(mask[:, :32].flip(1)) == (slice(10, 60), slice(0, 32))


def read(folder):
    return json.loads(Path(folder, "metrics.json").read_text())


def test_a_run_its_evaluation_and_its_pictures_score_alike(mvh, finished_run):
    mvh("evaluate", f"checkpoint={finished_run}", "save_images=true", "out=ours")
    assert read("ours")["scores"] == pytest.approx(read(finished_run)["scores"], abs=1e-3)
    command = ["evaluate", f"checkpoint={finished_run}", "predictions=ours/images", "out=theirs"]
    mvh(*command)
    assert read("theirs")["scores"] == {key: v for key, v in read("ours")["scores"].items() if key != "depth_mm"}

    wanted = Path("ours/images", json.loads(Path("theirs/views.json").read_text())[0]["file"])
    Image.new("RGB", (40, 40)).save(wanted)
    assert "Render it at the target's size, 80x80" in mvh(*command, status=2)
    wanted.write_bytes(b"broken")
    assert "Cannot read the picture" in mvh(*command, status=2)
    shutil.rmtree("ours/images")
    assert "views.json" in mvh(*command, status=2)
