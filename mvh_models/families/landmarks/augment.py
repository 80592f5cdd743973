"""What a photograph has and a render lacks: clutter, uneven light, bare skin, a lens and a sensor."""

import cv2
import numpy as np
from jaxtyping import Float, UInt8

Canvas = Float[np.ndarray, "h w 3"]
"""From 0 to 255."""
SHAPES = ["box"] * 4 + ["disc", "pole"] * 2 + ["grating"]
PALE, DARK = np.array([240, 190, 165]), np.array([95, 60, 42])


def _mottle(rng: np.random.Generator, shape: tuple[int, ...], cell: float) -> Float[np.ndarray, "h w 1"]:
    """Smooth noise of about unit size, stretched along one axis."""
    cells = (np.array(shape[:2]) / cell * np.exp(rng.normal(0, 0.5, 2))).astype(int) + 2
    return cv2.resize(rng.standard_normal(cells, np.float32), shape[1::-1], interpolation=cv2.INTER_CUBIC)[..., None]


def _colour(rng: np.random.Generator) -> list[float]:
    return (rng.uniform(10, 245) + rng.normal(0, rng.uniform(2, 7) ** 2, 3)).clip(0, 255).tolist()


def add_shapes(rng: np.random.Generator, canvas: UInt8[np.ndarray, "h w 3"], radii: Float[np.ndarray, "n"]) -> None:
    """Boxes, discs, poles and gratings, mostly along the same two directions, as in a room."""
    size, slant = np.array(canvas.shape[1::-1]), rng.normal(0, 20)
    for radius in radii * size.max():
        centre, sides = rng.uniform(0, size), radius * np.exp(rng.normal(0, 0.5, 2))
        angle = slant + 90 * rng.integers(2) + rng.normal(0, 3 if rng.random() < 0.5 else 40)
        kind, colour = SHAPES[rng.integers(len(SHAPES))], _colour(rng)
        corners = cv2.boxPoints((centre.tolist(), (2 * sides).tolist(), float(angle)))
        if kind == "disc":
            cv2.ellipse(canvas, (centre.tolist(), (2 * sides).tolist(), float(angle)), colour, -1, cv2.LINE_AA)
        elif kind == "box":
            cv2.fillConvexPoly(canvas, corners.astype(np.int32), colour, cv2.LINE_AA)
        else:
            ends = np.linspace(corners[[0, 1]], corners[[3, 2]], 1 if kind == "pole" else rng.integers(3, 12))
            thickness = int(rng.integers(1, 6 if kind == "pole" else 3))
            cv2.polylines(canvas, list(ends.astype(np.int32)), False, colour, thickness, cv2.LINE_AA)


def clutter(rng: np.random.Generator, size: tuple[int, int]) -> Canvas:
    canvas = np.full((*size[::-1], 3), _colour(rng), np.uint8)
    radii = np.exp(rng.uniform(np.log(0.01), np.log(0.35), rng.integers(4, 50)))
    add_shapes(rng, canvas, np.sort(radii)[::-1])
    grain = sum(_mottle(rng, canvas.shape, cell) * rng.uniform(0, 0.3) ** 2 for cell in (2, 6, 20))
    return canvas * (1 + np.asarray(grain, np.float32))


def creased(rng: np.random.Generator, canvas: Canvas) -> Canvas:
    """With light and shade at the scale of folds."""
    return canvas * (1 + rng.uniform(0, 0.14) * _mottle(rng, canvas.shape, rng.uniform(4, 14)))


def bare(rng: np.random.Generator, normals: Float[np.ndarray, "h w 3"]) -> Canvas:
    """The same surface in a colour of skin."""
    lamp = rng.normal([0, -0.6, -0.8], 0.4)
    light = 0.5 + 0.55 * (normals @ (lamp / np.linalg.norm(lamp))).clip(0)
    tone = PALE + (DARK - PALE) * rng.random() + rng.normal(0, 5, 3)
    return (light[..., None] * tone).astype(np.float32)


def photographed(rng: np.random.Generator, canvas: Canvas) -> UInt8[np.ndarray, "h w 3"]:
    grey = cv2.cvtColor(canvas, cv2.COLOR_RGB2GRAY)[..., None]
    canvas = grey + (canvas - grey) * (rng.uniform(0.4, 1.3) if rng.random() < 0.94 else 0)
    gains = np.exp(rng.normal(-0.03, 0.15) + rng.normal(0, 0.06, 3)).astype(np.float32)
    canvas = canvas * gains * np.exp(rng.uniform(0, 0.25) * _mottle(rng, canvas.shape, 90))
    canvas = 255 * (canvas / 255).clip(0, 1) ** float(np.exp(rng.normal(0, 0.22)))
    # A negative share sharpens, as small renders are softer than a shrunken photograph.
    canvas += rng.choice([-1, -0.5, 0, 0, 1]).item() * (
        cv2.GaussianBlur(canvas, (0, 0), rng.uniform(0.6, 1.3)) - canvas
    )
    canvas += rng.uniform(0, 2.5) ** 2 * rng.standard_normal(canvas.shape, np.float32)
    quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(45, 100))]
    stored = cv2.imencode(".jpg", canvas.clip(0, 255).astype(np.uint8), quality)[1]
    return np.asarray(cv2.imdecode(stored, cv2.IMREAD_COLOR))
