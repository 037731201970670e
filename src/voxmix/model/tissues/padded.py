"""An image with a margin of zeros, so that kernels can look at neighbours unchecked."""

from collections.abc import Sequence

import numpy as np

from voxmix.compute.jit import inline

MARGIN = 4


class Padded:
    def __init__(self, mask: np.ndarray, spacing: Sequence[float]) -> None:
        extended = np.array(mask.shape) > 1
        margins = MARGIN * extended
        self.box_mask = mask
        self.mask = np.pad(mask, np.column_stack([margins, margins]))
        self.values = np.zeros(self.mask.shape, np.float32)
        self.box = tuple(slice(at, at + n) for at, n in zip(margins, mask.shape, strict=True))
        self.strides = np.array(self.mask.strides) * extended  # in voxels; 0 across a lone slice
        self.corner = int(self.strides @ margins)  # flat index of the box's first voxel
        self.spacing = np.where(extended, spacing, np.inf)
        self.sizes = self.spacing / self.spacing.min()

    def flat(self, voxels: np.ndarray) -> np.ndarray:
        """Flat indices into the box as flat indices into the padded arrays."""
        return self.corner + self.strides @ np.unravel_index(voxels, self.box_mask.shape)


@inline
def row_span(row: np.ndarray) -> tuple[int, int]:
    """The first voxel of a row of a mask, and how many follow up to its last."""
    low, high = 0, len(row)
    while low < high and not row[low]:
        low += 1
    while low < high and not row[high - 1]:
        high -= 1
    return low, high - low
