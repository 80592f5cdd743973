"""Noise for a picture's latent, and the garments' colours in a picture."""

from collections.abc import Mapping

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from mvh_models.synthetic.looks.fabrics import colour_name

USUAL_LIGHT = 0.8
"""Lit cloth is darker than its dye. With this factor, 95% of the training people's garments are read rightly."""
FEWEST_PIXELS = 12


def latent_noise(rng: np.random.Generator, pictures: Tensor, stride: int) -> Tensor:
    shape = *pictures.shape[:-3], 4, pictures.shape[-2] // stride, pictures.shape[-1] // stride
    return torch.from_numpy(rng.standard_normal(shape, np.float32))


def colour_scores(
    picture: Float[Tensor, "3 h w"], regions: Bool[Tensor, "2 h w"], facts: Mapping[str, str]
) -> dict[str, float | None]:
    """1 where the median pixel of the chest, and of the upper thighs, has the colour named for the garment on it.

    A jacket or coat is the garment on the chest, and a coat leaves the thighs unscored, as does a region out of sight.
    """
    named = (
        facts.get("outer_colour", facts.get("top_colour")),
        None if facts.get("outer") == "coat" else facts.get("bottom_colour"),
    )
    scores: dict[str, float | None] = {}
    for part, region, name in zip(("top", "bottom"), regions, named, strict=True):
        seen = name is not None and region.sum() >= FEWEST_PIXELS
        found = (
            colour_name((picture[:, region].median(1).values / USUAL_LIGHT).clamp(max=1).cpu().numpy())
            if seen
            else None
        )
        scores[f"{part}_colour"] = float(found == name) if seen else None
    return scores
