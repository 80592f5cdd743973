"""Solid textures: colour as a function of a point on the template, filtered to the size of a pixel."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

Colours = Float[np.ndarray, "3 n"]
Field = Float[np.ndarray, "n"]
Colour = Float[np.ndarray, "3"] | tuple[float, float, float]


@dataclass(frozen=True)
class Spots:
    """Places to paint."""

    surface: Float[np.ndarray, "5 n"]
    """The template's x, y and z, and two values of the piece's own."""
    blur: float
    """The width of a pixel there, in metres."""

    @property
    def xyz(self) -> Float[np.ndarray, "3 n"]:
        return self.surface[:3]

    @property
    def mirrored(self) -> tuple[Field, Field, Field]:
        """For what is the same on the left and the right."""
        return np.abs(self.surface[0]), self.surface[1], self.surface[2]

    def area(self, *distances: Field) -> Field:
        """The share of each pixel that is inside all edges, from its distances inside them."""
        return (np.minimum.reduce(distances) / self.blur + 0.5).clip(0, 1)

    def line(self, distance: Field, width: float) -> Field:
        """The share of each pixel on a line, from its distance to the middle."""
        return (((width + self.blur) / 2 - np.abs(distance)) / self.blur).clip(0, min(width / self.blur, 1))

    def bands(self, coordinate: Field, period: float, share: float) -> Field:
        """Parallel lines that cover `share` of the surface, and fade to that share when too fine to see."""
        sharp = min(max(period / self.blur - 1.5, 0), 1)
        return sharp * self.line(repeated(coordinate, period), share * period) + (1 - sharp) * share

    def filled(self, colour: Colour) -> Colours:
        return np.repeat(np.asarray(colour, np.float32)[:, None], self.surface.shape[1], 1)

    def painted(self, paints: Sequence["Paint"], choices: Int[np.ndarray, "n"]) -> Colours:
        """Each spot in its own one of `paints`."""
        colours = np.empty((3, len(choices)), np.float32)
        for choice in np.flatnonzero(np.bincount(choices)).tolist():
            chosen = np.flatnonzero(choices == choice)
            colours[:, chosen] = paints[choice](Spots(self.surface.take(chosen, 1), self.blur))
        return colours


Paint = Callable[[Spots], Colours]


def repeated(coordinate: Field, period: float) -> Field:
    """The signed distance to the nearest multiple of `period`."""
    return coordinate - period * np.rint(coordinate / period)


def blend(colours: Colours, colour: Colour, share: Field) -> Colours:
    return colours + (np.asarray(colour, np.float32)[:, None] - colours) * share


def plain(colour: Colour) -> Paint:
    return lambda spots: spots.filled(colour)


@dataclass(frozen=True)
class Noise:
    """A smooth random field of unit variance: a sum of plane waves."""

    frequencies: Float[np.ndarray, "waves 3"]
    phases: Float[np.ndarray, "waves 1"]

    @classmethod
    def sample(cls, rng: np.random.Generator, wavelengths: float | tuple[float, ...], waves: int = 10) -> "Noise":
        """With one wavelength, or one for each axis."""
        frequencies = rng.normal(0, 1, (waves, 3)) * (2 * np.pi / np.sqrt(3) / np.asarray(wavelengths))
        return cls(frequencies.astype(np.float32), rng.uniform(0, 2 * np.pi, (waves, 1)).astype(np.float32))

    def __call__(self, points: Float[np.ndarray, "3 n"], blur: float = 0) -> Field:
        strengths = np.exp(-np.square(self.frequencies * blur).sum(1) / 24) * (2 / len(self.phases)) ** 0.5
        return strengths @ np.sin(self.frequencies @ points.astype(np.float32, copy=False) + self.phases)
