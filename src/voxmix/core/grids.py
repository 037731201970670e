"""Images and masks that lie on another's grid, whatever the order of their axes."""

import numpy as np
from nibabel.affines import apply_affine

from voxmix.core.errors import InputError
from voxmix.core.frame import Frame
from voxmix.core.scan import Grid, Scan

_TOLERANCE_VOXELS = 0.01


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


def marked_voxels(scan: Scan, grid: Grid) -> np.ndarray:
    """A mask of any type as booleans: non-zero labels, or probabilities over a half."""
    data = on_grid(scan, grid)
    if data.dtype.kind != "f":
        return data > 0
    return data > 0.5 * min(float(np.fmax.reduce(data, axis=None, initial=0)), 1)


def same_voxels(scan: Scan, grid: Grid) -> np.ndarray | None:
    """The scan's data in the axis order of `grid`, or None if its voxels lie elsewhere."""
    if not (scan.grid.oriented and grid.oriented):
        return scan.data if scan.grid.shape == grid.shape else None
    own, target = Frame.whole(scan.grid), Frame.whole(grid)
    if own.box != target.box:
        return None
    corners = own.corners
    shift = apply_affine(np.linalg.solve(target.affine, own.affine), corners) - corners
    if np.abs(shift).max() > _TOLERANCE_VOXELS:
        return None
    flips = tuple(slice(None, None, step) for step in target.steps)
    return own.view(scan.data)[flips].transpose(np.argsort(target.axes))
