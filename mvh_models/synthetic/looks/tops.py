"""T-shirts, vests, shirts, jumpers, jackets and coats."""

from dataclasses import dataclass

import numpy as np

from mvh_models.synthetic.chance import pick
from mvh_models.synthetic.figure import KNEE, SHOULDER, WAIST, WRIST, Figure, ramp, template
from mvh_models.synthetic.looks.drape import Creases, Fit, hang_top
from mvh_models.synthetic.looks.fabrics import ANY_COLOUR, SOBER, Fabric
from mvh_models.synthetic.looks.layers import Layer
from mvh_models.synthetic.looks.skirts import hang_skirt, sample_pleats
from mvh_models.synthetic.paint import Colours, Field, Noise, Spots, blend, repeated

LIGHT_CLOTH = {"plain": 6, "striped": 1.6, "printed": 1.2, "dotted": 0.5}
PATTERNS: dict[str, dict[str, float]] = {
    "T-shirt": LIGHT_CLOTH,
    "vest": LIGHT_CLOTH,
    "dress": {"plain": 3, "printed": 2, "dotted": 1, "striped": 0.7, "checked": 0.5},
    "shirt": {"plain": 4, "checked": 3, "pinstriped": 2, "printed": 0.7, "denim": 0.6},
    "jumper": {"knitted": 4, "plain": 3, "striped": 1.5},
    "jacket": {"plain": 6, "denim": 1.2, "checked": 0.6, "pinstriped": 0.4},
    "coat": {"plain": 6, "checked": 1},
}
EASE = {"T-shirt": 0.006, "vest": 0.004, "dress": 0.004, "shirt": 0.007, "jumper": 0.012, "jacket": 0.016}
SLEEVES = {"sleeveless": (0.125, 0.145), "short-sleeved": (0.27, 0.39), "long-sleeved": (WRIST - 0.03, WRIST)}
OUTER = ("jacket", "coat")
SEAM = 0.3
"""How much darker seams and the shadows of flaps are."""


@dataclass(frozen=True)
class Top:
    kind: str
    fabric: Fabric
    creases: Creases
    sleeve: float
    hem: float
    scoop: float
    """How far the neckline dips at the front."""
    vee: float
    """The height of the point of a V-neck or of lapels."""
    opening: float
    """Half the gap down the front; negative when closed."""
    trimmed: bool
    """Whether it has trimmings in a second colour."""
    pockets: bool
    emblem: Noise | None

    def _neck(self, x: Field, y: Field, z: Field) -> tuple[Field, Field]:
        """Distances inside the round neckline, and inside the edges of the front."""
        neckline = 0.168 - 0.55 * z - y + 4.2 * np.square(x.clip(max=0.2)) - self.scoop * ramp(z, -0.05, 0.1)
        return neckline, np.maximum(np.minimum(x - self.opening, 0.9 * x - 0.4 * (y - self.vee)), 0.04 - z)

    def _cuff(self, x: Field, y: Field) -> Field:
        return self.sleeve - x + 8 * np.square((0.1 - y).clip(0, 0.2))

    def cut(self, x: Field, y: Field, z: Field) -> list[Field]:
        x = np.abs(x)
        return [y - max(self.hem, -0.42), self._cuff(x, y), *self._neck(x, y, z)]

    def collar(self, x: Field, y: Field, z: Field) -> Field:
        """Distance inside a shirt's collar or a jacket's lapels."""
        neckline, front = self._neck(x, y, z)
        lapel = np.minimum(0.045 - front, 0.3 * (y - self.vee) - front + 0.008)
        return np.maximum(0.034 - neckline, np.minimum(lapel, z - 0.04) if self.kind in OUTER else -1)

    def paint(self, spots: Spots) -> Colours:
        x, y, z = spots.mirrored
        on_sleeve = (x > SHOULDER + 0.012) & (y > 0.01)
        across = np.where(on_sleeve, 0.05 * np.arctan2(z - 0.02, y - 0.09), 0.14 * np.arctan2(spots.xyz[0], z - 0.02))
        along = np.where(on_sleeve, x, y)
        colours = self.fabric(spots, across, along)
        neckline, front = self._neck(x, y, z)
        band = 0.04 if self.kind in ("jumper", "shirt", *OUTER) else 0.016
        cuff, hem = self._cuff(x, y) - band, y - self.hem - band
        seams = spots.line(x - SHOULDER - 0.012, 0.002) * (y > 0.01) + spots.line(np.minimum(cuff, hem), 0.003)
        if self.kind in ("shirt", *OUTER):
            colours, seams = self._tailored(spots, colours, seams, front)
        else:
            edge = np.minimum(neckline, front) - 0.016
            seams += spots.line(edge, 0.003)
            ribbing = np.minimum.reduce([edge, cuff, hem] if self.kind == "jumper" else [edge, cuff])
            colours = blend(
                colours, self.fabric.figure if self.trimmed else self.fabric.ground * 0.9, spots.area(-ribbing)
            )
        if self.emblem is not None:
            badge = np.minimum(0.062 - np.hypot(x * 0.85, y - 0.01), z - 0.05)
            colours = blend(colours, self.fabric.figure, spots.area(badge, self.emblem(spots.xyz, spots.blur) / 130))
        return colours * self.creases(spots, across, along) * (1 - SEAM * seams.clip(0, 1.6))

    def _tailored(self, spots: Spots, colours: Colours, seams: Field, front: Field) -> tuple[Colours, Field]:
        """A collar, a placket with buttons or a zip, and pockets."""
        x, y, z = spots.mirrored
        ahead, collar = z > 0.04, self.collar(x, y, z)
        placket = np.minimum(x - max(self.opening, 0), front + 0.02)
        seams = (
            seams + ahead * spots.line(placket - 0.016, 0.003) * (collar < 0) + 1.6 * spots.line(collar + 0.003, 0.006)
        )
        colours = colours * (1 + 0.08 * spots.area(collar))
        if self.trimmed and self.kind == "jacket":
            colours = blend(colours, (0.7, 0.7, 0.68), ahead * spots.line(placket, 0.009))
        else:
            button = (
                0.0065
                + 0.003 * (self.kind in OUTER)
                - np.hypot(placket - 0.008 * (self.opening > 0), repeated(y, 0.085))
            )
            tint = (0.12, 0.1, 0.09) if self.kind in OUTER else (0.88, 0.87, 0.82)
            colours = blend(colours, tint, ahead * spots.area(button, self.vee - y))
        for height in ((0.02, -0.27) if self.kind in OUTER else (0.02,)) if self.pockets else ():
            pocket = np.minimum(0.036 - np.abs(x - 0.1), 0.045 - np.abs(y - height))
            seams = seams + ahead * (spots.line(pocket, 0.004) + spots.line(y - height - 0.02, 0.005) * (pocket > 0))
        return colours, seams


def _sleeves(rng: np.random.Generator, kind: str) -> str:
    odds = {"T-shirt": (0, 4, 1), "vest": (1, 0, 0), "dress": (2, 2, 1), "shirt": (0, 1, 2)}.get(kind, (0, 0, 1))
    return pick(rng, dict(zip(SLEEVES, odds, strict=True)))


def sample_top(rng: np.random.Generator, figure: Figure, kind: str, tucked: bool = False) -> tuple[Layer, Fabric]:
    """`kind` is a key of `PATTERNS`; of a dress this is the bodice."""
    fabric = Fabric.sample(rng, PATTERNS[kind], SOBER if kind in OUTER else ANY_COLOUR)
    fit, sleeves = Fit.sample(rng, EASE.get(kind, 0.018), 0.4 * (kind in OUTER)), _sleeves(rng, kind)
    hem = WAIST - 0.05 if tucked else rng.uniform(-0.41, -0.35 if kind in OUTER else -0.32)
    is_open = kind == "coat" or (kind == "jacket" and rng.random() < 0.65)
    has_vee = kind in ("shirt", *OUTER) or rng.random() < 0.2
    top = Top(
        kind,
        fabric,
        Creases.sample(rng, fit),
        sleeve=rng.uniform(*SLEEVES[sleeves]),
        hem=rng.uniform(KNEE - 0.08, KNEE + 0.15) if kind == "coat" else hem,
        scoop={"vest": 0.04, "dress": 0.035, "T-shirt": 0.015, "jumper": 0.005}.get(kind, -0.012) * rng.uniform(0.4, 1),
        vee=(rng.uniform(-0.12, 0.05) if kind in OUTER else rng.uniform(0.065, 0.095)) if has_vee else 0.3,
        opening=rng.uniform(0.025, 0.055) if is_open else -1,
        trimmed=rng.random() < 0.3,
        pockets=rng.random() < 0.6,
        emblem=Noise.sample(rng, 0.045)
        if (kind, fabric.pattern) == ("T-shirt", "plain") and rng.random() < 0.4
        else None,
    )
    points = hang_top(figure, Fit(fit.ease, fit.looseness * (0.4 if tucked else 1)), rng, cuffed=kind != "T-shirt")
    if kind in ("shirt", *OUTER):
        x, y, z = template().T
        points += figure.normals * (0.007 * ramp(top.collar(np.abs(x), y, z), -0.012, 0.006))[:, None]
    tails = []
    if kind == "coat":
        over = points + 0.012 * figure.normals
        tails = [hang_skirt(figure, top.paint, over, (-0.3, top.hem), 0.07, sample_pleats(rng), top.opening / 0.13)]
    slot = "outer" if kind in OUTER else "top"
    words = {slot: kind, f"{slot}_colour": fabric.colour, f"{slot}_pattern": fabric.pattern, f"{slot}_sleeves": sleeves}
    return Layer(top.cut, top.paint, points, tails, words=words), fabric
