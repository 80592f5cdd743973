"""Cloth: a named colour, and a pattern in which that colour leads."""

from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Float

from mvh_models.synthetic.chance import pick
from mvh_models.synthetic.paint import Colours, Field, Noise, Spots, blend, repeated

COLOURS = {
    "black": (0.1, 0.1, 0.11),
    "white": (0.92, 0.92, 0.9),
    "grey": (0.5, 0.5, 0.52),
    "red": (0.72, 0.12, 0.13),
    "orange": (0.92, 0.48, 0.13),
    "yellow": (0.92, 0.8, 0.22),
    "green": (0.2, 0.48, 0.26),
    "blue": (0.19, 0.35, 0.68),
    "dark blue": (0.12, 0.17, 0.34),
    "light blue": (0.58, 0.74, 0.9),
    "purple": (0.45, 0.24, 0.58),
    "pink": (0.92, 0.58, 0.68),
    "brown": (0.4, 0.26, 0.16),
    "beige": (0.78, 0.69, 0.53),
}
MUTED = {"blue": (0.28, 0.4, 0.55), "green": (0.27, 0.32, 0.25), "red": (0.4, 0.13, 0.16)}
"""Duller colours that go by the same names: denim, olive and wine."""
ANY_COLOUR = dict.fromkeys(COLOURS, 1.0) | {"black": 1.8, "white": 1.8, "grey": 1.3, "red": 1.3}
SOBER = dict.fromkeys(COLOURS, 0.6) | {"black": 3, "grey": 2, "dark blue": 1.5, "beige": 1.5, "brown": 1.5, "green": 1}
DENIM = {"blue": 3, "dark blue": 2, "light blue": 1.5, "black": 1, "grey": 0.7}


def shade_of(rng: np.random.Generator, name: str) -> Float[np.ndarray, "3"]:
    """A colour that anyone would give this name."""
    colour = np.array(COLOURS[name]) * rng.uniform(0.9, 1.07) * rng.uniform(0.96, 1.04, 3)
    return (colour + rng.uniform(0, 0.18) * (colour.mean() - colour)).clip(0, 0.97).astype(np.float32)


def colour_name(colour: Float[np.ndarray, "3"]) -> str:
    """The nearest of `COLOURS`, with hue counting for more than lightness, which light and shade change."""
    names, examples = zip(*COLOURS.items(), *MUTED.items(), strict=True)
    lab = cv2.cvtColor(np.array([[colour, *examples]], np.float32), cv2.COLOR_RGB2Lab)[0] * (0.6, 1, 1)
    return names[np.linalg.norm(lab[1:] - lab[0], axis=1).argmin()]


@dataclass(frozen=True)
class Fabric:
    colour: str
    pattern: str
    """plain, striped, pinstriped, checked, dotted, printed, denim or knitted."""
    ground: Float[np.ndarray, "3"]
    figure: Float[np.ndarray, "3"]
    """A second colour, for the pattern and for trimmings."""
    period: float
    share: float
    motif: Noise
    grain: Noise

    @classmethod
    def sample(cls, rng: np.random.Generator, patterns: dict[str, float], colours: dict[str, float]) -> "Fabric":
        pattern = pick(rng, patterns)
        colour = pick(rng, DENIM if pattern == "denim" else colours)
        others = {name: odds for name, odds in (ANY_COLOUR | {"white": 6, "black": 3}).items() if name != colour}
        period = float(np.exp(rng.uniform(np.log(0.035), np.log(0.11))))
        ground, figure = shade_of(rng, colour), shade_of(rng, pick(rng, others))
        grain = Noise.sample(rng, (0.012, 0.06, 1) if pattern == "denim" else rng.uniform(0.015, 0.05))
        motif = Noise.sample(rng, period * 1.4)
        return cls(colour, pattern, ground, figure, period, rng.uniform(0.14, 0.3), motif, grain)

    def __call__(self, spots: Spots, across: Field, along: Field) -> Colours:
        """`across` and `along` are metres on the cloth, round the body and down it."""
        colours, period, share = spots.filled(self.ground), self.period, self.share
        grain = self.grain(np.stack([across, along, spots.xyz[2]]), spots.blur)
        match self.pattern:
            case "striped":
                colours = blend(colours, self.figure, spots.bands(along, period, share))
            case "pinstriped":
                colours = blend(colours, self.figure, 0.8 * spots.bands(across, period / 2, share * 0.7))
            case "checked":
                for direction in (across, along):
                    colours *= 1 - 0.3 * spots.bands(direction, period, 0.35)
                    colours = blend(colours, self.figure, 0.6 * spots.bands(direction + period / 2, period, share / 2))
            case "dotted":
                distance = np.hypot(repeated(across + along, period), repeated(across - along, period))
                colours = blend(colours, self.figure, spots.area((share * 0.85 * period - distance) / 1.4))
            case "printed":
                height = (self.motif(spots.xyz, spots.blur) - 1.2 + share) * period / 6
                colours = blend(colours, self.figure, spots.area(height))
                colours *= 1 - 0.35 * spots.area(height - period / 8) - 0.2 * spots.area(-height - period / 3)
            case "denim":
                worn = (0.35 + 0.12 * self.motif(spots.xyz / 3) + 0.1 * grain).clip(0, 1)
                colours = blend(colours, (0.62, 0.68, 0.74), worn * (0.12 + 0.5 * np.exp(-np.square(across / 0.04))))
                colours *= 0.88 + 0.04 * grain
            case "knitted":
                colours *= 1.03 + 0.04 * grain - 0.22 * spots.bands(across + np.sin(along * 90) / 300, period / 2, 0.25)
        return colours * (1 + 0.018 * grain)
