"""Remove noise without moving edges, by averaging over pairs of opposite neighbours.

This is non-local means with a guide image in place of patches (after Manjon et al. 2012). On the
ramp between two tissues few neighbours resemble a voxel, but the mean of two opposite ones often
does. So a pair counts by how straight the guide runs through it.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from voxmix.compute.jit import inline, kernel
from voxmix.compute.threads import parallel_range
from voxmix.model.filters import blur

MARGIN = 4  # voxels that an image needs around its mask, along each axis longer than 1
_RUN = 16  # rows are rounded up to whole vectors, since a scalar remainder costs more than the rest
K = dict(gs=0.7, a=0.09, b0=0.007, b1=0.25, f0=0.0075, f1=0.02, c0=0.55)


def denoise(
    image: np.ndarray, mask: np.ndarray, spacing: Sequence[float], noise: float
) -> np.ndarray:
    """Smooth a float32 image whose tissues span about 0 to 1, with white noise of s.d. `noise`.

    Voxels outside the mask come back as 0.
    """
    noise = max(noise, 1e-4)
    sizes = relative_sizes(image.shape, spacing)
    steps, gains = pairs(sizes, falloff=min(K["f0"] / (noise + K["f1"]), 0.3))
    offsets = steps @ (np.array(image.strides) // image.itemsize)
    guide = blur(image, K["gs"] / sizes)
    bend, slope = np.float32(np.array([K["a"], K["b0"] + K["b1"] * min(noise, 0.2)]) / noise**2)
    smoothed = np.zeros(image.shape, np.float32)
    arguments = (
        image.ravel(),
        guide.ravel(),
        mask,
        offsets,
        gains,
        bend,
        slope,
        np.float32(K["c0"]),
    )
    parallel_range(_average_pairs, len(image), *arguments, smoothed.ravel(), step=2)
    return smoothed


def relative_sizes(shape: tuple[int, ...], spacing: Sequence[float]) -> np.ndarray:
    """Voxel sizes as multiples of the finest; infinite across a lone slice."""
    sizes = np.where(np.array(shape) > 1, spacing, np.inf)
    return sizes / sizes.min()


def pairs(sizes: np.ndarray, falloff: float) -> tuple[np.ndarray, np.ndarray]:
    """One step of each pair of opposite neighbours worth visiting, and the root of its weight."""
    ranges = (range(1 - MARGIN, MARGIN) if size < np.inf else [0] for size in sizes)
    steps = np.array([step for step in itertools.product(*ranges) if step > (0, 0, 0)])
    squared = np.square(steps * np.minimum(sizes, 1e3)).sum(axis=1)
    near = squared <= min(0.65 / falloff, 10.5)
    return steps[near], np.exp(-falloff * squared[near]).astype(np.float32)


@inline
def row_span(row: np.ndarray) -> tuple[int, int]:
    """The first voxel of a row of a mask, and how many follow up to its last."""
    low, high = 0, len(row)
    while low < high and not row[low]:
        low += 1
    while low < high and not row[high - 1]:
        high -= 1
    return low, high - low


@kernel
def _average_pairs(
    start: int,
    stop: int,
    image: np.ndarray,
    guide: np.ndarray,
    mask: np.ndarray,
    offsets: np.ndarray,
    gains: np.ndarray,
    bend_cost: np.float32,
    slope_cost: np.float32,
    own: np.float32,
    out: np.ndarray,
) -> None:
    _, rows, columns = mask.shape
    sums = np.empty(columns + _RUN, np.float32)
    weights = np.empty(columns + _RUN, np.float32)
    for z in range(start, stop):
        for y in range(rows):
            low, count = row_span(mask[z, y])
            first = (z * rows + y) * columns + low
            here, run = np.uint64(first), np.uint64((count + _RUN - 1) // _RUN * _RUN)
            for x in range(run):
                sums[x], weights[x] = own * image[here + x], own
            for pair in range(len(offsets) if count else 0):
                ahead, behind = np.uint64(first + offsets[pair]), np.uint64(first - offsets[pair])
                gain = gains[pair]
                for x in range(run):
                    bend = guide[ahead + x] + guide[behind + x] - guide[here + x] - guide[here + x]
                    slope = guide[ahead + x] - guide[behind + x]
                    weight = gain - bend_cost * bend * bend - slope_cost * slope * slope
                    weight = max(weight, np.float32(0))
                    weight *= weight
                    weight *= weight
                    sums[x] += weight * (image[ahead + x] + image[behind + x])
                    weights[x] += weight + weight
            for x in range(np.uint64(count)):
                out[here + x] = sums[x] / weights[x] * np.float32(mask[z, y, np.uint64(low) + x])
