"""Choosing what a person wears."""

from dataclasses import replace

import numpy as np

from mvh_models.synthetic.chance import pick
from mvh_models.synthetic.figure import Figure
from mvh_models.synthetic.identity import Identity
from mvh_models.synthetic.looks.bottoms import sample_skirt, sample_trousers
from mvh_models.synthetic.looks.fabrics import COLOURS
from mvh_models.synthetic.looks.hair import sample_hair
from mvh_models.synthetic.looks.headwear import sample_hat
from mvh_models.synthetic.looks.layers import Layer
from mvh_models.synthetic.looks.shoes import sample_shoes
from mvh_models.synthetic.looks.tops import sample_top

TOPS = {"T-shirt": 9, "shirt": 5, "jumper": 4, "vest": 1}
BOTTOMS = {
    "man": {"trousers": 5, "jeans": 3, "shorts": 2.2},
    "woman": {"trousers": 3.5, "jeans": 2, "shorts": 1.3, "skirt": 2.2, "dress": 1.8},
}


def sample_clothes(rng: np.random.Generator, figure: Figure, identity: Identity) -> list[Layer]:
    """Innermost first. No garment has the colour of its wearer's skin, against which it would not show."""
    fleshy = {name for name, colour in COLOURS.items() if np.linalg.norm(colour - identity.skin) < 0.15}
    while True:
        layers = _any_clothes(rng, figure, identity)
        if not any(layer.words.get(f"{slot}_colour") in fleshy for layer in layers for slot in ("top", "bottom")):
            return layers


def _any_clothes(rng: np.random.Generator, figure: Figure, identity: Identity) -> list[Layer]:
    lower = pick(rng, BOTTOMS[identity.sex])
    upper = "dress" if lower == "dress" else pick(rng, TOPS)
    skirted = lower in ("skirt", "dress")
    tucked = upper == "dress" or rng.random() < {"shirt": 0.55, "jumper": 0}.get(upper, 0.2) + 0.4 * skirted
    top, fabric = sample_top(rng, figure, upper, tucked)
    if skirted:
        bottom = sample_skirt(rng, figure, fabric if lower == "dress" else None)
    else:
        bottom = sample_trousers(rng, figure, lower)
    layers = [*sample_shoes(rng, figure, skirted or lower == "shorts"), *([top, bottom] if tucked else [bottom, top])]
    outer = pick(rng, {"": 8, "jacket": 1.7, "coat": 0.8 * (not skirted and lower != "shorts")})
    return [*layers, sample_top(rng, figure, outer)[0]] if outer else layers


def sample_head(rng: np.random.Generator, figure: Figure, identity: Identity) -> list[Layer]:
    """Hair, and sometimes a hat."""
    hatted = identity.hair_style not in ("curly", "bun") and rng.random() < 0.14
    words = {"hair": identity.hair_style, "hair_colour": identity.hair_colour}
    hair = [replace(layer, words=words) for layer in sample_hair(figure, identity, hatted)]
    return [*hair, sample_hat(rng, figure)] if hatted else hair
