"""MakeHuman's CC0 data on what sets people apart, in the open body's topology. scripts/bake_traits.py writes it."""

from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int

from mvh_models.io.arrays import read_arrays

TRAITS_FILE = Path(__file__).with_name("traits.npz")
PHENOTYPES = ("gender", "age", "weight", "height", "muscle", "proportions", "cupsize", "firmness", "african", "asian")
EXPRESSIONS = ("smile", "open", "frown", "surprise", "squint", "pucker")


@dataclass(frozen=True)
class Traits:
    shape_from_phenotype: Float[np.ndarray, "terms shapes"]
    head: Int[np.ndarray, "head"]
    """The vertices that `features` and `expressions` move."""
    features: Float[np.ndarray, "features head 3"]
    expressions: Float[np.ndarray, "expressions head 3"]
    marks: Float[np.ndarray, "vertices 2"]
    """How much each vertex is lip, and the lash line."""
    skin_faces: Int[np.ndarray, "skin 3"]
    eye_faces: Int[np.ndarray, "eyes 3"]
    teeth_faces: Int[np.ndarray, "teeth 3"]
    keypoints: Float[np.ndarray, "25 vertices"]
    """Weights that give OpenPose's BODY_25."""
    landmarks: Int[np.ndarray, "landmarks"]
    """Vertices spread evenly over the skin, and more densely over the face and hands."""
    a_to_t_pose: Float[np.ndarray, "55 3 3"]
    """Each joint's turn from MakeHuman's rest pose to the open body's."""


def phenotype_terms(phenotypes: Float[np.ndarray, "*people phenotypes"]) -> Float[np.ndarray, "*people terms"]:
    """Every product of up to two phenotypes."""
    values = np.insert(phenotypes, 0, 1, axis=-1)
    first, second = np.triu_indices(values.shape[-1])
    return values[..., first] * values[..., second]


@cache
def traits() -> Traits:
    stored = read_arrays(TRAITS_FILE, [field.name for field in fields(Traits)])
    return Traits(**{key: a.astype(np.float32 if a.dtype.kind == "f" else np.int64) for key, a in stored.items()})
