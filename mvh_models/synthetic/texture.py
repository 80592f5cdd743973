"""A person's unlit colours in the open body's UV layout."""

from functools import cache

import numpy as np
import torch
from jaxtyping import Float, Int, UInt8

from mvh_models.body.layout import load_layout
from mvh_models.body.model import load_body
from mvh_models.render.textures import texels
from mvh_models.synthetic.figure import pattern
from mvh_models.synthetic.paint import Spots
from mvh_models.synthetic.person import Person
from mvh_models.synthetic.pieces import as_surface
from mvh_models.synthetic.traits import traits

METRES_ACROSS = 1.9
"""Roughly the skin that the width of the layout holds."""


@cache
def _texels(size: int) -> tuple[Float[np.ndarray, "5 n"], Int[np.ndarray, "n"], Int[np.ndarray, "size size"]]:
    """The surface at each used texel, 1 where that is an eye, and for every texel the nearest used one."""
    layout = load_layout()
    vertex_of = layout.vertex_of(load_body().faces).numpy()
    fragments, nearest = texels(layout, size)
    surface = fragments.interpolate(torch.from_numpy(as_surface(pattern(), traits().marks)[vertex_of]))
    is_eye = np.isin(vertex_of[fragments.corners[:, 0]], traits().eye_faces)
    return surface.T.contiguous().numpy(), is_eye.astype(int), nearest.numpy()


def uv_texture(person: Person, size: int) -> UInt8[np.ndarray, "size size 3"]:
    """Each texel has the colour of the outermost layer over that skin. What hangs free of the body is not in it."""
    surface, owners, nearest = _texels(size)
    paints = [piece.paint for piece in person.pieces[:2]]  # The skin and the eyes.
    for layer in person.layers:
        owners = np.where(layer.inside(surface[:3]) > 0, len(paints), owners)
        paints.append(layer.paint)
    colours = Spots(surface, METRES_ACROSS / size).painted(paints, owners)
    return (colours.T.clip(0, 1) * 255 + 0.5).astype(np.uint8)[nearest]
