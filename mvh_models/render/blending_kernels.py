"""Blending splats front to back on the CPU, forward and backward, with gsplat 1.5.3's conventions.

A picture is cut into bands of rows, each blended by one thread. Nothing is summed across threads, so results do not
depend on their number. A surfel is a splat with a plane, and at each pixel the smaller of their two falloffs counts.
`layers` are splats, planes (without columns for Gaussians), boxes, opacities and colours, each by scene and splat.
Within a band, pixels are kept by column, as `Lanes`.
"""

import numba
import numpy as np

from mvh_models.render.bands import BAND
from mvh_models.render.compiling import inline, kernel, serial
from mvh_models.render.lanes import Lanes, everywhere, exp, if_less, load, store, total

MIN_ALPHA, MAX_ALPHA, MIN_TRANSMITTANCE = 1 / 255, 0.999, 1e-4
NO_PLANE = (np.float32(0),) * 9


@serial
def _gathered(rows: np.ndarray, listed: np.ndarray) -> np.ndarray:
    found = np.empty((len(listed), rows.shape[1]), rows.dtype)
    for i in range(len(listed)):
        row = np.uint64(listed[i])
        for column in range(rows.shape[1]):
            found[i, column] = rows[row, column]
    return found


@serial
def _of_band(layers: tuple, scene: int, listed: np.ndarray) -> tuple[np.ndarray, ...]:
    """The rows of a band's splats. They lie all over memory, and in loops of their own the cache misses overlap."""
    splats, planes, boxes, opacities, colours = layers
    return (
        _gathered(splats[scene], listed),
        _gathered(planes[scene], listed),
        _gathered(boxes[scene], listed),
        _gathered(opacities[scene].reshape(-1, 1), listed),
        _gathered(colours[scene], listed),
    )


@serial
def _by_column(rows: np.ndarray) -> np.ndarray:
    """A band's rows of values as lanes, with zeros below the picture."""
    columns = np.zeros((rows.shape[1], BAND), np.float32)
    for column in range(rows.shape[1]):
        for row in range(len(rows)):
            columns[column, row] = rows[row, column]
    return columns


@serial
def _to_rows(columns: np.ndarray, rows: np.ndarray) -> None:
    for first in range(0, len(columns), BAND):  # In squares, which stay in the cache.
        for row in range(len(rows)):
            for column in range(np.uint64(first), np.uint64(min(first + BAND, len(columns)))):
                rows[row, column] = columns[column, row]


@serial
def _row_centres(top: int) -> Lanes:
    rows = np.empty((1, BAND), np.float32)
    for row in range(BAND):
        rows[0, row] = top + row + 0.5
    return load(rows, 0)


@serial
def _plane(planes: np.ndarray, i: int) -> tuple:
    """As plain numbers, since an array that enters a branching function has its references counted at every call."""
    row = planes[i]
    return row[0], row[1], row[2], row[3], row[4], row[5], row[6], row[7], row[8]


@inline
def _under(conic: tuple, is_surfel: bool, plane: tuple, dx: Lanes, dy: Lanes) -> tuple[Lanes, ...]:
    """The falloff, 1 where it is the plane's, and there the surfel's own s, t and reciprocal homogeneous weight."""
    falloff = 0.5 * (conic[0] * dx * dx + conic[2] * dy * dy) + conic[1] * dx * dy
    is_flat = s = t = inverse = everywhere(0)
    if is_surfel:
        inverse = 1 / (dx * plane[2] + dy * plane[5] + plane[8])
        s, t = (
            (dx * plane[0] + dy * plane[3] + plane[6]) * inverse,
            (dx * plane[1] + dy * plane[4] + plane[7]) * inverse,
        )
        flat = 0.5 * (s * s + t * t)
        is_flat, inverse = if_less(flat, falloff, 1, 0), if_less(flat, falloff, inverse, 0)
        s, t = if_less(flat, falloff, s, 0), if_less(flat, falloff, t, 0)
        falloff = if_less(flat, falloff, flat, falloff)
    return falloff, is_flat, s, t, inverse


@serial
def _alpha(opacity: float, falloff: Lanes, i: int, full_at: Lanes) -> Lanes:
    alpha = opacity * exp(0 - falloff)
    return if_less(i, full_at, if_less(alpha, MIN_ALPHA, 0, if_less(alpha, MAX_ALPHA, alpha, MAX_ALPHA)), 0)


@serial
def _weighted(weight: Lanes, value: Lanes) -> Lanes:
    """The product, but zero off the splat even where `value` is not finite."""
    return if_less(0, weight, weight * value, 0)


@serial
def _add(rows: np.ndarray, row: int, change: Lanes) -> None:
    store(rows, row, load(rows, row) + change)


@serial
def _blend_band(band: tuple, top: int, clear: np.ndarray, full_at: np.ndarray) -> np.ndarray:
    splats, planes, boxes, opacities, colours = band
    centres, channels, is_surfel = _row_centres(top), colours.shape[1], planes.shape[1] > 0
    image = np.zeros((len(clear) * (channels + 1), BAND), np.float32)
    clear[:], full_at[:] = 1, np.inf
    for i in range(len(splats)):
        px, dy, z, opacity = everywhere(splats[i, 0]) - 0.5, splats[i, 1] - centres, splats[i, 5], opacities[i, 0]
        conic, plane = (splats[i, 2], splats[i, 3], splats[i, 4]), _plane(planes, i) if is_surfel else NO_PLANE
        for x in range(boxes[i, 0], boxes[i, 1]):
            before, filled, pixel = load(clear, x), load(full_at, x), x * (channels + 1)
            weight = _alpha(opacity, _under(conic, is_surfel, plane, px - x, dy)[0], i, filled) * before
            store(full_at, x, if_less(MIN_TRANSMITTANCE, before - weight, filled, i))
            weight = if_less(MIN_TRANSMITTANCE, before - weight, weight, 0)
            store(clear, x, before - weight)
            for channel in range(channels):
                _add(image, pixel + channel, _weighted(weight, colours[i, channel]))
            _add(image, pixel + channels, weight * z)
    return image


@kernel
def blend(
    layers: tuple, starts: np.ndarray, entries: np.ndarray, jobs: np.ndarray, width: int, height: int
) -> tuple[np.ndarray, ...]:
    """By row, colours with weighted depth, and transmittance; by band, the latter and where pixels filled."""
    scenes, _, channels = layers[4].shape
    bands = len(jobs) // scenes
    image = np.empty((scenes, height, width * (channels + 1)), np.float32)
    clear_rows = np.empty((scenes, height, width), np.float32)
    clear, full_at = np.empty((len(jobs), width, BAND), np.float32), np.empty((len(jobs), width, BAND), np.float32)
    for turn in numba.prange(len(jobs)):
        job = jobs[turn]
        scene, top = job // bands, job % bands * BAND
        band = _of_band(layers, scene, entries[starts[job] : starts[job + 1]])
        _to_rows(_blend_band(band, top, clear[job], full_at[job]), image[scene, top : top + BAND])
        _to_rows(clear[job], clear_rows[scene, top : top + BAND])
    return image, clear_rows, clear, full_at


@serial
def _band_backward(band: tuple, top: int, pixels: tuple, gradients: np.ndarray) -> None:
    splats, planes, boxes, opacities, colours = band
    clear, full_at, d_image, behind = pixels[0].copy(), pixels[1], _by_column(pixels[2]), _by_column(pixels[3])
    for x in range(len(clear)):  # How much everything behind the current splat adds to the loss.
        store(behind, x, load(behind, x) * load(clear, x))
    centres, channels, is_surfel, zero = _row_centres(top), colours.shape[1], planes.shape[1] > 0, everywhere(0)
    sums = np.zeros((channels + planes.shape[1], BAND), np.float32)
    for i in range(len(splats) - 1, -1, -1):
        px, dy, z, opacity = everywhere(splats[i, 0]) - 0.5, splats[i, 1] - centres, splats[i, 5], opacities[i, 0]
        conic, plane = (splats[i, 2], splats[i, 3], splats[i, 4]), _plane(planes, i) if is_surfel else NO_PLANE
        whole = by_1 = by_x = by_xx = d_z = zero
        for x in range(boxes[i, 0], boxes[i, 1]):
            dx, pixel = px - x, x * (channels + 1)
            falloff, is_flat, s, t, inverse = _under(conic, is_surfel, plane, dx, dy)
            alpha = _alpha(opacity, falloff, i, load(full_at, x))
            undo = 1 / (1 - alpha)
            before = load(clear, x) * undo
            store(clear, x, before)
            weight, d_depth = alpha * before, load(d_image, pixel + channels)
            effect, d_z = z * d_depth, d_z + _weighted(weight, d_depth)
            for channel in range(channels):
                d_colour = load(d_image, pixel + channel)
                effect = effect + colours[i, channel] * d_colour
                _add(sums, channel, _weighted(weight, d_colour))
            d_falloff = if_less(alpha, MAX_ALPHA, _weighted(alpha, load(behind, x) * undo - before * effect), 0)
            _add(behind, x, _weighted(weight, effect))
            d_round = d_falloff * (1 - is_flat)
            whole, by_1, by_x, by_xx = whole + d_falloff, by_1 + d_round, by_x + d_round * dx, by_xx + d_round * dx * dx
            if is_surfel:
                scale = d_falloff * inverse
                for axis, change in enumerate((scale * s, scale * t, 0 - scale * (s * s + t * t))):
                    _add(sums, channels + axis, dx * change)
                    _add(sums, channels + 3 + axis, dy * change)
                    _add(sums, channels + 6 + axis, change)
        (a, b, c), along_x, along_y = conic, total(by_x), total(by_1 * dy)
        gradients[i, 0], gradients[i, 1] = a * along_x + b * along_y, b * along_x + c * along_y
        gradients[i, 2], gradients[i, 3], gradients[i, 4] = (
            total(0.5 * by_xx),
            total(by_x * dy),
            total(0.5 * by_1 * dy * dy),
        )
        gradients[i, 5], gradients[i, 6] = total(d_z), -total(whole) / opacity
        for column in range(len(sums)):
            gradients[i, 7 + column] = total(load(sums, column))
            store(sums, column, zero)


@serial
def _sum_bands(partial: np.ndarray, listed: np.ndarray, first: int, sums: np.ndarray) -> None:
    """For as many splats as `sums` has rows, from the `first` on."""
    sums[:] = 0
    for entry in np.flatnonzero((listed >= first) & (listed < first + len(sums))):
        row = np.uint64(listed[entry] - first)
        for column in range(sums.shape[1]):
            sums[row, column] += partial[entry, column]


@kernel
def blend_backward(
    layers: tuple,
    starts: np.ndarray,
    entries: np.ndarray,
    jobs: np.ndarray,
    clear: np.ndarray,
    full_at: np.ndarray,
    d_image: np.ndarray,
    d_clear: np.ndarray,
    threads: int,
) -> np.ndarray:
    """For each Gaussian, the gradients of its splat (6), its opacity, its colours and any plane (9)."""
    scenes, count, channels = layers[4].shape
    bands, columns = len(jobs) // scenes, 7 + channels + layers[1].shape[2]
    partial = np.empty((len(entries), columns), np.float32)
    for turn in numba.prange(len(jobs)):
        job = jobs[turn]
        scene, top = job // bands, job % bands * BAND
        band = _of_band(layers, scene, entries[starts[job] : starts[job + 1]])
        pixels = clear[job], full_at[job], d_image[scene, top : top + BAND], d_clear[scene, top : top + BAND]
        _band_backward(band, top, pixels, partial[starts[job] : starts[job + 1]])

    gradients, share = np.empty((scenes, count, columns), np.float32), -(-count // threads)
    for task in numba.prange(scenes * threads):
        scene, first = np.int64(task) // threads, np.int64(task) % threads * share
        start, end = starts[scene * bands], starts[(scene + 1) * bands]
        _sum_bands(partial[start:end], entries[start:end], first, gradients[scene, first : first + share])
    return gradients
