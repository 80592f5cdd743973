"""Skin, eyes and teeth. Face and body share one colour, so they always match."""

import numpy as np
from scipy import sparse

from mvh_models.synthetic.figure import EYES, Figure, ramp, template
from mvh_models.synthetic.identity import EYE_COLOURS, HAIR_COLOURS, Identity
from mvh_models.synthetic.paint import Colours, Field, Noise, Paint, Spots, blend, plain
from mvh_models.synthetic.pieces import Faces, Piece, as_surface, clip
from mvh_models.synthetic.traits import traits

PUPIL = 0.03, EYES - 0.0012
"""Its x and y on the template."""


def _blob(x: Field, y: Field, centre: tuple[float, float], radii: tuple[float, float]) -> Field:
    return np.exp(-np.square((x - centre[0]) / radii[0]) - np.square((y - centre[1]) / radii[1]))


def skin_paint(identity: Identity) -> Paint:
    rng, is_woman = np.random.default_rng([identity.seed, 0]), identity.sex == "woman"
    blotches, pores = Noise.sample(rng, 0.09), Noise.sample(rng, 0.012)
    hair, skin, aged = np.array(HAIR_COLOURS[identity.hair_colour]), identity.skin, max(identity.age - 35, 0) / 40
    brow = rng.uniform(0.004, 0.0065) + 0.002 * (not is_woman)
    lips = skin * (0.88, 0.62, 0.64)
    if is_woman and rng.random() < 0.35:
        lips = (lips + np.array([0.62, 0.12, 0.17])) / 2

    def paint_face(spots: Spots, colours: Colours) -> Colours:
        x, y, z = spots.mirrored
        lip, lash = spots.surface[3:]
        colours = blend(colours, skin * (1, 0.8, 0.8), 0.5 * _blob(x, y, (0.045, 0.295), (0.025, 0.02)))
        colours *= 1 - (0.14 + 0.1 * aged) * _blob(x, y, (0.028, EYES), (0.022, 0.013))
        lines = spots.bands(y + 3 * x * x, 0.011, 0.2) * _blob(x, y, (0, 0.375), (0.05, 0.014))
        colours *= 1 - 0.25 * aged * (
            lines + spots.line(x - 0.02 + 0.45 * (y - 0.285), 0.003) * (np.abs(y - 0.272) < 0.02)
        )
        jaw = (
            ramp(0.279 + 8 * np.square((x - 0.02).clip(0)) - y, 0, 0.008) * ramp(y, 0.195, 0.215) * ramp(z, 0.06, 0.08)
        )
        colours = blend(
            colours, hair * 0.85, identity.beard * jaw * (0.9 + 0.05 * pores(spots.xyz, spots.blur)).clip(0, 1)
        )
        arch = y - EYES - 0.0195 + 11 * np.square(x - 0.037)
        colours = blend(
            colours, hair * 0.65, spots.line(arch, brow) * ramp(x, 0.008, 0.016) * ramp(x, 0.062, 0.048) * (z > 0.1)
        )
        colours = blend(blend(colours, lips, lip), (0.05, 0.04, 0.04), lash * (0.55 + 0.3 * is_woman))
        in_mouth = (x < 0.035) & (np.abs(y - 0.262) < 0.022) & (z < 0.143 - 22 * x * x) & (z > 0.075)
        return blend(colours, (0.2, 0.06, 0.06), in_mouth)

    def paint(spots: Spots) -> Colours:
        colours = spots.filled(skin) * (1 + np.array([[0.008], [0.02], [0.02]], "f") * blotches(spots.xyz))
        face = np.flatnonzero((spots.xyz[1] > 0.19) & (spots.xyz[2] > 0.05))
        colours[:, face] = paint_face(Spots(spots.surface[:, face], spots.blur), colours[:, face])
        return colours

    return paint


def _eye_paint(identity: Identity) -> Paint:
    def paint(spots: Spots) -> Colours:
        x, y, _ = spots.mirrored
        radius, sharp = np.hypot(x - PUPIL[0], y - PUPIL[1]), Spots(spots.surface, min(spots.blur, 0.004))
        colours = blend(spots.filled((0.86, 0.83, 0.8)), EYE_COLOURS[identity.eyes], sharp.area(0.0068 - radius))
        return blend(colours, (0.02, 0.02, 0.02), sharp.area(0.0028 - radius))

    return paint


def bare_pieces(figure: Figure, identity: Identity, showing: Field) -> list[Piece]:
    """The skin where `showing` is positive, the eyes and the teeth."""

    def piece(blends: sparse.csr_array, faces: Faces, paint: Paint, gloss: float) -> Piece:
        surface = as_surface(blends @ template(), blends @ traits().marks)
        points, weights = blends @ figure.points, blends @ figure.weights
        return Piece(
            points=points, weights=weights, surface=surface, faces=faces, paint=paint, gloss=gloss, from_body=blends
        )

    whole = np.ones_like(showing)
    return [
        piece(*clip(traits().skin_faces, showing)[:2], skin_paint(identity), 0.07),
        piece(*clip(traits().eye_faces, whole)[:2], _eye_paint(identity), 0.1),
        piece(*clip(traits().teeth_faces, whole)[:2], plain((0.85, 0.82, 0.75)), 0.05),
    ]
