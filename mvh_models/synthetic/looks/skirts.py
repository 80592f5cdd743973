"""Cloth that hangs round both legs: skirts, dresses and the tails of coats."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from scipy.special import expit

from mvh_models.body.skeleton import JOINT
from mvh_models.synthetic.figure import CROTCH, KNEE, Figure, Points, is_skin, ramp, template
from mvh_models.synthetic.hull import Hull
from mvh_models.synthetic.paint import Paint
from mvh_models.synthetic.pieces import Piece, Transforms, Weights, as_surface, grid_faces, joint_weights, skinned

SOFTNESS = 0.06
"""Metres over which the cloth passes from one leg to the other."""
COLUMNS = 73


@dataclass(frozen=True, kw_only=True)
class Skirt(Piece):
    """Each vertex is carried by both legs, and follows the one that takes it further out, so neither comes through."""

    right_weights: Weights
    span: Points
    """From the right leg to the left."""
    outward: Points

    def posed(self, transforms: Transforms, expression: Points) -> Points:
        at_rest = expit((self.span * self.outward).sum(1, keepdims=True) / SOFTNESS)
        left = skinned(self.points + (1 - at_rest) * self.span, self.weights, transforms)
        right = skinned(self.points - at_rest * self.span, self.right_weights, transforms)
        turns = transforms * np.array([1, 1, 1, 0], np.float32)
        outward = skinned(self.outward, (self.weights + self.right_weights) / 2, turns)
        return right + (left - right) * expit(((left - right) * outward).sum(1, keepdims=True) / SOFTNESS)


def hang_skirt(
    figure: Figure,
    paint: Paint,
    over: Points,
    heights: tuple[float, float],
    flare: float,
    pleats: Float[np.ndarray, "columns"],
    opening: float = 0,
) -> Skirt:
    """From the template's height `heights[0]`, where it meets the displaced body `over`, down to `heights[1]`.

    `flare` is its slope below the hips, and `opening` half the angle of the gap at the front.
    """
    top, hem = heights
    y = template()[:, 1]
    hull = Hull.around(over[is_skin() & (y < top + 0.03) & (y > min(hem, CROTCH) - 0.03)], 0.01)
    levels = np.linspace(top, hem, round((top - hem) / 0.035) + 3)[:, None]
    angles = np.linspace(opening, 2 * np.pi - opening, COLUMNS)
    drop = (CROTCH + 0.04 - levels).clip(0)
    ease = 0.009 * ramp(levels, top, top - 0.05) - 0.005 + drop * flare * (1 + 0.25 * pleats)
    grid = hull.at(figure.height(levels), angles, ease)
    points, (levels, angles) = grid.reshape(-1, 3), (a.ravel() for a in np.broadcast_arrays(levels, angles))

    free, shin = ramp(levels, CROTCH + 0.06, CROTCH - 0.1)[:, None], ramp(levels, KNEE + 0.05, KNEE - 0.1)
    near = figure.weights_near(points) * (1 - free)
    left, right = (
        near + free * joint_weights(len(points), **{f"{side}_hip": 1 - shin, f"{side}_knee": shin})
        for side in ("left", "right")
    )
    return Skirt(
        points=points,
        weights=left.astype(np.float32),
        right_weights=right.astype(np.float32),
        span=(free * (figure.joints[JOINT["left_knee"]] - figure.joints[JOINT["right_knee"]])).astype(np.float32),
        outward=np.c_[np.sin(angles), np.zeros_like(angles), np.cos(angles)].astype(np.float32),
        surface=as_surface(np.c_[points[:, 0], levels, points[:, 2]]),
        faces=grid_faces(*grid.shape[:2]),
        paint=paint,
        role="soft",
    )


def sample_pleats(rng: np.random.Generator) -> Float[np.ndarray, "columns"]:
    angles = np.linspace(0, 2 * np.pi, COLUMNS)
    return sum(np.sin(angles * rng.integers(5, 15) + rng.uniform(0, 7)) for _ in range(3)) * np.full(COLUMNS, 0.6)
