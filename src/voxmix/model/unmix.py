"""Turn intensities into fractions of three layered tissues."""

import numpy as np

from voxmix.compute.jit import inline, kernel
from voxmix.model.denoise import row_span

ZERO, HALF, ONE, TWO = np.float32(0), np.float32(0.5), np.float32(1), np.float32(2)


@inline
def _clamped(value: np.float32) -> np.float32:
    return min(max(value, ZERO), ONE)


@inline
def _differences(
    image: np.ndarray, mask: np.ndarray, at: np.uint64, step: np.uint64
) -> tuple[np.float32, np.float32]:
    """First and second difference along one axis; a neighbour outside the mask repeats the voxel."""
    ahead = (image[at + step] - image[at]) * np.float32(mask[at + step])
    behind = (image[at - step] - image[at]) * np.float32(mask[at - step])
    return HALF * (ahead - behind), ahead + behind


@kernel
def unmix_planes(
    start, image, mask, steps, sharpen, dead, edge, reach, middle, inner, wall, inside, maps, labels
):
    planes, rows, columns = middle.shape
    step_0, step_1, step_2 = np.uint64(steps[0]), np.uint64(steps[1]), np.uint64(steps[2])
    corner = steps[3]
    sharp_0, sharp_1, sharp_2 = sharpen[0], sharpen[1], sharpen[2]
    row = np.empty((2, columns), np.float32)
    for z in range(planes):
        for y in range(rows):
            low, count = row_span(inside[start + z, y])
            first = np.uint64(corner + (start + z) * steps[0] + y * steps[1] + low)
            for n in range(np.uint64(count)):
                x, at = np.uint64(low) + n, first + n
                slope_0, bend_0 = _differences(image, mask, at, step_0)
                slope_1, bend_1 = _differences(image, mask, at, step_1)
                slope_2, bend_2 = _differences(image, mask, at, step_2)
                row[0, x] = image[at] - sharp_0 * bend_0 - sharp_1 * bend_1 - sharp_2 * bend_2
                row[1, x] = np.sqrt(slope_0 * slope_0 + slope_1 * slope_1 + slope_2 * slope_2)
            for x in range(np.uint64(low), np.uint64(low + count)):
                value, slope = row[0, x], row[1, x]
                grey, white = middle[z, y, x], inner[z, y, x]
                gap = grey if value < grey else white - grey
                place = min(max(ONE + (value - grey) / gap, ZERO), TWO)
                pure = np.floor(place + HALF)
                off = (place - pure) * gap
                zone = min(dead, HALF * gap)
                kept = _clamped((off * off + edge * slope * slope) / (zone * zone))
                place = pure + (place - pure) * kept
                outer_share, inner_share = max(ONE - place, ZERO), max(place - ONE, ZERO)
                direct = (
                    wall[z, y, x]
                    * _clamped(TWO * (value + reach * slope - grey) / (white - grey) - HALF)
                    * _clamped(TWO * (grey - value + reach * slope) / grey - HALF)
                )
                mixed = _clamped(value / white)
                row[0, x] = outer_share + direct * (ONE - mixed - outer_share)
                row[1, x] = inner_share + direct * (mixed - inner_share)
            for x in range(np.uint64(low), np.uint64(low + count)):
                counts = inside[start + z, y, x]
                outer_share, inner_share = row[0, x], row[1, x]
                middle_share = max(ONE - outer_share - inner_share, ZERO)
                maps[0, start + z, y, x] = outer_share * np.float32(counts)
                maps[1, start + z, y, x] = middle_share * np.float32(counts)
                maps[2, start + z, y, x] = inner_share * np.float32(counts)
                label = (
                    1
                    if outer_share > max(middle_share, inner_share)
                    else 2 + (inner_share > middle_share)
                )
                labels[start + z, y, x] = label * counts
