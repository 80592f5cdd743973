import pickle
import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import finish, launch, log_of, settings_of, weights
from PIL import Image
from torch import nn

import mvh_models
from mvh_models.data.white import silhouette
from mvh_models.engine.datasets import open_splits
from mvh_models.gan.augment import augmented
from mvh_models.gan.cameras import camera_labels, cameras_of, label_parts
from mvh_models.gan.chance import Chance
from mvh_models.gan.linear import blur, doubled, halved, warped
from mvh_models.gan.portraits import Groups, Sitting
from mvh_models.zoo.registry import build_family

TRAIN = ("train", "model=stylegan2", "preset=test")
CPU = torch.device("cpu")


@pytest.mark.parametrize(("cameras", "sizes"), [(True, (30_645_516, 31_389_216)), (False, (30_370_060, 29_012_513))])
def test_the_paper_preset_has_the_published_size(cameras, sizes):
    with torch.device("meta"):
        family = build_family(settings_of("stylegan2", "paper", **{"model.net.cameras": cameras}).model)
    assert tuple(sum(p.numel() for p in net.parameters()) for net in (family.generator, family.discriminator)) == sizes


def test_filters_and_warps_have_right_second_derivatives():
    torch.manual_seed(0)
    x, grid = torch.randn(1, 2, 6, 4, dtype=torch.double, requires_grad=True), torch.randn(1, 6, 4, 2).double()
    for linear in (halved, doubled, lambda x: blur(x, 1, 4), lambda x: blur(x, 2), lambda x: warped(x, grid)):
        assert torch.autograd.gradcheck(linear, x, fast_mode=True)
        assert torch.autograd.gradgradcheck(lambda x, linear=linear: linear(x).square(), x, fast_mode=True)


def test_augmentation_leaves_a_picture_alone_as_often_as_it_should():
    pictures = torch.rand(2000, 3, 16, 8, generator=torch.Generator().manual_seed(0)) * 2 - 1
    untouched = (augmented(pictures, Chance([0], 2000, CPU), 0.05) - pictures).abs().amax((1, 2, 3)) < 1e-4
    # Twelve changes, of which mirrors, negatives and some quarter turns and shifts do nothing.
    assert float(untouched.float().mean()) == pytest.approx(0.95**9.6 * 0.975**2, abs=0.04)


def test_labels_say_where_the_camera_stands(adults):
    front, left = camera_labels(torch.tensor([0.0, 90]), torch.tensor([0.0, 30]))[:, :16].view(2, 4, 4)
    torch.testing.assert_close(front, torch.tensor([[1, 0, 0, 0], [0, -1, 0, 0], [0, 0, -1, 2.7], [0, 0, 0, 1]]))
    torch.testing.assert_close(left[:3, 3], 2.7 * torch.tensor([0.75**0.5, 0.5, 0]))
    parts = torch.tensor([[-120.0], [25], [3], [2]])
    torch.testing.assert_close(torch.stack(label_parts(camera_labels(*parts))), parts)
    pixels, depth = cameras_of(camera_labels(*parts), 20, 40)[0].project(torch.zeros(1, 3))
    torch.testing.assert_close(torch.cat([pixels[0], depth]), torch.tensor([10.0, 20, 3]))
    capture = adults[0]
    found = Sitting(capture, "0025", settings_of("stylegan2", "demo").model.net).portraits(capture.cameras)
    right_hip, left_hip = capture.keypoints2d("0025", capture.cameras[label_parts(found.labels)[0].abs().argmin()])[
        [9, 12], 0
    ]
    assert left_hip - right_hip > 15
    outlines = found.pictures[:, 3] > 127
    assert not outlines[:, [0, -1]].any() and outlines.any(2).sum(1).min() > 40


def test_an_a_pose_is_as_tall_from_the_front_as_from_the_side():
    settings = settings_of("stylegan2", "demo", **{"data.people.rig": "ring", "data.people.held_out": 1})
    (capture,) = open_splits(settings.data, wanted=["test"]).test
    found = Sitting(capture, capture.frames[0], settings.model.net).portraits(capture.cameras)
    heights = (found.pictures[:, 3] > 127).any(2).sum(1)
    assert heights.max() < 1.1 * heights.min()


def test_a_group_is_filled_though_most_outfits_are_unusable(people):
    broken = SimpleNamespace(frames=(), folder="broken")
    groups = Groups(people.train, settings_of("stylegan2", **{"model.group": 16}).model)
    groups.captures = [people.train[0], *[broken] * 9]
    assert len(groups.draw(0, np.random.default_rng(0), "")[1].pictures) == 16


def test_a_mirrored_picture_has_a_mirrored_camera(people):
    def drawn(mirror):
        groups = Groups(people.train[:1], settings_of("stylegan2", **{"model.mirror": mirror}).model)
        samples = [groups.draw(0, np.random.default_rng(seed), "")[1] for seed in range(8)]
        return [(sample.pictures[0], sample.labels[0, [3, 7, 11]]) for sample in samples]

    flips = 0
    for (plain, place), (picture, other) in zip(drawn(False), drawn(True), strict=True):
        flips += (flipped := not torch.equal(plain, picture))
        assert torch.equal(picture, plain.flip(-1) if flipped else plain)
        torch.testing.assert_close(other, place * torch.tensor([-1 if flipped else 1, 1, 1]))
    assert 0 < flips < 8


@pytest.mark.parametrize("more", [[], ["model.net.encoder=true", "model.fresh_fakes=false"]])
def test_augmentation_is_capped_and_ranks_agree_on_it_and_the_path_length(mvh, tmp_path, more):
    words = [*TRAIN[1:], "model.augment=0.25", "train.steps=12", "train.threads=1", "model.rate=0.02", *more]
    words += ["train.micro_batch=1"]
    assert "Augmentation has reached" in mvh("train", *words, "out=one")
    finish(launch("train.py", *words, f"out={tmp_path / 'two'}", ranks=2))
    assert max(row["discriminator/augmentation"] for row in log_of("one")) == 0.25
    assert weights("one")["path_mean"] > 0
    for name in ("augmentation", "path_mean"):
        torch.testing.assert_close(weights("two")[name], weights("one")[name], rtol=1e-3, atol=0)


def test_a_seed_is_one_person_whatever_the_count(mvh):
    mvh(*TRAIN, "out=run")
    mvh("infer", "checkpoint=run", "seed=5", "count=3", "out=a", "video_frames=4", "turns=1")
    mvh("infer", "checkpoint=run", "seed=7", "count=1", "out=b")
    mvh("infer", "checkpoint=run", "seed=7", "count=2", "azimuth=90", "truncation=0", "out=c")
    last, alone, mean, same = (
        np.array(Image.open(f), int) for f in ("a/002.png", "b/000.png", "c/000.png", "c/001.png")
    )
    assert last.shape == (16, 8, 3) and np.abs(last - alone).max() <= 1
    assert np.abs(mean - same).max() <= 1 < np.abs(mean - alone).max()
    mvh("infer", "checkpoint=run", "count=1", "out=a")
    assert {"002.png", "interpolation.mp4"} <= {path.name for path in Path("a/earlier-1").iterdir()}


def test_data_without_a_poses_or_fits_is_explained(mvh, rig):
    assert "any_pose=true" in mvh(*TRAIN, "model.any_pose=false", status=2)
    assert "cameras=false" in mvh(*TRAIN, f"data.root={rig}", "out=fitless", status=2)
    mvh(*TRAIN, f"data.root={rig}", "model.net.cameras=false", "train.steps=1", "out=plain")
    assert "without cameras" in mvh("infer", "checkpoint=plain", "azimuth=90", status=2)
    mvh(*TRAIN, "model.any_pose=false", "data.people.a_pose=true", "data.people.frames=0", "train.steps=1", "out=posed")


def published_pickle(path, monkeypatch, columns, labels=0):
    """An 8 px model as StyleGAN2-ADA's persistence writes it, whose source would leave a file behind if run."""
    persistence = ModuleType("torch_utils.persistence")

    def reconstruct(meta):
        raise AssertionError

    reconstruct.__module__, reconstruct.__qualname__ = persistence.__name__, "_reconstruct_persistent_obj"
    persistence._reconstruct_persistent_obj = reconstruct

    class Persistent(nn.Module):
        def __init__(self, **parts):
            super().__init__()
            for name, part in parts.items():
                if name in ("noise_const", "resample_filter", "w_avg"):
                    self.register_buffer(name, torch.randn(part))
                else:
                    setattr(self, name, nn.Parameter(torch.randn(part)) if isinstance(part, tuple) else part)

        def __reduce__(self):
            return reconstruct, ({"type": "class", "module_src": "open('ran', 'w')", "state": self.__dict__},)

    def layer(*shape, **more):
        return Persistent(weight=shape, bias=shape[:1], **more)

    def styled(outputs, inputs, height):
        noise = {"noise_const": (height, height * columns // 4), "noise_strength": ()}
        return layer(outputs, inputs, 3, 3, affine=layer(inputs, 6), conv_clamp=256, resample_filter=(4, 4), **noise)

    def rgb(inputs):
        return layer(3, inputs, 1, 1, affine=layer(inputs, 6))

    synthesis = Persistent(
        b4=Persistent(const=(12, 4, columns), conv1=styled(12, 12, 4), torgb=rgb(12)),
        b8=Persistent(conv0=styled(8, 12, 8), conv1=styled(8, 8, 8), torgb=rgb(8)),
    )
    mapping = Persistent(fc0=layer(6, 6), fc1=layer(6, 6), fc2=layer(6, 6), w_avg=(6,))
    G = Persistent(synthesis=synthesis, mapping=mapping, c_dim=labels, w_dim=6, img_resolution=8, img_channels=3)
    skip = Persistent(weight=(12, 8, 1, 1), bias=None)
    D = Persistent(
        b8=Persistent(fromrgb=layer(8, 3, 1, 1), conv0=layer(8, 8, 3, 3), conv1=layer(12, 8, 3, 3), skip=skip),
        b4=Persistent(mbstd=Persistent(), conv=layer(12, 13, 3, 3), fc=layer(12, 48 * columns), out=layer(1, 12)),
    )
    with monkeypatch.context() as patch:
        for name in ("torch_utils", persistence.__name__):
            patch.setitem(sys.modules, name, persistence)
        path.write_bytes(pickle.dumps({"G": None, "G_ema": G, "D": D, "gain": np.float64(2), "other": Trap()}))
    return G


class Trap:
    def __reduce__(self):
        return open, ("ran", "w")


@pytest.mark.parametrize("columns", [4, 2])
def test_published_pickles_are_imported_without_running_them(mvh, tmp_path, monkeypatch, columns):
    published = published_pickle(tmp_path / "blob", monkeypatch, columns)
    Path("Human.PKL").symlink_to("blob")
    mvh("infer", "checkpoint=Human.PKL", "count=1", "out=result")
    assert Image.open("result/000.png").size == (2 * columns, 8)
    model = mvh_models.load("Human.PKL")
    assert torch.equal(model.generator.levels.b8.conv0.noise_const, published.synthesis.b8.conv0.noise_const)
    assert (model.settings.net.mapping, model.settings.net.clamp) == (3, 256)
    mvh("train", "init=Human.PKL", "preset=test", "train.steps=1", "out=run")
    assert "built on published weights" in Path("run/model/README.md").read_text()
    assert not Path("ran").exists()


def test_other_pickles_are_refused(mvh, tmp_path, monkeypatch):
    published_pickle(tmp_path / "classes.pkl", monkeypatch, 4, labels=10)
    Path("cut.pkl").write_bytes(Path("classes.pkl").read_bytes()[:500])
    Path("old.pkl").write_bytes(b"cdnnlib.tflib.network\nNetwork\n.")
    for name, message in (("classes", "without labels"), ("cut", "Cannot read"), ("old", "TensorFlow")):
        assert message in mvh("infer", f"checkpoint={name}.pkl", status=2)


def test_a_warm_up_copies_and_hands_over_to_the_game(mvh):
    quick = ["model.net.encoder=true", "model.net.matte=true", "model.net.places=16", "model.optimizer=muon"]
    words = [*TRAIN, *quick, "model.warm_up=0.9", "model.warm_rate=0.02", "model.fresh_fakes=false", "train.steps=100"]
    mvh(*words, "out=run")
    log = log_of("run")
    assert [row["stage"] for row in log] == ["warm_up"] * 90 + ["adversarial"] * 10
    assert np.mean([row["copy"] for row in log[80:90]]) < 0.7 * log[0]["copy"] and "generator/copy" in log[-1]
    assert "net.encoder=true" in mvh(*TRAIN, "model.warm_up=0.5", status=2)


def test_the_bundled_model_turns_as_it_is_asked_at_the_default_truncation():
    model = mvh_models.load("stylegan2")
    z, level = model.latents(0, 16), torch.full([16], 10.0)
    masks = {turn: silhouette(model.generate(z, 0 * level + turn, level, 0.7).transpose(0, 1)) for turn in (0, 90, -90)}
    widths = {turn: mask.any(1).sum(1) for turn, mask in masks.items()}
    assert (widths[0] > 1.5 * widths[90]).all()

    def toes(mask):
        """How far right of the body the lowest rows lie."""
        columns, low = torch.arange(mask.shape[1]).float(), mask[mask.any(1)][-4:]
        return (low * columns).sum() / low.sum() - (mask * columns).sum() / mask.sum()

    assert sum(toes(left) < toes(right) for left, right in zip(masks[90], masks[-90], strict=True)) >= 14
