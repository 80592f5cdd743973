"""Drawing from tables of named options."""

from collections.abc import Mapping

import numpy as np


def pick(rng: np.random.Generator, odds: Mapping[str, float]) -> str:
    """One key, with a chance in proportion to its value."""
    weights = np.array(list(odds.values()), float)
    return list(odds)[rng.choice(len(odds), p=weights / weights.sum())]
