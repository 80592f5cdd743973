"""Layers over the body. Each is the body's own surface pushed outwards, and what it covers is cut away."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from mvh_models.synthetic.figure import Figure, Points, pattern, ramp
from mvh_models.synthetic.paint import Field, Paint
from mvh_models.synthetic.pieces import Piece, shell

OVERLAP = 0.018
"""How far a layer goes on under the one that covers it."""
GAP = 0.005
Cut = Callable[[Field, Field, Field], list[Field]]
"""From a point's x, y and z on the template, its distance inside each edge of a layer."""


@dataclass(frozen=True)
class Layer:
    cut: Cut
    paint: Paint
    points: Points | None = None
    """The whole body, displaced to where this layer would lie. None where `extras` are all of it."""
    extras: Sequence[Piece] = ()
    gloss: float = 0.02
    words: dict[str, str] = field(default_factory=dict)
    """What the caption says of it."""

    def inside(self, xyz: np.ndarray) -> Field:
        """Distance inside the nearest edge; negative off the layer."""
        return np.minimum.reduce(self.cut(*xyz))


def stack_layers(figure: Figure, layers: Sequence[Layer]) -> tuple[list[Piece], Field]:
    """The pieces of `layers`, given innermost first, and each body vertex's distance inside the skin that shows."""
    insides = [layer.inside(np.ascontiguousarray(pattern().T)) for layer in layers]
    bare = OVERLAP - np.maximum.accumulate(insides[::-1])[::-1]
    uncovered = [*bare[1:], np.ones(len(pattern()))]
    pieces: list[Piece] = []
    beneath = -0.002 - 0.02 * ramp(
        bare[0], -0.025, -0.07
    )  # The height to clear. Far from bare skin, cloth may sink in.
    for layer, inside, showing in zip(layers, insides, uncovered, strict=True):
        pieces += layer.extras
        if layer.points is None:
            continue
        height = ((layer.points - figure.points) * figure.normals).sum(1)
        lift = (beneath + GAP - height).clip(0)
        beneath = np.maximum(beneath, (height + lift + 0.02) * ramp(inside, -0.07, -0.015) - 0.02)
        if (np.minimum(inside, showing) > 0).any():
            points = layer.points + figure.normals * lift[:, None]
            pieces.append(shell(figure, points, np.minimum(inside, showing), layer.paint, layer.gloss))
    return pieces, bare[0]
