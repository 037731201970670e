"""Bring images onto the grid of the outputs."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from voxmix.core.errors import InputError
from voxmix.core.frame import Frame
from voxmix.core.scan import Grid, Scan

_TOLERANCE_VOXELS = 0.01


@dataclass(frozen=True, eq=False)
class Aligned:
    """A contrast on the output grid, NaN where it has no data."""

    scan: Scan
    transform: np.ndarray | None = None  # rigid, output RAS to the input's RAS, if it was moved


def finest(scans: Sequence[Scan]) -> Scan:
    """The scan whose grid the outputs get; the first on a tie."""
    smallest = min(scan.grid.voxel_ml for scan in scans)
    return next(scan for scan in scans if scan.grid.voxel_ml < smallest * 1.001)


def align_contrasts(scans: Sequence[Scan], reference: Scan, mask: np.ndarray) -> list[Aligned]:
    """Each scan on the grid of `reference`, where `mask` marks what will be segmented."""
    grid = reference.grid
    return [Aligned(Scan(scan.name, on_grid(scan, grid), grid, scan.sha256)) for scan in scans]


def on_grid(scan: Scan, grid: Grid) -> np.ndarray:
    """The data of a scan that lies on `grid` already, but perhaps in another axis order."""
    data = same_voxels(scan, grid)
    if data is None:
        alike = scan.grid.describe() == grid.describe()
        found = "placed elsewhere in space" if alike else scan.grid.describe()
        raise InputError(
            f"{scan.name}: is on another grid ({found}) than the image ({grid.describe()}). "
            "Resample it to the image's grid."
        )
    return data


def same_voxels(scan: Scan, grid: Grid) -> np.ndarray | None:
    """The scan's data in the axis order of `grid`, or None if its voxels lie elsewhere."""
    if not (scan.grid.oriented and grid.oriented):
        return scan.data if scan.grid.shape == grid.shape else None
    own, target = Frame.whole(scan.grid), Frame.whole(grid)
    if own.box != target.box:
        return None
    corners = np.array([*itertools.product(*((0, span.stop - 1) for span in own.box), [1])]).T
    shift = np.linalg.solve(target.affine, own.affine @ corners) - corners
    if np.abs(shift).max() > _TOLERANCE_VOXELS:
        return None
    flips = tuple(slice(None, None, step) for step in target.steps)
    return own.view(scan.data)[flips].transpose(np.argsort(target.axes))
