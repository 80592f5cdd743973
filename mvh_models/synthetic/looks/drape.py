"""How cloth hangs on a figure, and the creases painted on it."""

from dataclasses import dataclass

import numpy as np

from mvh_models.synthetic.figure import (
    ANKLE,
    CHEST,
    CROTCH,
    ELBOW,
    KNEE,
    WRIST,
    Figure,
    Points,
    is_skin,
    ramp,
    template,
)
from mvh_models.synthetic.hull import Hull
from mvh_models.synthetic.paint import Field, Noise, Spots


@dataclass(frozen=True)
class Fit:
    ease: float
    """Metres between cloth and skin."""
    looseness: float
    """From 0, which follows the body, to 1, which hangs straight."""

    @classmethod
    def sample(cls, rng: np.random.Generator, ease: float, least: float = 0) -> "Fit":
        looseness = rng.uniform(least, 1)
        return cls(ease * (0.6 + looseness), looseness)

    def taper(self, tight: float, loose: float) -> float:
        return tight * (loose / tight) ** self.looseness


def trunk_hull(figure: Figure, taper: float, top: float, beyond: float = 0) -> Hull:
    """Round the trunk and the tops of the thighs, from the template's height `top` downwards."""
    x, y, _ = template().T
    chosen = is_skin() & (y < top) & (y > CROTCH - 0.1) & (np.abs(x) < np.where(y > CHEST - 0.04, 0.155, 0.3))
    return Hull.around(figure.draped[chosen], taper, beyond=beyond)


def _with_folds(figure: Figure, points: Points, fit: Fit, rng: np.random.Generator, bunching: Field) -> Points:
    """Long folds that fall with the cloth, and short ones across it where it bunches."""
    xyz = template().T
    falling, crossing = Noise.sample(rng, (0.1, 0.4, 0.1))(xyz), Noise.sample(rng, (0.13, 0.09, 0.2))(xyz)
    depth = (0.0012 + 0.0022 * fit.looseness) * (falling * ramp(xyz[1], 0.12, -0.1) + crossing * (0.4 + bunching))
    return points + figure.normals * (fit.ease * (0.55 + 0.45 * ramp(xyz[1], 0.12, 0)) + depth).clip(0.002)[:, None]


def _near(value: Field, middle: float, reach: float) -> Field:
    return np.exp(-np.square((value - middle) / reach))


def hang_top(figure: Figure, fit: Fit, rng: np.random.Generator, cuffed: bool) -> Points:
    x, y, _ = template().T
    on_trunk = is_skin() * ramp(y + 0.5 * (np.abs(x) - 0.1).clip(0), 0.06, CHEST) * (y > CROTCH - 0.05)
    points = figure.draped + trunk_hull(figure, fit.taper(0.5, 0.03), 0.08).pull(figure.draped, on_trunk)
    for side in (-1, 1):
        arm = is_skin() & (side * x > 0.24) & (side * x < WRIST + 0.02) & (y > 0)
        shares = arm * ramp(side * x, 0.24, 0.3) * (ramp(side * x, WRIST, WRIST - 0.08) if cuffed else 1)
        points += Hull.around(figure.draped[arm], fit.taper(0.15, 0.015), 0, side).pull(figure.draped, shares)
    return _with_folds(figure, points, fit, rng, _near(np.abs(x), ELBOW, 0.1) + _near(y, -0.26, 0.08))


def hang_trousers(figure: Figure, fit: Fit, rng: np.random.Generator) -> Points:
    x, y, _ = template().T
    on_hips = is_skin() * ramp(y, CROTCH - 0.01, CROTCH + 0.07) * (y < -0.1)
    points = figure.draped + trunk_hull(figure, 0.5, -0.1).pull(figure.draped, on_hips)
    for side in (-1, 1):
        leg = is_skin() & (side * x > 0) & (y < CROTCH - 0.03)
        hull = Hull.around(figure.draped[leg & (y > ANKLE + 0.01)], fit.taper(0.16, 0.025), beyond=0.05)
        points += hull.pull(figure.draped, leg * (y > ANKLE - 0.03) * ramp(y, CROTCH - 0.03, CROTCH - 0.12))
    return _with_folds(figure, points, fit, rng, _near(y, KNEE, 0.08) + _near(y, ANKLE + 0.06, 0.1))


@dataclass(frozen=True)
class Creases:
    """Wrinkles finer than the mesh, as light and shade on the cloth."""

    ridges: Noise
    patches: Noise
    depth: float

    @classmethod
    def sample(cls, rng: np.random.Generator, fit: Fit, falling: bool = False) -> "Creases":
        ridges = Noise.sample(rng, (0.09, 0.9, 1) if falling else (0.2, 0.075, 0.25), waves=6)
        return cls(ridges, Noise.sample(rng, 0.35, waves=5), rng.uniform(0.05, 0.1) + 0.06 * fit.looseness)

    def __call__(self, spots: Spots, across: Field, along: Field) -> Field:
        ridges = self.ridges(np.stack([across, along + 0.4 * np.abs(across), spots.xyz[2]]), spots.blur)
        # Beside its zeros this is light on one side and dark on the other, like a ridge lit from above.
        relief = ridges * np.exp(-3 * np.square(ridges)) * 4 - 0.3
        return 1 + self.depth * relief * (0.55 + 0.45 * self.patches(spots.xyz)).clip(0, 1)
