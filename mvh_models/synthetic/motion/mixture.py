"""A Gaussian mixture with diagonal covariances, by expectation-maximisation."""

import numpy as np
from jaxtyping import Float
from scipy.special import softmax

CLASSES = 12
ROUNDS = 25
LEAST_VARIANCE = 0.01


def mixture_shares(samples: Float[np.ndarray, "n values"]) -> Float[np.ndarray, "n"]:
    """For each sample, the share of all samples that fall in its class."""
    count = min(CLASSES, len(samples))
    means = samples[np.random.default_rng(0).choice(len(samples), count, replace=False)]
    variances, shares = np.tile(samples.var(0) + LEAST_VARIANCE, (count, 1)), np.full(count, 1 / count)
    for _ in range(ROUNDS):
        distances = samples**2 @ (1 / variances).T - 2 * samples @ (means / variances).T + (means**2 / variances).sum(1)
        belonging = softmax(np.log(shares) - (distances + np.log(variances).sum(1)) / 2, axis=1) + 1e-12
        shares, members = belonging.mean(0), (belonging / belonging.sum(0)).T
        means = members @ samples
        variances = (members @ samples**2 - means**2).clip(0) + LEAST_VARIANCE
    return belonging @ shares
