"""The voxels of a stripped scan that are not its constant background."""

import numpy as np


def background_value(data: np.ndarray) -> float:
    """The value that most of the image's corners hold; NaN counts as one value."""
    corners = data[np.ix_(*[[0, -1]] * data.ndim)]
    values, counts = np.unique(corners, return_counts=True)
    return float(values[counts.argmax()])


def foreground(data: np.ndarray) -> np.ndarray:
    return (data != data.dtype.type(background_value(data))) & np.isfinite(data)
