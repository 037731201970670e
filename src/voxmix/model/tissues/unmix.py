"""Turn intensities into fractions of three layered tissues."""

import numpy as np

from voxmix.compute.jit import inline, kernel
from voxmix.compute.threads import parallel_range
from voxmix.model.lattice import Lattice
from voxmix.model.noise import edge_widths
from voxmix.model.tissues.padded import Padded, row_span

# Plain literals would widen the kernel's arithmetic to float64.
ZERO, HALF, ONE, FOUR = np.float32(0), np.float32(0.5), np.float32(1), np.float32(4)
_EDGE_WEIGHT = np.float32(0.12)


def excess_blur(image: Padded, voxels: np.ndarray, noise: float) -> np.ndarray:
    """The share of the second difference to take off along each axis, judged at some `voxels`.

    Blur mixes the outer and the inner tissue into what looks like the middle one, so a resampled
    scan would show more GM.
    """
    widths = edge_widths(image.values, image.flat(voxels), image.strides, noise)
    shares = np.clip(0.22 * (widths - 1.1), 0, 0.35)
    # A thick slice is a blur too, though its samples are too far apart to show it.
    return shares + 0.09 * np.clip((image.sizes - 1.5) / 3.5, 0, 1) * (image.strides > 0)


def unmix(
    image: Padded, noise: float, deblur: np.ndarray, lattice: Lattice, levels: np.ndarray
) -> np.ndarray:
    """Fractions (3, *box) of a denoised image whose outer tissue reads 0.

    `levels` (2, *lattice) are those of the middle and the inner tissue.
    """
    # Denoising flattens thin sulci and gyri a little; sharpening by as much gives them back.
    restore = noise**4 / (noise**4 + 0.028**4) / np.maximum(image.sizes, image.spacing) ** 2
    outer_gain, inner_gain = 0.22, 0.2 / (1 + (noise / 0.075) ** 2)
    scatter = 0.58 * np.sqrt(noise + 1e-6)
    settings = np.array([*deblur, *restore, outer_gain, inner_gain, scatter], np.float32)
    planes = lattice.upsample_planes(levels)
    heights = np.interp(range(lattice.box[0]), lattice.positions[0], range(levels.shape[1]))
    maps = np.zeros((3, *lattice.box), np.float32)
    arrays = (image.values.ravel(), image.mask.ravel(), image.strides, image.corner, image.box_mask)
    parallel_range(_unmix_planes, len(heights), *arrays, settings, planes, heights, maps)
    return maps


def largest(maps: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The label of the largest of three fractions."""
    labels = np.empty(mask.shape, np.uint8)

    def fill(start: int, stop: int) -> None:
        outer, middle, inner = maps[:, start:stop]
        past_outer = outer < np.maximum(middle, inner)
        np.add(mask[start:stop], past_outer, out=labels[start:stop], dtype=np.uint8)
        labels[start:stop] += past_outer & (inner > middle)

    parallel_range(fill, len(mask), step=8)
    return labels


@inline
def _differences(
    image: np.ndarray, mask: np.ndarray, at: np.uint64, step: np.uint64
) -> tuple[np.float32, np.float32]:
    """First and second difference along an axis; a neighbour outside the mask repeats the voxel."""
    ahead = (image[at + step] - image[at]) * np.float32(mask[at + step])
    behind = (image[at - step] - image[at]) * np.float32(mask[at - step])
    return HALF * (ahead - behind), ahead + behind


@inline
def _share(
    distance: np.float32, gap: np.float32, push: np.float32, edge: np.float32, scatter: np.float32
) -> np.float32:
    """How much of a voxel is the tissue that lies `gap` from the middle one, given its distance."""
    share = min(distance / gap, ONE)
    # Only mixed voxels are sharpened: a pure one beside an edge would overshoot.
    share = min(max(share + FOUR * share * (ONE - share) * push / gap, ZERO), ONE)
    # Close to a pure tissue and away from edges, what is left over is noise.
    pure = np.floor(share + HALF)
    off, zone = (share - pure) * gap, min(scatter, HALF * gap)
    return pure + (share - pure) * min((off * off + _EDGE_WEIGHT * edge) / (zone * zone), ONE)


@kernel
def _unmix_planes(
    start: int,
    stop: int,
    image: np.ndarray,
    mask: np.ndarray,
    strides: np.ndarray,
    corner: int,
    box_mask: np.ndarray,
    settings: np.ndarray,
    levels: np.ndarray,
    heights: np.ndarray,
    maps: np.ndarray,
) -> None:
    _, rows, columns = box_mask.shape
    step_0, step_1, step_2 = np.uint64(strides[0]), np.uint64(strides[1]), np.uint64(strides[2])
    deblur_0, deblur_1, deblur_2, restore_0, restore_1, restore_2 = settings[:6]
    outer_gain, inner_gain, scatter = settings[6:]
    values, bends = np.empty(columns, np.float32), np.empty(columns, np.float32)
    edges = np.empty(columns, np.float32)
    for z in range(start, stop):
        below = int(heights[z])
        above, part = min(below + 1, levels.shape[1] - 1), np.float32(heights[z] - below)
        for y in range(rows):
            low, count = row_span(box_mask[z, y])
            first, last = np.uint64(low), np.uint64(low + count)
            row = np.uint64(corner + z * strides[0] + y * strides[1])
            # Three short loops vectorise; one long one does not.
            for x in range(first, last):
                slope_0, bend_0 = _differences(image, mask, row + x, step_0)
                slope_1, bend_1 = _differences(image, mask, row + x, step_1)
                slope_2, bend_2 = _differences(image, mask, row + x, step_2)
                blurred = deblur_0 * bend_0 + deblur_1 * bend_1 + deblur_2 * bend_2
                values[x] = image[row + x] - blurred
                bends[x] = restore_0 * bend_0 + restore_1 * bend_1 + restore_2 * bend_2
                edges[x] = slope_0 * slope_0 + slope_1 * slope_1 + slope_2 * slope_2
            for x in range(first, last):
                middle = (ONE - part) * levels[0, below, y, x] + part * levels[0, above, y, x]
                inner = (ONE - part) * levels[1, below, y, x] + part * levels[1, above, y, x]
                outward = values[x] < middle
                gap = middle if outward else inner - middle
                push = (outer_gain if outward else -inner_gain) * bends[x]
                share = _share(abs(values[x] - middle), gap, push, edges[x], scatter)
                values[x] = -share if outward else share
            for x in range(first, last):
                counts = np.float32(box_mask[z, y, x])
                maps[0, z, y, x] = counts * max(-values[x], ZERO)
                maps[1, z, y, x] = counts * (ONE - abs(values[x]))
                maps[2, z, y, x] = counts * max(values[x], ZERO)
