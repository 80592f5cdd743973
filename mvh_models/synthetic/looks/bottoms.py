"""Trousers, jeans, shorts and skirts."""

from dataclasses import dataclass

import numpy as np

from mvh_models.synthetic.figure import ANKLE, CROTCH, KNEE, LEG, WAIST, Figure, ramp
from mvh_models.synthetic.looks.drape import Creases, Fit, hang_trousers
from mvh_models.synthetic.looks.fabrics import ANY_COLOUR, SOBER, Fabric
from mvh_models.synthetic.looks.layers import Layer
from mvh_models.synthetic.looks.skirts import hang_skirt, sample_pleats
from mvh_models.synthetic.paint import Colour, Colours, Field, Spots, blend

PATTERNS: dict[str, dict[str, float]] = {
    "trousers": {"plain": 9, "checked": 0.6, "pinstriped": 0.7, "printed": 0.3},
    "jeans": {"denim": 1},
    "shorts": {"plain": 6, "denim": 2, "printed": 1, "checked": 0.7},
    "skirt": {"plain": 5, "checked": 1.2, "printed": 1.2, "dotted": 0.7, "denim": 0.8},
}
BELTS: tuple[Colour, ...] = ((0.09, 0.08, 0.08), (0.3, 0.18, 0.1))


@dataclass(frozen=True)
class Bottom:
    fabric: Fabric
    creases: Creases
    hem: float
    belt: Colour | None
    piped: bool = False
    """Whether a stripe runs down the outside of each leg."""

    def _with_belt(self, spots: Spots, colours: Colours) -> Colours:
        x, y, z = spots.mirrored
        if self.belt is None:
            return colours * (1 - 0.3 * spots.line(y - WAIST + 0.035, 0.003))
        colours = blend(colours, self.belt, spots.line(y - WAIST + 0.022, 0.03))
        return blend(colours, (0.72, 0.7, 0.62), spots.line(y - WAIST + 0.022, 0.03) * spots.area(0.02 - x, z))

    def paint_trousers(self, spots: Spots) -> Colours:
        x, y, z = spots.mirrored
        ahead = z - 0.055 * ramp(y, KNEE - 0.2, KNEE + 0.15) + 0.01
        across = 0.075 * np.arctan2(x - LEG, ahead)
        colours = self.fabric(spots, np.where(np.abs(across) > 0.12, 0.236 - np.abs(across), across), y)
        side = ahead + (x < LEG + 0.02)
        if self.piped:
            colours = blend(colours, self.fabric.figure, spots.line(side, 0.02))
        fly = spots.line(x, 0.004) + spots.line(spots.xyz[0] - 0.025, 0.002) * (y > CROTCH + 0.04) * (z > 0)
        front_pocket = spots.line(np.hypot(x - 0.165, y - WAIST + 0.035) - 0.075, 0.004) * (z > 0.01)
        back_pocket = spots.line(np.minimum(0.045 - np.abs(x - 0.08), 0.048 - np.abs(y + 0.365)), 0.004) * (z < 0)
        seams = (
            fly + front_pocket + back_pocket + spots.line(side, 0.003) + spots.line(y - self.hem - 0.022, 0.003)
        ).clip(0, 1)
        thread = self.fabric.ground * 0.6 + (np.array([0.35, 0.3, 0.2]) if self.fabric.pattern == "denim" else 0)
        return self._with_belt(spots, blend(colours, thread, seams) * self.creases(spots, across, y))

    def paint_skirt(self, spots: Spots) -> Colours:
        x, y, z = spots.xyz
        across = 0.17 * np.arctan2(x, z - 0.02)
        colours = self.fabric(spots, across, y) * self.creases(spots, across, y)
        return self._with_belt(spots, colours * (1 - 0.3 * spots.line(y - self.hem - 0.025, 0.003)))


def _down_to(hem: float, x: Field, y: Field) -> list[Field]:
    return [y - hem, WAIST - y, 0.3 - np.abs(x)]


def sample_trousers(rng: np.random.Generator, figure: Figure, kind: str) -> Layer:
    fabric = Fabric.sample(rng, PATTERNS[kind], ANY_COLOUR if kind == "shorts" or rng.random() < 0.3 else SOBER)
    fit = Fit.sample(rng, 0.005)
    hem = rng.uniform(KNEE - 0.02, KNEE + 0.2) if kind == "shorts" else ANKLE + 0.1 * rng.beta(1, 4)
    belt = BELTS[rng.integers(len(BELTS))] if rng.random() < 0.6 else None
    bottom = Bottom(fabric, Creases.sample(rng, fit), hem, belt, fabric.pattern == "plain" and rng.random() < 0.2)
    words = {"bottom": kind, "bottom_colour": fabric.colour, "bottom_pattern": fabric.pattern}
    return Layer(
        lambda x, y, z: _down_to(hem, x, y), bottom.paint_trousers, hang_trousers(figure, fit, rng), words=words
    )


def sample_skirt(rng: np.random.Generator, figure: Figure, dress: Fabric | None = None) -> Layer:
    """A skirt, or the lower half of a dress."""
    fabric = dress or Fabric.sample(rng, PATTERNS["skirt"], ANY_COLOUR)
    fit, hem = Fit(0.003, 0), rng.uniform(KNEE - 0.33, KNEE + 0.14)
    belt = BELTS[rng.integers(len(BELTS))] if rng.random() < 0.3 else None
    bottom = Bottom(fabric, Creases.sample(rng, Fit(0, 1), falling=True), hem, belt)
    points = hang_trousers(figure, fit, rng)
    skirt = hang_skirt(
        figure, bottom.paint_skirt, points, (WAIST - 0.06, hem), rng.uniform(0.03, 0.2), sample_pleats(rng)
    )
    words = {"bottom": "dress" if dress else "skirt", "bottom_colour": fabric.colour, "bottom_pattern": fabric.pattern}
    # The legs wear a lining of the same cloth, so a knee that presses against the skirt shows no skin.
    return Layer(lambda x, y, z: _down_to(hem + 0.05, x, y), bottom.paint_skirt, points, [skirt], words=words)
