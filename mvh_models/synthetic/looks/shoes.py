"""Trainers, leather shoes, boots and socks."""

import numpy as np

from mvh_models.synthetic.chance import pick
from mvh_models.synthetic.figure import ANKLE, LEG, SOLE, Figure, is_skin, template
from mvh_models.synthetic.hull import Hull
from mvh_models.synthetic.looks.fabrics import ANY_COLOUR, shade_of
from mvh_models.synthetic.looks.layers import Layer
from mvh_models.synthetic.paint import Colours, Paint, Spots, blend, plain
from mvh_models.synthetic.pieces import Piece, as_surface, grid_faces

LEATHER = {"black": 3, "brown": 3, "beige": 0.7, "red": 0.3}
COLOURS = {"trainers": ANY_COLOUR | {"white": 9, "black": 5}, "leather shoes": LEATHER, "boots": LEATHER}
ANGLES = np.linspace(-np.pi, np.pi, 33)
ANGLES = np.arctan2(0.55 * np.sin(ANGLES), np.cos(ANGLES))  # Closer together at the toe and the heel.


def _shoe(figure: Figure, side: int, top: float, paint: Paint, gloss: float) -> Piece:
    x, y, _ = template().T
    foot = figure.points[is_skin() & (side * x > 0) & (y < top + 0.02)]
    sole, rim = foot[:, 1].min(), float(figure.height(top))
    levels = np.r_[rim, np.linspace(rim, sole + 0.07, 5), sole + np.array([55, 42, 30, 18, 4, -10, -10]) / 1000]
    grid = Hull.around(foot, 0.02, beyond=0.015).at(levels[:, None], ANGLES, 0.005)
    for closed in (0, -1):
        grid[closed] = grid[closed].mean(0)
    points = grid.reshape(-1, 3)
    centred = np.c_[points[:, 0] - grid[0, 0, 0] + side * LEG, figure.template_height(points[:, 1]), points[:, 2]]
    centred[:, 1] += (points[:, 1] - sole).clip(max=0)
    faces = grid_faces(*grid.shape[:2])
    return Piece(
        points=points,
        weights=figure.weights_near(points),
        surface=as_surface(centred),
        faces=faces,
        paint=paint,
        gloss=gloss,
    )


def sample_shoes(rng: np.random.Generator, figure: Figure, bare_shins: bool) -> list[Layer]:
    """Socks, then shoes."""
    kind = pick(rng, {"trainers": 6, "leather shoes": 3, "boots": 1.5 * bare_shins})
    colour, sporty = pick(rng, COLOURS[kind]), kind == "trainers"
    upper, flash = shade_of(rng, colour), shade_of(rng, pick(rng, ANY_COLOUR))
    top = ANKLE + (rng.uniform(0.08, 0.25) if kind == "boots" else rng.uniform(0.002, 0.02))

    def paint(spots: Spots) -> Colours:
        x, y, z = spots.mirrored
        colours = spots.filled(upper)
        laced = spots.area(0.018 - np.abs(x - LEG), z - 0.04, 0.13 - z)
        colours = blend(colours, (0.9, 0.9, 0.88) if sporty else upper * 0.5, laced * spots.bands(z, 0.018, 0.45))
        if sporty:
            colours = blend(colours, flash, spots.line(y - SOLE - 0.045 + 0.22 * (z - 0.02), 0.012) * (z < 0.1))
        return blend(colours, (0.88, 0.87, 0.84) if sporty else (0.1, 0.08, 0.07), spots.area(SOLE + 0.01 - y))

    pair = [_shoe(figure, side, top, paint, 0.03 if sporty else 0.15) for side in (-1, 1)]
    shoes = Layer(lambda x, y, z: [top - y], paint, extras=pair, words={"shoes": kind, "shoes_colour": colour})
    if kind == "boots" or rng.random() < 0.5:
        return [shoes]
    height, wool = top + rng.uniform(0.03, 0.1), plain(shade_of(rng, pick(rng, {"white": 3, "black": 2, "grey": 1})))
    return [Layer(lambda x, y, z: [height - y], wool, figure.points + 0.002 * figure.normals), shoes]
