"""The user's own body shapes."""

from functools import cache
from pathlib import Path

import numpy as np
from jaxtyping import Float

from mvh_models.errors import UserError
from mvh_models.io.arrays import read_arrays, read_value, reading


@cache
def read_shapes(folder: Path) -> list[Float[np.ndarray, "betas"]]:
    """The distinct rows of `betas` in each .npz and .json file under a folder, cut to the fewest that any has."""
    shapes: list[np.ndarray] = []
    for path in sorted(path for path in folder.rglob("[!.]*") if path.suffix.lower() in (".npz", ".json")):
        content = read_arrays(path, ["betas"]) if path.suffix.lower() == ".npz" else read_value(path)
        with reading(path):
            rows = np.atleast_2d(np.array(content["betas"], np.float32))
            shapes += [*np.unique(rows[np.isfinite(rows).all(1)], axis=0)]
    if not shapes:
        raise UserError(f"{folder} holds no .npz or .json files with betas.")
    fewest = min(map(len, shapes))
    return [shape[:fewest] for shape in shapes]
