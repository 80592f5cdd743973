"""Projecting Gaussians to the image on the CPU, forward and backward, with gsplat 1.5.3's conventions.

`inputs` are means, rotations, scales, opacities, world-to-camera matrices, intrinsics, width and height. A splat is a
row of x, y, the inverse covariance's a, b and c, and camera z.
"""

import numba
import numpy as np

from mvh_models.render.compiling import inline, kernel, small

NEAR, FAR = 0.01, 1e10
BLUR = 0.3
"""Added to the diagonal of the projected covariance, in square pixels."""
MIN_ALPHA = 1 / 255
GUARD_BAND = 0.15
CHUNK = 1024
"""Gaussians per task. The work is in serial functions, as Numba's parallel pass rejects nested tuples."""

Vector = tuple[float, float, float]
Matrix = tuple[Vector, Vector, Vector]


@small
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@small
def times(a: Vector, b: Vector) -> Vector:
    return a[0] * b[0], a[1] * b[1], a[2] * b[2]


@small
def mix(p: float, a: Vector, q: float, b: Vector) -> Vector:
    return p * a[0] + q * b[0], p * a[1] + q * b[1], p * a[2] + q * b[2]


@small
def _apply(m: Matrix, v: Vector) -> Vector:
    return dot(m[0], v), dot(m[1], v), dot(m[2], v)


@small
def _apply_transposed(m: Matrix, v: Vector) -> Vector:
    return mix(1.0, mix(v[0], m[0], v[1], m[1]), v[2], m[2])


@inline
def _vector(array: np.ndarray, i: int, j: int) -> Vector:
    return np.float64(array[i, j, 0]), np.float64(array[i, j, 1]), np.float64(array[i, j, 2])


@small
def _rotation(w: float, x: float, y: float, z: float) -> Matrix:
    return (
        (1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)),
        (2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)),
        (2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)),
    )


@inline
def _unit_quaternion(rotations: np.ndarray, scene: int, i: int) -> tuple[float, float, float, float, float]:
    w, x, y = _vector(rotations, scene, i)
    z = rotations[scene, i, 3]
    length = max(np.sqrt(w * w + x * x + y * y + z * z), 1e-12)
    return w / length, x / length, y / length, z / length, length


@inline
def _to_camera(means: np.ndarray, poses: np.ndarray, scene: int, i: int) -> tuple[Matrix, Vector]:
    view = (_vector(poses, scene, 0), _vector(poses, scene, 1), _vector(poses, scene, 2))
    x, y, z = _apply(view, _vector(means, scene, i))
    return view, (x + poses[scene, 0, 3], y + poses[scene, 1, 3], z + poses[scene, 2, 3])


@small
def set_box(box: np.ndarray, edges: tuple[float, float, float, float], width: int, height: int) -> None:
    """The pixels whose centres lie between a left, right, top and bottom edge."""
    box[0], box[1] = min(max(np.ceil(edges[0] - 0.5), 0), width), min(max(np.floor(edges[1] + 0.5), 0), width)
    box[2], box[3] = min(max(np.ceil(edges[2] - 0.5), 0), height), min(max(np.floor(edges[3] + 0.5), 0), height)


@small
def _guarded(slope: float, focal: float, centre: float, side: int) -> float:
    """The slope at which the Jacobian is taken: no farther outside the picture than the guard band."""
    return min(max(slope, (-centre - GUARD_BAND * side) / focal), (side - centre + GUARD_BAND * side) / focal)


@small
def _project_chunk(inputs: tuple, splats: np.ndarray, boxes: np.ndarray, first: int) -> None:
    means, rotations, scales, opacities, poses, Ks, width, height = inputs
    for job in range(first, min(first + CHUNK, opacities.size)):
        scene, i = divmod(job, opacities.shape[1])
        view, (x, y, z) = _to_camera(means, poses, scene, i)
        if not (NEAR <= z <= FAR and opacities[scene, i] >= MIN_ALPHA):
            continue
        fx, fy, cx, cy = Ks[scene, 0, 0], Ks[scene, 1, 1], Ks[scene, 0, 2], Ks[scene, 1, 2]
        qw, qx, qy, qz, _ = _unit_quaternion(rotations, scene, i)
        turn, scale = _rotation(qw, qx, qy, qz), _vector(scales, scene, i)
        # With J the Jacobian from the world to the image, the covariance is M Mᵀ for M = J R S; u and v are M's rows.
        ju = mix(fx / z, view[0], -fx / z * _guarded(x / z, fx, cx, width), view[2])
        jv = mix(fy / z, view[1], -fy / z * _guarded(y / z, fy, cy, height), view[2])
        u, v = times(_apply_transposed(turn, ju), scale), times(_apply_transposed(turn, jv), scale)
        a, b, c = dot(u, u) + BLUR, dot(u, v), dot(v, v) + BLUR
        determinant = a * c - b * b
        px, py = fx * x / z + cx, fy * y / z + cy
        if not (0 < determinant < np.inf and np.isfinite(px + py)):
            continue
        splats[scene, i, 0], splats[scene, i, 1], splats[scene, i, 5] = px, py, z
        splats[scene, i, 2], splats[scene, i, 3], splats[scene, i, 4] = (
            c / determinant,
            -b / determinant,
            a / determinant,
        )
        reach = 2 * np.log(opacities[scene, i] / MIN_ALPHA)
        rx, ry = np.sqrt(reach * a), np.sqrt(reach * c)
        set_box(boxes[scene, i], (px - rx, px + rx, py - ry, py + ry), width, height)


@kernel
def project(inputs: tuple) -> tuple[np.ndarray, np.ndarray]:
    """Splats, and their boxes as left, right, top and bottom; a culled Gaussian has an empty box."""
    scenes, count = inputs[0].shape[:2]
    splats, boxes = np.zeros((scenes, count, 6), np.float32), np.zeros((scenes, count, 4), np.int32)
    for chunk in numba.prange((scenes * count + CHUNK - 1) // CHUNK):
        _project_chunk(inputs, splats, boxes, chunk * CHUNK)
    return splats, boxes


@small
def _backward_chunk(inputs: tuple, splats: np.ndarray, d_splats: np.ndarray, gradients: np.ndarray, first: int) -> None:
    means, rotations, scales, opacities, poses, Ks, width, height = inputs
    d_means, d_rotations, d_scales = gradients[..., :3], gradients[..., 3:7], gradients[..., 7:]
    for job in range(first, min(first + CHUNK, opacities.size)):
        scene, i = divmod(job, opacities.shape[1])
        if splats[scene, i, 5] == 0:
            continue
        view, (x, y, z) = _to_camera(means, poses, scene, i)
        fx, fy, cx, cy = Ks[scene, 0, 0], Ks[scene, 1, 1], Ks[scene, 0, 2], Ks[scene, 1, 2]
        qw, qx, qy, qz, length = _unit_quaternion(rotations, scene, i)
        turn, scale = _rotation(qw, qx, qy, qz), _vector(scales, scene, i)
        sx, sy = _guarded(x / z, fx, cx, width), _guarded(y / z, fy, cy, height)
        ju, jv = mix(fx / z, view[0], -fx / z * sx, view[2]), mix(fy / z, view[1], -fy / z * sy, view[2])
        ru, rv = _apply_transposed(turn, ju), _apply_transposed(turn, jv)
        u, v = times(ru, scale), times(rv, scale)

        # For the inverse Q of the covariance, d_covariance = -Q d_Q Q.
        a, b, c = splats[scene, i, 2], splats[scene, i, 3], splats[scene, i, 4]
        da, db, dc = d_splats[scene, i, 2], d_splats[scene, i, 3], d_splats[scene, i, 4]
        d_uu = -(a * a * da + a * b * db + b * b * dc)
        d_uv = -(2 * a * b * da + (a * c + b * b) * db + 2 * b * c * dc)
        d_vv = -(b * b * da + b * c * db + c * c * dc)
        du, dv = mix(2 * d_uu, u, d_uv, v), mix(d_uv, u, 2 * d_vv, v)
        d_scale = mix(1.0, times(du, ru), 1.0, times(dv, rv))
        d_ru, d_rv = times(du, scale), times(dv, scale)

        r0, r1, r2 = mix(ju[0], d_ru, jv[0], d_rv), mix(ju[1], d_ru, jv[1], d_rv), mix(ju[2], d_ru, jv[2], d_rv)
        spin = (r2[1] - r1[2], r0[2] - r2[0], r1[0] - r0[1])
        xy, xz, yz = r0[1] + r1[0], r0[2] + r2[0], r1[2] + r2[1]
        dqw = 2 * dot((qx, qy, qz), spin)
        dqx = 2 * (qw * spin[0] + qy * xy + qz * xz - 2 * qx * (r1[1] + r2[2]))
        dqy = 2 * (qw * spin[1] + qx * xy + qz * yz - 2 * qy * (r0[0] + r2[2]))
        dqz = 2 * (qw * spin[2] + qx * xz + qy * yz - 2 * qz * (r0[0] + r1[1]))
        radial = qw * dqw + qx * dqx + qy * dqy + qz * dqz
        d_rotations[scene, i, 0] = (dqw - radial * qw) / length
        d_rotations[scene, i, 1] = (dqx - radial * qx) / length
        d_rotations[scene, i, 2] = (dqy - radial * qy) / length
        d_rotations[scene, i, 3] = (dqz - radial * qz) / length

        d_ju, d_jv = _apply(turn, d_ru), _apply(turn, d_rv)
        d_sx, d_sy = fx * d_splats[scene, i, 0], fy * d_splats[scene, i, 1]
        if abs(sx - x / z) < 1e-9:
            d_sx -= fx / z * dot(d_ju, view[2])
        if abs(sy - y / z) < 1e-9:
            d_sy -= fy / z * dot(d_jv, view[2])
        dz = d_splats[scene, i, 5] - (dot(d_ju, ju) + dot(d_jv, jv)) / z - (d_sx * x + d_sy * y) / (z * z)
        d_mean = _apply_transposed(view, (d_sx / z, d_sy / z, dz))
        for axis in range(3):
            d_means[scene, i, axis] = d_mean[axis]
            d_scales[scene, i, axis] = d_scale[axis]


@kernel
def project_backward(inputs: tuple, splats: np.ndarray, d_splats: np.ndarray) -> np.ndarray:
    """For each Gaussian, the gradients of its mean (3), rotation (4) and scales (3)."""
    scenes, count = splats.shape[:2]
    gradients = np.zeros((scenes, count, 10), np.float32)
    for chunk in numba.prange((scenes * count + CHUNK - 1) // CHUNK):
        _backward_chunk(inputs, splats, d_splats, gradients, chunk * CHUNK)
    return gradients
