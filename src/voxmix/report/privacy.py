"""Keep faces out of pictures.

A brain mask and a margin show no face. A loose mask, or generic mode on a whole head, would: then
only the inside of the cranium is drawn.
"""

from collections.abc import Sequence

import numpy as np

from voxmix.model.filters import depth

MARGIN_MM = 4
_CELL_MM = 4.0
_AIR = 0.1  # of the range of intensities
_LARGEST_BRAIN_ML = 2300
_LARGEST_HEAD_MM = 320
_UNDER_SKIN_MM = 12
_NEARLY_DEEPEST = 0.85


def with_margin(region: np.ndarray, spacing: Sequence[float]) -> np.ndarray:
    """The region grown by `MARGIN_MM`, a millimetre at a time so that corners are cut."""
    for reached in range(MARGIN_MM):
        grown = region.copy()
        for axis, size in enumerate(spacing):
            if shift := int((reached + 1) / size) - int(reached / size):
                before, after = np.moveaxis(region, axis, 0), np.moveaxis(grown, axis, 0)
                after[shift:] |= before[:-shift]
                after[:-shift] |= before[shift:]
        region = grown
    return region


def cranium(
    values: np.ndarray, region: np.ndarray, spacing: Sequence[float], brain: bool
) -> np.ndarray | None:
    """The voxels that may be drawn if the region holds a whole head, and otherwise None."""
    steps = [max(1, round(_CELL_MM / size)) for size in spacing]
    cell = np.multiply(steps, spacing)
    coarse, inside = (array[:: steps[0], :: steps[1], :: steps[2]] for array in (values, region))
    if min(coarse.shape) == 1 or not inside.any():
        return None
    dark, bright = np.quantile(coarse[inside], [0.01, 0.98])
    body = _filled(inside & (coarse > dark + _AIR * (bright - dark)))
    if body.sum() * cell.prod() / 1000 < _LARGEST_BRAIN_ML:
        return None
    longest = (np.ptp(np.argwhere(body), axis=0) * cell).max()
    if not brain and (longest > _LARGEST_HEAD_MM or body.mean() > 0.95):
        return None
    core = _core(body, cell)
    return core[
        np.ix_(*(np.arange(n) // step for n, step in zip(values.shape, steps, strict=True)))
    ]


def _filled(body: np.ndarray) -> np.ndarray:
    """With the voxels that lie between parts of the body along two axes, such as bone."""
    between = [
        np.maximum.accumulate(body, axis)
        & np.flip(np.maximum.accumulate(np.flip(body, axis), axis), axis)
        for axis in range(3)
    ]
    return np.sum(between, axis=0) >= 2


def _core(body: np.ndarray, cell: np.ndarray) -> np.ndarray:
    """The largest balls in a head lie in its cranium, and are too round to follow a face."""
    depths = depth(body, cell, _LARGEST_HEAD_MM / 3)
    radius = _NEARLY_DEEPEST * depths.max()
    reach = max(radius - _UNDER_SKIN_MM, cell.min())
    margins = np.ceil(reach / cell).astype(int)  # `depth` takes the box's sides for centres too
    others = np.pad(depths < radius, np.c_[margins, margins], constant_values=True)
    near = depth(others, cell, reach + 1) < reach
    return near[tuple(slice(margin, -margin) for margin in margins)]
