from pathlib import Path

import numpy as np
import torch
from helpers import settings_of
from PIL import Image

from mvh_models.config import BodySettings
from mvh_models.gan.scenes import Scenes
from mvh_models.gan.settings import PictureSettings
from mvh_models.gan.textures import read_texture
from mvh_models.zoo.registry import build_family


def test_the_paper_preset_has_the_published_size():
    with torch.device("meta"):
        family = build_family(settings_of("cyclegan", "paper").model)
    sizes = [sum(p.numel() for p in part.parameters()) for part in (family.to_capture, family.capture_critic)]
    assert sizes == [11_378_179, 2_764_737]


def test_flicker_follows_the_turning_surface(adults):
    scenes = Scenes(adults, PictureSettings(size=256), "open", BodySettings(), turning=True).around(0)
    texture = (read_texture(adults[0].texture_file()) / 255).expand(len(scenes.picture), -1, -1, -1)
    first, second = scenes.stencil.filled(texture), scenes.next.stencil.filled(texture)
    unmoved = ((first - second).abs().mean(1) * scenes.next.seen).sum() / scenes.next.seen.sum()
    assert scenes.next.change(first, second).mean() < unmoved / 2
    assert scenes.next.change(first, second + 0.2).min() > 0.19


def test_renders_of_any_size_and_ground_are_translated(mvh):
    Path("renders").mkdir()
    figure = np.zeros((300, 170, 4), np.uint8)
    figure[40:260, 60:110] = (200, 30, 30, 255)
    Image.fromarray(figure).save("renders/cut out.PNG")
    Image.fromarray(np.where(figure[..., 3:] > 0, figure[..., :3], 255)).save("renders/white.png")
    mvh("infer", "model=cyclegan", "input=renders", "out=a")
    cut, white = (np.array(Image.open(f"a/translated/{name}.png")) for name in ("cut out", "white"))
    assert cut.shape == (128, 73, 3) and np.array_equal(cut, white)
    assert "square" in mvh("infer", "model=cyclegan", "texture=renders/white.png", status=2)
    assert "neither" in mvh("infer", "model=cyclegan", "input=renders", "texture=renders/white.png", status=2)
