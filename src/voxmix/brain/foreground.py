"""The voxels of a stripped scan that are not its constant background."""

import numpy as np

from voxmix.compute.threads import parallel_planes


def background_value(data: np.ndarray) -> float | None:
    """The value that most of the image's corners hold, if there is one. It may be NaN."""
    corners = data[np.ix_(*([0, -1] if length > 1 else [0] for length in data.shape))]
    values, counts = np.unique(corners, return_counts=True)
    return float(values[counts.argmax()]) if counts.max() >= max(2, corners.size / 2) else None


def foreground(data: np.ndarray) -> np.ndarray:
    """All but the background and NaN. Negative and infinite values count."""
    mask, background = np.empty_like(data, bool), data.dtype.type(background_value(data) or 0)

    def mark(out: np.ndarray, values: np.ndarray) -> None:
        np.not_equal(values, background, out=out)
        out &= values == values

    parallel_planes(mark, mask, data)
    return mask
