"""Projecting surfels to the image on the CPU, forward and backward, with gsplat 1.5.3's conventions.

A frame is three rows, u, v and w, that take a surfel's own (s, t, 1) to homogeneous pixels. Its splat is the round
Gaussian that keeps it visible edge-on. Its plane is three vectors A, B and C: at a pixel that lies (dx, dy) before the
splat's centre, dx A + dy B + C is the homogeneous (s, t) where the pixel's ray meets the surfel.
"""

import numba
import numpy as np

from mvh_models.render.compiling import kernel, small
from mvh_models.render.projection_kernels import (
    CHUNK,
    FAR,
    MIN_ALPHA,
    NEAR,
    Vector,
    dot,
    mix,
    set_box,
    times,
)

ROUND = 2.0
"""The inverse variance of the round Gaussian, in pixels."""
ONE_SIGMA = (1.0, 1.0, -1.0)


@small
def _cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@small
def _read(rows: np.ndarray, row: int, first: int) -> Vector:
    return np.float64(rows[row, first]), np.float64(rows[row, first + 1]), np.float64(rows[row, first + 2])


@small
def _write(rows: np.ndarray, row: int, a: Vector, b: Vector, c: Vector) -> None:
    for axis in range(3):
        rows[row, axis], rows[row, 3 + axis], rows[row, 6 + axis] = a[axis], b[axis], c[axis]


@small
def _extent(row: Vector, w: Vector, reach: float) -> tuple[float, float]:
    """Along one axis, the pixels from the splat's centre between which the falloff is within `reach`."""
    conic, least = (reach, reach, -1.0), np.sqrt(reach / ROUND)
    scale = dot(times(conic, w), w)
    if scale >= 0:  # The disc passes through the camera's plane.
        return -1e9, 1e9
    middle = dot(times(conic, row), w) / scale
    half = np.sqrt(max(middle * middle - dot(times(conic, row), row) / scale, 0.0))
    return min(middle - half, -least), max(middle + half, least)


@small
def _project_chunk(inputs: tuple, splats: np.ndarray, planes: np.ndarray, boxes: np.ndarray, first: int) -> None:
    frames, opacities, width, height = inputs
    for i in range(first, min(first + CHUNK, len(frames))):
        u, v, w = _read(frames, i, 0), _read(frames, i, 3), _read(frames, i, 6)
        signed = times(ONE_SIGMA, w)
        x, y = dot(signed, u) / dot(signed, w), dot(signed, v) / dot(signed, w)
        if not (NEAR < w[2] < FAR and opacities[i] >= MIN_ALPHA and np.isfinite(x + y)):
            continue
        u, v = mix(1.0, u, -x, w), mix(1.0, v, -y, w)
        splats[i, 0], splats[i, 1], splats[i, 2], splats[i, 4], splats[i, 5] = x, y, ROUND, ROUND, w[2]
        _write(planes, i, _cross(w, v), _cross(u, w), _cross(u, v))
        reach = 2 * np.log(opacities[i] / MIN_ALPHA)
        (left, right), (top, bottom) = _extent(u, w, reach), _extent(v, w, reach)
        set_box(boxes[i], (x + left, x + right, y + top, y + bottom), width, height)


@kernel
def project(inputs: tuple) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Splats, planes and boxes, from frames (n, 9), opacities, and the picture's width and height."""
    count = len(inputs[0])
    splats, planes = np.zeros((count, 6), np.float32), np.zeros((count, 9), np.float32)
    boxes = np.zeros((count, 4), np.int32)
    for chunk in numba.prange((count + CHUNK - 1) // CHUNK):
        _project_chunk(inputs, splats, planes, boxes, chunk * CHUNK)
    return splats, planes, boxes


@small
def _backward_chunk(frames: np.ndarray, splats: np.ndarray, d: np.ndarray, d_frames: np.ndarray, first: int) -> None:
    planes = d.shape[1] - 9
    for i in range(first, min(first + CHUNK, len(frames))):
        if splats[i, 5] == 0:
            continue
        x, y, w = np.float64(splats[i, 0]), np.float64(splats[i, 1]), _read(frames, i, 6)
        u, v = mix(1.0, _read(frames, i, 0), -x, w), mix(1.0, _read(frames, i, 3), -y, w)
        da, db, dc = _read(d, i, planes), _read(d, i, planes + 3), _read(d, i, planes + 6)
        # Where a ray meets the plane does not depend on the centre, which only the round Gaussian uses.
        scale = dot(times(ONE_SIGMA, w), w)
        dx, dy = d[i, 0] / scale, d[i, 1] / scale
        du = mix(1.0, mix(1.0, _cross(w, db), 1.0, _cross(v, dc)), dx, times(ONE_SIGMA, w))
        dv = mix(1.0, mix(1.0, _cross(da, w), 1.0, _cross(dc, u)), dy, times(ONE_SIGMA, w))
        dw = mix(1.0, mix(1.0, _cross(v, da), 1.0, _cross(db, u)), 1.0, times(ONE_SIGMA, mix(dx, u, dy, v)))
        dw = mix(1.0, dw, -1.0, mix(x, du, y, dv))
        _write(d_frames, i, du, dv, (dw[0], dw[1], dw[2] + d[i, 5]))


@kernel
def project_backward(frames: np.ndarray, splats: np.ndarray, gradients: np.ndarray) -> np.ndarray:
    """`gradients` has those of a splat first and of its plane last."""
    d_frames = np.zeros(frames.shape, np.float32)
    for chunk in numba.prange((len(frames) + CHUNK - 1) // CHUNK):
        _backward_chunk(frames, splats, gradients, d_frames, chunk * CHUNK)
    return d_frames
