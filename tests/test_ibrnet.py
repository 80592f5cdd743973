import numpy as np
import pytest
import torch
from helpers import ROOT, settings_of

import mvh_models
from mvh_models.data.crop import locate
from mvh_models.geometry.batch import stack
from mvh_models.geometry.camera import Camera, intrinsics, look_at
from mvh_models.metrics.image import psnr
from mvh_models.metrics.scorer import person_box
from mvh_models.nerf.rays import Rays, Spans
from mvh_models.nerf.sight import Sight
from mvh_models.zoo.registry import build_family

REAL_CAPTURE = ROOT.parent / "shared/data/real_capture"
NEAR, FAR = 1.0, 3.0
PUBLISHED = [
    [0.09107, 0.10481, 0.0972, 0.09448, 0.08605, 0.10002, 0.17323, 0.17688, 0.17081, 0.04855, 0.05166, 0.05851],
    [0.47456, 0.44908, 0.46795, 0.47821, 0.44869, 0.45711, 0.51726, 0.5187, 0.45338, 0.48118, 0.47385, 0.52537],
]
"""The coarse and the fine colours that the published implementation (commit 41807b2) gives for `seeded_case`."""


def seeded_case():
    """The published size with random weights, random pictures, and rays that leave some of them."""
    rng, family = np.random.default_rng(0), build_family(settings_of("ibrnet", "paper").model)
    for name, parameter in family.named_parameters():
        noise = torch.from_numpy(np.array(rng.standard_normal(parameter.shape, np.float32)))
        scale = parameter[0].numel() ** -0.5 if parameter.ndim > 1 else 0.1
        parameter.data = scale * noise + (parameter.ndim == 1 and name.endswith("weight"))
    for head in family.heads:
        head.density[-1].weight.data *= 0.05
        head.density[-1].bias.data.fill_(0.03)
    places = torch.tensor([[2, 0.3, 0], [0, -0.2, 2], [-2, 0, 0.3], [0.2, 0.5, -2], [1.4, 0.1, 1.4]])
    poses = [look_at(place, torch.zeros(3), torch.eye(3)[1]) for place in places]
    cameras = stack([Camera(intrinsics(120, 30, 33), pose, 64, 64) for pose in poses])
    sight = Sight(torch.from_numpy(rng.random((4, 3, 64, 64), np.float32)), cameras[:4])
    return family, sight, cameras[4], torch.tensor([200, 1500, 2080, 3900])


@torch.no_grad()
def test_the_paper_preset_has_the_published_size_and_colours():
    family, sight, camera, pixels = seeded_case()
    assert sum(parameter.numel() for parameter in family.parameters()) == 8_957_392
    whole = torch.full([4], NEAR), torch.full([4], FAR - NEAR), torch.tensor([0.0, 1]).repeat(4, 1)
    passes = family.trace(
        sight, family.encoder(sight.pictures).chunk(2, 1), Spans(Rays.through(camera, pixels), *whole), None
    )
    found = torch.stack([traced.colours.T.flatten() for traced in passes])
    torch.testing.assert_close(found, torch.tensor(PUBLISHED), atol=1e-4, rtol=0)


def test_the_paper_preset_has_the_published_rates():
    (stage,) = build_family(settings_of("ibrnet", "paper").model).stages(250_000)
    assert [group["lr"] for group in stage.optimizers()["main"].param_groups] == [5e-4, 1e-3]
    assert [stage.rate(step / 250_000) for step in (1, 49_999, 50_001, 249_999)] == [1, 1, 0.5, 1 / 16]


@pytest.mark.skipif(not REAL_CAPTURE.is_dir(), reason="needs the real capture")
def test_the_bundled_checkpoint_gives_back_a_real_person():
    model, capture = mvh_models.load("ibrnet"), mvh_models.open_captures(REAL_CAPTURE)[0]
    views = [capture.view(capture.frames[-1], name) for name in capture.cameras]
    view, field = views[1], model.reconstruct(views, capture.up)
    drawn = model.render(field, view.camera.resized(view.camera.width // 8, view.camera.height // 8))
    truth, mask = (torch.nn.functional.avg_pool2d(x, 8) for x in (view.image * view.mask, view.mask[None].float()))
    ours, true, box = drawn.alpha > 0.5, mask[0] > 0.5, person_box(mask[0] > 0.5)
    assert (ours & true).sum() / (ours | true).sum() > 0.75
    assert (
        psnr(drawn.image[None, :, *box], truth[None, :, *box])
        > psnr(0 * truth[None, :, *box], truth[None, :, *box]) + 5
    )
    assert abs(drawn.depth[ours].median() - view.camera.depth_of(locate(views).centre)) < 0.3
