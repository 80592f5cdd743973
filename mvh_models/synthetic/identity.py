"""What stays the same when a person changes clothes."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from mvh_models.synthetic.chance import pick
from mvh_models.synthetic.traits import PHENOTYPES, phenotype_terms, traits

AGES = (18, 75)
SKIN_TONES = [[0.94, 0.79, 0.71], [0.88, 0.68, 0.55], [0.75, 0.54, 0.39], [0.5, 0.33, 0.23], [0.29, 0.19, 0.14]]
HAIR_COLOURS = {
    "black": (0.09, 0.08, 0.08),
    "brown": (0.3, 0.19, 0.12),
    "red": (0.56, 0.24, 0.11),
    "blond": (0.8, 0.65, 0.4),
    "grey": (0.62, 0.62, 0.62),
}
EYE_COLOURS = {"brown": (0.24, 0.14, 0.08), "blue": (0.28, 0.42, 0.56), "green": (0.3, 0.4, 0.25)}
HAIR_STYLES = {
    "man": {"short": 10, "cropped": 4, "curly": 2.5, "bald": 1.5, "bob": 0.6, "long": 0.3, "bun": 0.4},
    "woman": {"long": 6, "bob": 4, "ponytail": 3.5, "bun": 2.5, "curly": 2, "short": 1.5},
}


@dataclass(frozen=True)
class Identity:
    sex: str
    """man or woman."""
    age: int
    shape: Float[np.ndarray, "shapes"]
    """All of the open body's shape coefficients."""
    features: Float[np.ndarray, "features"]
    tone: float
    """From 0 for the lightest skin to 1 for the darkest."""
    skin: Float[np.ndarray, "3"]
    eyes: str
    hair_colour: str
    hair_style: str
    beard: float
    """From 0 through stubble to 1."""
    seed: int
    """For details that need no name, such as the hairline."""


def _shape(rng: np.random.Generator, is_woman: bool, age: int, tone: float) -> Float[np.ndarray, "shapes"]:
    african, asian, _ = rng.dirichlet([0.15 + 2.5 * tone**3, 0.6, 0.9 - 0.7 * tone])
    values = {name: rng.beta(3, 3) for name in PHENOTYPES} | {"african": african, "asian": asian}
    values["gender"] = abs(is_woman - rng.beta(1, 12))
    values["age"] = float(np.interp(age, AGES, (0.77, 0.87)))
    values["weight"] = rng.beta(1.7, 1.2)
    values["height"] = float(np.clip(rng.normal(0.37, 0.045), 0.25, 0.49))
    return phenotype_terms(np.array([values[name] for name in PHENOTYPES])) @ traits().shape_from_phenotype


def sample_identity(rng: np.random.Generator) -> Identity:
    sex, tone = pick(rng, {"man": 1, "woman": 1}), rng.random()
    age = round(AGES[0] + (AGES[1] - AGES[0]) * rng.beta(1, 1.7))
    skin = np.array([np.interp(tone, np.linspace(0, 1, len(SKIN_TONES)), c) for c in np.transpose(SKIN_TONES)])
    fair = max(1 - 1.8 * tone, 0.03)
    hair = {"black": 1, "brown": 0.3 + fair, "red": 0.4 * fair, "blond": 1.3 * fair, "grey": max(age - 45, 0) / 4}
    return Identity(
        sex=sex,
        age=age,
        shape=_shape(rng, sex == "woman", age, tone).astype(np.float32),
        features=rng.normal(0, 0.3, len(traits().features)).clip(-0.6, 0.6).astype(np.float32),
        tone=tone,
        skin=(skin * rng.uniform(0.98, 1.02, 3)).astype(np.float32),
        eyes=pick(rng, {"brown": 1, "blue": fair, "green": fair / 2}),
        hair_colour=pick(rng, hair),
        hair_style=pick(rng, HAIR_STYLES[sex]),
        beard=rng.choice([0, rng.uniform(0.1, 0.3), 1], p=[0.5, 0.3, 0.2]) * (sex == "man"),
        seed=int(rng.integers(2**32)),
    )
