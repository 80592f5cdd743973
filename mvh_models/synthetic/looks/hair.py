"""Hair: a layer over the scalp, and what hangs from it."""

from dataclasses import replace

import numpy as np

from mvh_models.synthetic.figure import CHIN, CROWN, EYES, Figure, is_skin, ramp, template
from mvh_models.synthetic.hull import Hull
from mvh_models.synthetic.identity import HAIR_COLOURS, Identity
from mvh_models.synthetic.looks.layers import Layer
from mvh_models.synthetic.paint import Colours, Field, Noise, Paint, Spots
from mvh_models.synthetic.pieces import Piece, joint_weights, on_head, tube

THICKNESS = {"cropped": (0.002, 0.005), "short": (0.012, 0.024), "curly": (0.022, 0.05)}
"""On top of the head; hair that is combed down or tied back lies flatter."""
LENGTHS = {"bob": (CHIN - 0.01, CHIN + 0.04), "long": (-0.04, 0.12)}
HEAD_Z = 0.05
GLOSS = 0.09


def _paint(rng: np.random.Generator, identity: Identity) -> Paint:
    colour = np.array(HAIR_COLOURS[identity.hair_colour]) * rng.uniform(0.85, 1.15)
    curly = identity.hair_style in ("curly", "cropped")
    strands, locks = (Noise.sample(rng, size if curly else (size, 14 * size, size)) for size in (0.011, 0.035))

    def paint(spots: Spots) -> Colours:
        x, y, z = spots.xyz
        angle = np.arctan2(x, z - HEAD_Z)
        combed = spots.xyz if curly else np.stack([0.08 * np.sin(angle), y, 0.08 * np.cos(angle)])
        streaks = 0.11 * strands(combed, spots.blur) + 0.07 * locks(combed, spots.blur)
        return spots.filled(colour) * (1 + streaks) + 0.04 * streaks

    return paint


def _curtain(rng: np.random.Generator, figure: Figure, scalp: np.ndarray, end: float, paint: Paint) -> Piece:
    """Hair that falls round the head, and on down the back where it is long enough."""
    x, y, z = template().T
    head = scalp[is_skin() & (y > EYES - 0.03) & (z < 0.12)]
    back = (figure.points + 0.04 * figure.normals)[is_skin() & (y < 0.19) & (y > -0.1) & (np.abs(x) < 0.06) & (z < 0)]
    hull = Hull.around(np.vstack([head, back]), rng.uniform(0, 0.06))
    angles, shares = np.linspace(0.95, 2 * np.pi - 0.95, 41), np.linspace(0, 1, 14)[:, None]
    waves = Noise.sample(rng, 0.6)(np.stack([angles] * 3))
    ends = np.maximum(end, 0.17 - 0.5 * ramp(np.abs(angles - np.pi), 1.5, 0.5)) + 0.006 * waves
    levels = CROWN - 0.025 + shares * (ends - CROWN + 0.025)
    ease = 0.008 * ramp(shares, 0, 0.15) - 0.004 + 0.003 * waves * shares - 0.012 * ramp(shares, 0.85, 1)
    piece = on_head(figure, hull.at(figure.height(levels), angles, ease), paint, GLOSS)
    carried = ramp(levels, 0.26, 0.12)
    return replace(piece, weights=joint_weights(levels.size, head=1 - carried, spine3=carried))


def _tied(rng: np.random.Generator, figure: Figure, style: str, paint: Paint) -> Piece:
    """A bun or a ponytail."""
    shares, height = np.linspace(0, 1, 10), rng.uniform(EYES + 0.01, EYES + 0.07)
    if style == "bun":
        path = np.array([0, height, -0.025]) + np.outer(0.5 - 0.5 * np.cos(np.pi * shares), [0, 0.035, -0.07])
        radii = rng.uniform(0.034, 0.046) * np.sin(np.pi * shares)
    else:
        path = np.c_[0 * shares, height - rng.uniform(0.18, 0.3) * shares**1.7, -0.03 - 0.08 * (1 - (1 - shares) ** 4)]
        radii = 0.013 * (1 - shares) + 0.022 * np.sin(np.pi * shares).clip(0) ** 0.7
    return on_head(figure, tube(path + figure.head_shift, radii), paint, GLOSS)


def sample_hair(figure: Figure, identity: Identity, hatted: bool) -> list[Layer]:
    style, rng = identity.hair_style, np.random.default_rng([identity.seed, 1])
    if style == "bald":
        return []
    paint, parting, thickness = _paint(rng, identity), rng.uniform(-0.035, 0.035), THICKNESS.get(style, (0.007, 0.013))
    forehead = rng.uniform(0.385, 0.397) + 0.0004 * max(identity.age - 40, 0) * (identity.sex == "man")
    fringe = rng.uniform(0.2, 0.6) * (style not in ("cropped", "curly"))

    def cut(x: Field, y: Field, z: Field) -> list[Field]:
        front = forehead - (fringe * np.abs(x - parting)).clip(max=0.03)
        # From the nape, over the ear, down the sideburn and up to the forehead.
        line = np.interp(z, [0, 0.025, 0.04, 0.068, 0.078, 0.092, 0.108], [0.25, 0.275, 0.34, 0.342, 0.315, 0.325, 0.4])
        return [(y - np.minimum(line, front)).astype(np.float32)]

    x, y, z = xyz = template().T
    tufts = Noise.sample(rng, 0.05 if style == "curly" else 0.09)(xyz)
    depth = (
        min(rng.uniform(*thickness), 0.007 if hatted else 1) * (0.45 + 0.55 * ramp(y, 0.3, 0.41)) * (1 + 0.14 * tufts)
    )
    points = figure.points + figure.normals * (0.002 + depth * (0.25 + 0.75 * ramp(cut(x, y, z)[0], 0, 0.03)))[:, None]
    extras = []
    if style in LENGTHS:
        extras = [_curtain(rng, figure, points, rng.uniform(*LENGTHS[style]), paint)]
    elif style in ("bun", "ponytail"):
        extras = [_tied(rng, figure, style, paint)]
    return [Layer(cut, paint, points, extras, GLOSS)]
