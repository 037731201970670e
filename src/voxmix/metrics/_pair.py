import numpy as np
from numpy.typing import ArrayLike

from voxmix.core.errors import InputError


def pair(found: ArrayLike, truth: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    found, truth = np.asarray(found), np.asarray(truth)
    if found.shape != truth.shape:
        raise InputError(f"Cannot compare arrays of shapes {found.shape} and {truth.shape}.")
    return found, truth
