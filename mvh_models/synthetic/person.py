"""One dressed adult: a body shape, the offsets that clothe it, and its colours."""

from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from mvh_models.synthetic import wardrobe
from mvh_models.synthetic.fabrics import Fabric, Noise
from mvh_models.synthetic.template import HIPS, KNEE, template
from mvh_models.synthetic.wardrobe import Garment

SKIN_TONES = [[0.98, 0.83, 0.74], [0.9, 0.69, 0.55], [0.72, 0.5, 0.35], [0.48, 0.31, 0.21], [0.27, 0.18, 0.13]]
HAIR_TONES = [[0.07, 0.06, 0.06], [0.12, 0.09, 0.07], [0.33, 0.2, 0.12], [0.76, 0.6, 0.36], [0.72, 0.72, 0.7]]


@dataclass(frozen=True)
class Person:
    betas: Float[Tensor, "10"]
    skin: Fabric
    hair: Fabric
    garments: list[Garment]
    """Innermost first."""
    skirt: Fabric | None
    offsets: Float[Tensor, "vertices 3"]
    faces: Int[Tensor, "faces 3"]

    @staticmethod
    def surface() -> Float[Tensor, "vertices 4"]:
        """What `albedo` reads, per vertex: the template point, and 1 on the skirt or -1 on long hair."""
        rest = template()
        return torch.cat([rest.points, (rest.is_skirt.float() - rest.is_hair.float())[:, None]], -1)

    def albedo(self, surface: Float[Tensor, "n 4"]) -> Float[Tensor, "n 3"]:
        points, helper = surface[:, :3], surface[:, 3]
        layer = torch.zeros(len(points), dtype=torch.long)
        for index, garment in enumerate(self.garments, 3):
            layer = torch.where(garment.inside(points) > 0, index, layer)
        layer = torch.where(helper > 0.5, 1, torch.where(helper < -0.5, 2, layer))
        colours = torch.zeros_like(points)
        for index, paint in enumerate([self._skin, self.skirt, self.hair, *(g.fabric for g in self.garments)]):
            if paint is not None:
                chosen = (layer == index).nonzero()[:, 0]
                colours.index_copy_(0, chosen, paint(points.index_select(0, chosen)))
        return colours

    def _skin(self, points: Float[Tensor, "n 3"]) -> Float[Tensor, "n 3"]:
        colours = self.skin(points)
        mirrored = torch.cat([points[:, :1].abs(), points[:, 1:]], -1)
        for centre, radii, colour in (
            ((0.03, 0.33, 0.135), (0.015, 0.0065, 0.03), torch.tensor([0.85, 0.83, 0.8])),  # Whites of the eyes.
            ((0.03, 0.33, 0.135), (0.008, 0.008, 0.03), self.hair.ground * 0.4),  # Irises.
            ((0.033, 0.349, 0.135), (0.025, 0.005, 0.04), self.hair.ground * 0.8),  # Brows.
            ((0.0, 0.266, 0.15), (0.025, 0.009, 0.04), self.skin.ground * torch.tensor([0.85, 0.6, 0.64])),  # Lips.
        ):
            distance = ((mirrored - torch.tensor(centre)) / torch.tensor(radii)).norm(dim=-1, keepdim=True)
            colours = torch.lerp(colours, colour, (2.5 - 2 * distance).clamp(0, 1))
        return colours


def _tone(rng: np.random.Generator, tones: list[list[float]], bias: float) -> Float[Tensor, "3"]:
    position = rng.random() ** bias * (len(tones) - 1)
    colour = [np.interp(position, range(len(tones)), channel) for channel in zip(*tones, strict=True)]
    return torch.tensor(colour * rng.uniform(0.97, 1.03, 3)).float()


def _cloth_offsets(garments: list[Garment], folds: Float[Tensor, "vertices"]) -> Float[Tensor, "vertices 3"]:
    """Clothes are the body's own surface pushed outwards, so skin cannot come through them."""
    rest = template()
    height, draped = torch.zeros(2, len(rest.points))
    for garment in garments:
        cover = (garment.inside(rest.points) / 0.012 + 0.5).clamp(0, 1)
        height = torch.maximum(height, cover * (garment.thickness + garment.folds * folds))
        draped = torch.maximum(draped, cover * garment.drapes)
    return rest.drape * draped[:, None] + rest.normals * height[:, None]


def _skirt_offsets(rng: np.random.Generator, hem: float) -> Float[Tensor, "vertices 3"]:
    """The ankle-length helper, taken up to `hem`, flared and pleated."""
    x, y, z = template().points.unbind(-1)
    angle = torch.atan2(x, z)
    drop = (HIPS + 0.15 - y.clamp_min(hem)).clamp_min(0)
    flare = 0.012 + drop * (rng.uniform(0.03, 0.22) + rng.uniform(0, 0.04) * (angle * int(rng.integers(5, 10))).sin())
    return torch.stack([flare * angle.sin(), (hem - y).clamp_min(0), flare * angle.cos()], -1)


def sample_person(rng: np.random.Generator) -> Person:
    rest = template()
    skin = Fabric.sample(rng, plain=True, ground=_tone(rng, SKIN_TONES, 1.2))
    hair = Fabric.sample(rng, plain=True, ground=_tone(rng, HAIR_TONES, 1.6))
    top, has_skirt = wardrobe.top(rng), rng.random() < 0.18
    is_dress = has_skirt and rng.random() < 0.5
    legwear = top.fabric if is_dress else Fabric.sample(rng, plain=rng.random() < 0.5)
    end = rng.uniform(KNEE - 0.3, KNEE + 0.1) if has_skirt else wardrobe.trouser_end(rng)
    # Under a skirt the thighs wear its fabric too, so a knee that pushes through still looks clothed.
    garments = [wardrobe.bottom(rng, end + 0.04 * has_skirt, legwear), top]
    if rng.random() < 0.2:
        garments.append(wardrobe.top(rng, jacket=True))
    if rng.random() < 0.88:
        garments.append(wardrobe.shoes(rng))
    garments.append(wardrobe.scalp(rng, Fabric.sample(rng) if rng.random() < 0.12 else hair, rng.uniform(0.003, 0.028)))

    folds = Noise.sample(rng, rng.uniform(0.09, 0.2))(rest.points * torch.tensor([1, rng.uniform(0.4, 1), 1]))
    offsets, faces = _cloth_offsets(garments, folds), [rest.body_faces]
    if has_skirt:
        offsets = torch.where(rest.is_skirt[:, None], _skirt_offsets(rng, end), offsets)
        faces.append(rest.skirt_faces[rest.points[rest.skirt_faces, 1].amax(1) > end])
    if rng.random() < 0.3:
        middles = rest.points[rest.hair_faces].mean(1)
        faces.append(rest.hair_faces[(middles[:, 2] < 0.07) & (middles[:, 1] > rng.uniform(-0.05, 0.24))])
    betas = torch.tensor(rng.normal(0, 1, 10).clip(-2.2, 2.2)).float()
    return Person(betas, skin, hair, garments, legwear if has_skirt else None, offsets, torch.cat(faces))
