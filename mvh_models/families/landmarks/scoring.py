"""Errors as shares of the person's size, and whether the uncertainties keep their word."""

import math

import numpy as np
from jaxtyping import Float

CLOSE = 0.05
REACHES = (1, 2, 3)
PROTOCOL = {
    "error": "mean distance to the true points, hidden ones too, in per cent of the longer side of the person's box",
    "pck": f"the share of points within {CLOSE:.0%} of that side",
    "within_N_sigma": "the share of points within N standard deviations; a round Gaussian has "
    + ", ".join(f"{-math.expm1(-(reach**2) / 2):.3f}" for reach in REACHES),
    "sure_half_error": "the error of the half of the points that have the smaller uncertainty",
    "mean_pose": "the training people's mean points, stretched to the box",
}
Values = Float[np.ndarray, "points"]


def accuracy(errors: Values, side: float) -> dict[str, float]:
    return {"error": 100 * float(errors.mean()) / side, "pck": float((errors < CLOSE * side).mean())}


def calibration(errors: Values, deviations: Values, side: float) -> dict[str, float]:
    shares = {f"within_{reach}_sigma": float((errors < reach * deviations).mean()) for reach in REACHES}
    sure = deviations <= np.median(deviations)
    return shares | {"sure_half_error": 100 * float(errors[sure].mean()) / side}
