"""The round room behind a person: a plain studio, or one cluttered with shapes on its floor and wall."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch
from jaxtyping import Float, UInt8

from mvh_models.geometry.camera import Camera

RADIUS = 6.0
"""Beyond every rig."""
TEXELS, TEXELS_PER_METRE = 768, 36
COARSE = 4
"""Rays are cast for one pixel in this many, each way."""


def _texels(points: np.ndarray) -> np.ndarray:
    return points * TEXELS_PER_METRE + TEXELS / 2


@dataclass(frozen=True)
class Backdrop:
    plan: UInt8[np.ndarray, "texels texels 3"]
    """The floor from above, with the wall folded outwards round it."""

    @classmethod
    def sample(cls, rng: np.random.Generator, cluttered: bool) -> "Backdrop":
        def colour(vividness: float) -> list[float]:
            return (rng.uniform(50, 215) + rng.normal(0, vividness, 3)).clip(0, 255).tolist()

        plan = np.full((TEXELS, TEXELS, 3), colour(18 if cluttered else 5), np.uint8)
        cv2.circle(
            plan, (TEXELS // 2,) * 2, int(RADIUS * TEXELS_PER_METRE), colour(12 if cluttered else 3), -1, cv2.LINE_AA
        )
        for _ in range(140 if cluttered else 0):
            on_wall = rng.random() < 0.75
            near = RADIUS + max(rng.uniform(-0.8, 2.6), 0) if on_wall else rng.uniform(1, RADIUS - 1)
            angles = rng.uniform(0, 2 * np.pi) + np.linspace(0, rng.uniform(0.15, 1.6) / min(near, RADIUS), 6)
            arc = np.c_[np.cos(angles), np.sin(angles)]
            outline = np.vstack([arc * near, arc[::-1] * (near + rng.uniform(0.1, 1.6 if on_wall else 0.9))])
            cv2.fillPoly(plan, [_texels(outline).astype(np.int32)], colour(35), cv2.LINE_AA)
        return cls(plan)

    def under(self, vertices: Float[np.ndarray, "n 3"]) -> "Backdrop":
        """With the soft shadow of a person on the floor."""
        reach, plan = 2 * TEXELS_PER_METRE, self.plan.copy()
        column, row = (vertices[:, :2] * TEXELS_PER_METRE + reach).astype(int).clip(0, 2 * reach - 1).T
        cover = np.zeros((2 * reach,) * 2, np.float32)
        np.maximum.at(cover, (row, column), np.exp(2.5 * vertices[:, 2]))
        shadow = 0.3 * cv2.GaussianBlur(cover, (0, 0), 1.2) + 0.9 * cv2.GaussianBlur(cover, (0, 0), 7)
        middle = np.s_[TEXELS // 2 - reach : TEXELS // 2 + reach]
        plan[middle, middle] = plan[middle, middle] * (1 - shadow.clip(0, 0.6))[..., None]
        return replace(self, plan=plan)

    def seen_by(self, camera: Camera) -> UInt8[np.ndarray, "h w 3"]:
        coarse = camera.resized(-(-camera.width // COARSE), -(-camera.height // COARSE))
        x, y, z = coarse.directions(coarse.pixel_centres(torch.arange(coarse.width * coarse.height))).numpy().T
        from_x, from_y, from_z = camera.position.tolist()
        a, b = (x * x + y * y).clip(1e-9), x * from_x + y * from_y
        to_wall = (np.sqrt(b * b + a * (RADIUS**2 - from_x**2 - from_y**2)) - b) / a
        distance = np.minimum(to_wall, -from_z / z.clip(1e-6))
        folded = 1 - (from_z + z * distance) / RADIUS
        places = _texels(np.c_[from_x + x * distance, from_y + y * distance] * folded[:, None])
        places = cv2.resize(places.reshape(coarse.height, coarse.width, 2), (camera.width, camera.height))
        return cv2.remap(self.plan, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
