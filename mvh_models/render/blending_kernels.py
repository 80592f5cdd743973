"""Blending splats front to back on the CPU, forward and backward, with gsplat 1.5.3's conventions.

A picture is cut into bands of rows, each blended by one thread. Nothing is summed across threads, so results do not
depend on their number. A surfel is a splat with a plane, and at each pixel the smaller of their two falloffs counts.
"""

import numba
import numpy as np

from mvh_models.render.projection_kernels import inline, kernel

Single = np.float32
BAND = 16
MIN_ALPHA, MAX_ALPHA = np.float32(1 / 255), np.float32(0.999)
MIN_TRANSMITTANCE = np.float32(1e-4)
ZERO, HALF, ONE = np.float32(0), np.float32(0.5), np.float32(1)


@numba.njit(cache=True, nogil=True)
def _list_by_band(boxes: np.ndarray, bands: int) -> tuple[np.ndarray, np.ndarray]:
    scenes, count = boxes.shape[:2]
    starts = np.zeros(scenes * bands + 1, np.int64)
    entries, filled = np.empty(0, np.int64), starts
    for counting in (True, False):
        for scene in range(scenes):
            for i in range(count):
                if boxes[scene, i, 0] < boxes[scene, i, 1] and boxes[scene, i, 2] < boxes[scene, i, 3]:
                    for band in range(boxes[scene, i, 2] // BAND, (boxes[scene, i, 3] - 1) // BAND + 1):
                        if counting:
                            starts[scene * bands + band + 1] += 1
                        else:
                            entries[filled[scene * bands + band]] = i
                            filled[scene * bands + band] += 1
        if counting:
            starts = np.cumsum(starts)
            entries, filled = np.empty(starts[-1], np.int64), starts.copy()
    return starts, entries


def sort_into_bands(splats: np.ndarray, boxes: np.ndarray, height: int, threads: int) -> tuple[np.ndarray, ...]:
    """Where each band's list starts, the lists with the nearest splat first, and the bands dealt out to threads."""
    bands = -(-height // BAND)
    starts, entries = _list_by_band(boxes, bands)
    depth_bits = np.ascontiguousarray(splats[..., 5]).view(np.int32).astype(np.int64)  # Ordered as the floats are.
    for job in np.flatnonzero(np.diff(starts)):
        listed = entries[starts[job] : starts[job + 1]]
        listed |= depth_bits[job // bands, listed] << 32
        listed.sort()
    entries &= 0xFFFFFFFF
    by_load = np.argsort(np.diff(starts))
    return starts, entries, np.concatenate([by_load[thread::threads] for thread in range(threads)])


@inline
def _falloff(a: np.float32, b: np.float32, c: np.float32, dx: np.float32, dy: np.float32) -> np.float32:
    return HALF * (a * dx * dx + c * dy * dy) + b * dx * dy


@inline
def _on_plane(planes: np.ndarray, scene: int, i: int, dx: np.float32, dy: np.float32) -> tuple[np.float32, ...]:
    """The surfel's own coordinates under a pixel, the reciprocal of their homogeneous weight, and the falloff."""
    inverse = ONE / (dx * planes[scene, i, 2] + dy * planes[scene, i, 5] + planes[scene, i, 8])
    s = (dx * planes[scene, i, 0] + dy * planes[scene, i, 3] + planes[scene, i, 6]) * inverse
    t = (dx * planes[scene, i, 1] + dy * planes[scene, i, 4] + planes[scene, i, 7]) * inverse
    return s, t, inverse, HALF * (s * s + t * t)


@kernel
def blend(
    splats: np.ndarray,
    planes: np.ndarray | None,
    boxes: np.ndarray,
    opacities: np.ndarray,
    colours: np.ndarray,
    starts: np.ndarray,
    entries: np.ndarray,
    jobs: np.ndarray,
    width: int,
    height: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Colours with weighted depth as a last channel, the transmittance left, and the entry at which pixels filled."""
    scenes, _, channels = colours.shape
    bands = len(jobs) // scenes
    image = np.zeros((scenes, height, width, channels + 1), np.float32)
    clear = np.ones((scenes, height, width), np.float32)
    full_at = np.full((scenes, height, width), len(entries), np.int64)
    for turn in numba.prange(len(jobs)):
        job = jobs[turn]
        scene, top = job // bands, job % bands * BAND
        for entry in range(starts[job], starts[job + 1]):
            i = entries[entry]
            px, py, z, opacity = splats[scene, i, 0], splats[scene, i, 1], splats[scene, i, 5], opacities[scene, i]
            a, b, c = splats[scene, i, 2], splats[scene, i, 3], splats[scene, i, 4]
            reach = np.log(opacity / MIN_ALPHA)
            for y in range(max(boxes[scene, i, 2], top), min(boxes[scene, i, 3], top + BAND)):
                for x in range(boxes[scene, i, 0], boxes[scene, i, 1]):
                    dx, dy = px - HALF - np.float32(x), py - HALF - np.float32(y)
                    falloff = _falloff(a, b, c, dx, dy)
                    if planes is not None:
                        flat = _on_plane(planes, scene, i, dx, dy)[3]
                        falloff = flat if flat < falloff else falloff
                    if falloff > reach or full_at[scene, y, x] < entry:
                        continue
                    weight = min(opacity * np.exp(-falloff), MAX_ALPHA) * clear[scene, y, x]
                    if clear[scene, y, x] - weight <= MIN_TRANSMITTANCE:
                        full_at[scene, y, x] = entry
                        continue
                    clear[scene, y, x] -= weight
                    for channel in range(channels):
                        image[scene, y, x, channel] += weight * colours[scene, i, channel]
                    image[scene, y, x, channels] += weight * z
    return image, clear, full_at


@inline
def _add_to_plane(rows: np.ndarray, row: int, dx: Single, dy: Single, s: Single, t: Single, scale: Single) -> None:
    first = rows.shape[1] - 9
    for axis, change in enumerate((scale * s, scale * t, -scale * (s * s + t * t))):
        rows[row, first + axis] += dx * change
        rows[row, first + 3 + axis] += dy * change
        rows[row, first + 6 + axis] += change


@kernel
def blend_backward(
    splats: np.ndarray,
    planes: np.ndarray | None,
    boxes: np.ndarray,
    opacities: np.ndarray,
    colours: np.ndarray,
    starts: np.ndarray,
    entries: np.ndarray,
    jobs: np.ndarray,
    clear_left: np.ndarray,
    full_at: np.ndarray,
    d_image: np.ndarray,
    d_clear: np.ndarray,
) -> np.ndarray:
    """For each Gaussian, the gradients of its splat (6), its opacity, its colours and any plane (9)."""
    scenes, count, channels = colours.shape
    bands = len(jobs) // scenes
    clear = clear_left.copy()
    behind = d_clear * clear_left  # How much everything behind the current splat adds to the loss.
    columns = 7 + channels + (0 if planes is None else 9)
    partial = np.zeros((len(entries), columns), np.float32)
    for turn in numba.prange(len(jobs)):
        job = jobs[turn]
        scene, top = job // bands, job % bands * BAND
        for entry in range(starts[job + 1] - 1, starts[job] - 1, -1):
            i = entries[entry]
            px, py, z, opacity = splats[scene, i, 0], splats[scene, i, 1], splats[scene, i, 5], opacities[scene, i]
            a, b, c = splats[scene, i, 2], splats[scene, i, 3], splats[scene, i, 4]
            reach = np.log(opacity / MIN_ALPHA)
            total = by_x = by_y = by_xx = by_xy = by_yy = d_z = ZERO
            for y in range(max(boxes[scene, i, 2], top), min(boxes[scene, i, 3], top + BAND)):
                for x in range(boxes[scene, i, 0], boxes[scene, i, 1]):
                    dx, dy = px - HALF - np.float32(x), py - HALF - np.float32(y)
                    falloff, is_flat = _falloff(a, b, c, dx, dy), False
                    s = t = inverse = ZERO
                    if planes is not None:
                        s, t, inverse, flat = _on_plane(planes, scene, i, dx, dy)
                        is_flat = bool(flat < falloff)
                        falloff = flat if is_flat else falloff
                    if falloff > reach or full_at[scene, y, x] <= entry:
                        continue
                    unclamped = opacity * np.exp(-falloff)
                    alpha = min(unclamped, MAX_ALPHA)
                    undo = ONE / (ONE - alpha)
                    clear[scene, y, x] *= undo
                    weight = alpha * clear[scene, y, x]
                    effect = z * d_image[scene, y, x, channels]
                    d_z += weight * d_image[scene, y, x, channels]
                    for channel in range(channels):
                        effect += colours[scene, i, channel] * d_image[scene, y, x, channel]
                        partial[entry, 7 + channel] += weight * d_image[scene, y, x, channel]
                    if unclamped <= MAX_ALPHA:
                        d_falloff = alpha * behind[scene, y, x] * undo - weight * effect
                        total += d_falloff
                        if is_flat:
                            _add_to_plane(partial, entry, dx, dy, s, t, d_falloff * inverse)
                        else:
                            by_x += d_falloff * dx
                            by_y += d_falloff * dy
                            by_xx += d_falloff * dx * dx
                            by_xy += d_falloff * dx * dy
                            by_yy += d_falloff * dy * dy
                    behind[scene, y, x] += weight * effect
            partial[entry, 0], partial[entry, 1] = a * by_x + b * by_y, b * by_x + c * by_y
            partial[entry, 2], partial[entry, 3], partial[entry, 4] = HALF * by_xx, by_xy, HALF * by_yy
            partial[entry, 5], partial[entry, 6] = d_z, -total / opacity

    gradients = np.zeros((scenes, count, columns), np.float32)
    for scene in numba.prange(scenes):
        for entry in range(starts[scene * bands], starts[(scene + 1) * bands]):
            for column in range(columns):
                gradients[scene, entries[entry], column] += partial[entry, column]
    return gradients
