"""Hats and glasses."""

import numpy as np

from mvh_models.synthetic.chance import pick
from mvh_models.synthetic.figure import EYES, Figure, is_skin, ramp, template
from mvh_models.synthetic.hull import Hull
from mvh_models.synthetic.looks.fabrics import ANY_COLOUR, shade_of
from mvh_models.synthetic.looks.hair import HEAD_Z
from mvh_models.synthetic.looks.layers import Layer
from mvh_models.synthetic.paint import Colours, Field, Spots, blend, plain
from mvh_models.synthetic.pieces import Piece, on_head, tube

BRIM = EYES + 0.04
FRAMES = {"black": 5, "brown": 2, "grey": 1, "red": 0.5}


def sample_hat(rng: np.random.Generator, figure: Figure) -> Layer:
    kind, colour = pick(rng, {"cap": 4, "woolly hat": 3, "brimmed hat": 2}), pick(rng, ANY_COLOUR)
    cloth, band = shade_of(rng, colour), shade_of(rng, pick(rng, ANY_COLOUR))
    tilt = 0.3 if kind == "woolly hat" else 0.1

    def cut(x: Field, y: Field, z: Field) -> list[Field]:
        return [y - BRIM + tilt * (0.14 - z)]

    def paint(spots: Spots) -> Colours:
        x, y, z = spots.xyz
        colours, around, above = spots.filled(cloth), 0.09 * np.arctan2(x, z - HEAD_Z), cut(x, y, z)[0]
        if kind == "brimmed hat":
            return blend(colours, band, spots.line(above - 0.016, 0.016))
        if kind == "cap":
            colours = blend(colours, band, spots.area(0.013 - np.hypot(x, above - 0.03), z - HEAD_Z))
            return colours * (1 - 0.3 * spots.bands(around, 0.094, 0.03))
        return colours * (1 - 0.25 * spots.bands(around, 0.014, 0.3) - 0.4 * spots.line(above - 0.035, 0.005))

    y = template()[:, 1]
    points = figure.points + figure.normals * (0.014 + 0.012 * ramp(y, BRIM, 0.44) * (kind != "cap"))[:, None]
    extras = []
    if kind != "woolly hat":
        angles = np.linspace(-1.25, 1.25, 17) if kind == "cap" else np.linspace(-np.pi, np.pi, 33)
        width = 0.075 * np.cos(angles * 1.25) ** 0.5 if kind == "cap" else rng.uniform(0.035, 0.07)
        shares = np.linspace(0, 1, 4)[:, None]
        hull = Hull.around(points[is_skin() & (y > BRIM - 0.02)], 0)
        grid = hull.at(figure.height(BRIM), angles + 0 * shares, shares * width - 0.004)
        grid[..., 1] -= tilt * (0.14 + figure.head_shift[2] - grid[..., 2]) + 0.3 * shares * width - 0.004
        extras = [on_head(figure, grid, plain(cloth))]
    return Layer(cut, paint, points, extras, words={"hat": kind, "hat_colour": colour})


def sample_glasses(rng: np.random.Generator, figure: Figure, dark: bool) -> list[Piece]:
    frame, wire = plain(shade_of(rng, pick(rng, FRAMES))), rng.uniform(0.0014, 0.0026)
    angles, squareness = np.linspace(0, 2 * np.pi, 21), rng.uniform(0.55, 1)
    outline = np.c_[np.cos(angles), np.sin(angles)]
    outline = np.sign(outline) * np.abs(outline) ** squareness * (0.025, rng.uniform(0.015, 0.021))
    temples = np.abs(figure.points[is_skin() & (np.abs(template()[:, 1] - EYES - 0.02) < 0.01), 0]).max() + 0.002
    rim = np.c_[outline + np.array([0.033, EYES - 0.002]), 0.158 - 0.18 * outline[:, 0]]
    arm = np.array([rim[0] + [0, 0.006, 0], [temples - 0.006, EYES + 0.005, 0.135], [temples, EYES + 0.003, 0.055]])
    bridge = np.array([[0, EYES + 0.007, 0.164], rim[9]])
    pieces = []
    for side in (-1, 1):
        paths = [path * (side, 1, 1) + figure.head_shift for path in (rim, arm, bridge)]
        pieces += [on_head(figure, tube(path, wire, 5), frame, 0.2) for path in paths]
        if dark:
            lens = np.stack([np.tile(paths[0].mean(0), (len(rim), 1)), paths[0][::side]])
            pieces.append(on_head(figure, lens, plain((0.05, 0.05, 0.06)), 0.4))
    return pieces
