"""Smoothing and distances on boxes of voxels."""

import math
from collections.abc import Sequence

import numpy as np

from voxmix.compute.device import on_gpu
from voxmix.compute.jit import inline, kernel
from voxmix.compute.threads import parallel_range


def gaussian_taps(sigma: float) -> np.ndarray:
    """A Gaussian of `sigma` voxels, cut at 2.5 sigma and summing to 1."""
    radius = int(2.5 * sigma + 0.5)
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / max(sigma, 1e-3)) ** 2)
    return taps / taps.sum()


def blur(image: np.ndarray, sigmas: Sequence[float] | np.ndarray) -> np.ndarray:
    """Gaussian blur by `sigmas` voxels along each axis; edge voxels repeat beyond the box."""
    return separable_filter(image, [gaussian_taps(sigma) for sigma in sigmas])


def separable_filter(image: np.ndarray, taps: Sequence[np.ndarray]) -> np.ndarray:
    """Correlate with centred `taps` along each of three axes; edge voxels repeat. Gives float32."""
    image = image.astype(np.float32, order="C", copy=False)
    taps = [weights.astype(np.float32) for weights in taps]
    if on_gpu(image):
        from voxmix.compute import cuda

        return cuda.separable_filter(image, taps)
    filtered = np.empty_like(image)
    parallel_range(_filter_planes, len(image), image, *taps, filtered)
    return filtered


@kernel
def _filter_planes(
    start: int,
    stop: int,
    image: np.ndarray,
    taps_0: np.ndarray,
    taps_1: np.ndarray,
    taps_2: np.ndarray,
    out: np.ndarray,
) -> None:
    planes, rows, columns = image.shape
    margin = len(taps_2) // 2
    plane = np.empty(rows * columns, np.float32)
    row = np.empty(columns + 2 * margin, np.float32)
    source, target = image.ravel(), out.ravel()
    for z in range(start, stop):
        for tap in range(len(taps_0)):
            other = min(max(z + tap - len(taps_0) // 2, 0), planes - 1)
            _accumulate(plane, 0, source, other * len(plane), len(plane), taps_0, tap)
        for y in range(rows):
            for tap in range(len(taps_1)):
                other = min(max(y + tap - len(taps_1) // 2, 0), rows - 1)
                _accumulate(row, margin, plane, other * columns, columns, taps_1, tap)
            for x in range(margin):
                row[x] = row[margin]
                row[margin + columns + x] = row[margin + columns - 1]
            for tap in range(len(taps_2)):
                _accumulate(target, (z * rows + y) * columns, row, tap, columns, taps_2, tap)


@inline
def _accumulate(
    total: np.ndarray,
    at: int,
    values: np.ndarray,
    start: int,
    count: int,
    taps: np.ndarray,
    tap: int,
) -> None:
    """Add one tap's share to a run of `total`, which the first tap overwrites."""
    weight = taps[tap]
    for x in range(np.uint64(count)):  # unsigned indices let the loop vectorise
        before = total[np.uint64(at) + x] if tap else np.float32(0)
        total[np.uint64(at) + x] = before + weight * values[np.uint64(start) + x]


def enclosed(mask: np.ndarray, axis: int) -> np.ndarray:
    """The voxels from the first to the last of `mask` on each line along `axis`."""
    after_first = np.logical_or.accumulate(mask, axis)
    return after_first & np.flip(np.logical_or.accumulate(np.flip(mask, axis), axis), axis)


def depth(mask: np.ndarray, spacing: Sequence[float] | np.ndarray, limit: float) -> np.ndarray:
    """Millimetres from each voxel to the nearest one outside `mask`, up to `limit`.

    Only voxels of the box count. Meant for coarse grids: the cost grows with `limit` in voxels.
    """
    squared = mask * np.float32(limit**2)
    for axis, size in enumerate(spacing):
        before = np.ascontiguousarray(np.moveaxis(squared, axis, 0))
        after = before.copy()
        for shift in range(1, min(math.ceil(limit / size), len(before))):
            cost = np.float32((shift * size) ** 2)
            np.minimum(after[shift:], before[:-shift] + cost, out=after[shift:])
            np.minimum(after[:-shift], before[shift:] + cost, out=after[:-shift])
        squared = np.moveaxis(after, 0, axis)
    return np.sqrt(squared, order="C")
