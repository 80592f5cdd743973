"""PSNR and SSIM of pictures in [0, 1]."""

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import avg_pool2d, conv2d

from mvh_models.geometry.precision import full_precision

WINDOW = 11
SIGMA = 1.5
SCALES = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333)


def psnr(a: Float[Tensor, "n c h w"], b: Float[Tensor, "n c h w"]) -> Float[Tensor, "n"]:
    """Equal pictures score 100 dB."""
    return -10 * (a - b).square().mean((1, 2, 3)).clamp_min(1e-10).log10()


@full_precision
def _likeness(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """In luminance and in structure, wherever the window lies inside the picture."""
    taps = (-((torch.arange(WINDOW, device=a.device) - WINDOW // 2) ** 2) / (2 * SIGMA**2)).softmax(0)
    a, b = a.contiguous(), b.contiguous()
    maps = torch.stack([a, b, a * a + b * b, a * b]).flatten(0, 2)  # Depthwise kernels are quickest on many channels.
    for shape in ((WINDOW, 1), (1, WINDOW)):
        maps = conv2d(maps, taps.view(shape).repeat(len(maps), 1, 1, 1), groups=len(maps))
    mean_a, mean_b, squares, product = maps.unflatten(0, (4, *a.shape[:2])).unbind()
    cross, level = mean_a * mean_b, mean_a.square() + mean_b.square()
    luminance = (2 * cross + 0.01**2) / (level + 0.01**2)
    structure = (2 * (product - cross) + 0.03**2) / (squares - level + 0.03**2)
    return luminance, structure


def ssim(a: Float[Tensor, "n c h w"], b: Float[Tensor, "n c h w"]) -> Float[Tensor, "n"]:
    """Wang et al.'s index with an 11-pixel Gaussian window, averaged where the window lies inside the picture."""
    return torch.mul(*_likeness(a, b)).mean((1, 2, 3))


def ms_ssim(a: Float[Tensor, "n c h w"], b: Float[Tensor, "n c h w"]) -> Float[Tensor, "n"]:
    """Over the five scales of Wang et al. (2003), or as many of the finest as the pictures have room for."""
    weights = [weight for level, weight in enumerate(SCALES) if min(a.shape[2:]) >> level >= WINDOW]
    product = a.new_ones(a.shape[:2])
    for level, weight in enumerate(weights, 1):
        luminance, structure = _likeness(a, b)
        likeness = luminance * structure if level == len(weights) else structure
        product = product * likeness.mean((2, 3)).clamp_min(1e-4) ** (weight / sum(weights))
        a, b = avg_pool2d(a, 2), avg_pool2d(b, 2)
    return product.mean(1)


def imagenet_normalised(pictures: Float[Tensor, "n 3 h w"]) -> Float[Tensor, "n 3 h w"]:
    """From [0, 1] to what VGG and DINO were trained on."""
    mean, deviation = pictures.new_tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    return (pictures - mean) / deviation
