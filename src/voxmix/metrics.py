"""How close a segmentation or an image is to a reference.

Every function takes what was found first and the reference second, as arrays of one shape. The
image measures follow Eskicioglu and Fisher (1995), "Image quality measures and their performance".
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from voxmix.core.errors import InputError

Spacing = Sequence[float] | np.ndarray | None


def dice(found: ArrayLike, truth: ArrayLike) -> float:
    """2 |A and B| / (|A| + |B|) of two masks; 1 if both are empty."""
    first, second, shared = _sizes(found, truth)
    return 2 * shared / (first + second) if first + second else 1.0


def jaccard(found: ArrayLike, truth: ArrayLike) -> float:
    """|A and B| / |A or B| of two masks; 1 if both are empty."""
    first, second, shared = _sizes(found, truth)
    return shared / (first + second - shared) if first + second else 1.0


def volume_similarity(found: ArrayLike, truth: ArrayLike) -> float:
    """1 - abs(|A| - |B|) / (|A| + |B|) of two masks; 1 if both are empty."""
    first, second, _ = _sizes(found, truth)
    return 1 - abs(first - second) / (first + second) if first + second else 1.0


def hausdorff95(found: ArrayLike, truth: ArrayLike, spacing: Spacing = None) -> float:
    """The 95th percentile of the distances from one mask's surface to the other's.

    The larger of the two directions, in the units of `spacing`. It is 0 if both masks are empty,
    and infinite if one is.
    """
    first, second = map(_surface, _masks(found, truth))
    sizes = np.ones(first.ndim) if spacing is None else np.asarray(spacing, np.float64)
    if sizes.shape != (first.ndim,) or not np.all(sizes > 0):
        raise InputError(f"spacing must be {first.ndim} positive numbers; got {spacing}.")
    if not (first.any() and second.any()):
        return math.inf if first.any() or second.any() else 0.0
    return max(_distance95(first, second, sizes), _distance95(second, first, sizes))


def label_scores(
    found: ArrayLike, truth: ArrayLike, spacing: Spacing = None, *, distances: bool = True
) -> dict[int, dict[str, float]]:
    """The overlap measures of each label other than 0 that either image holds.

    `distances=False` leaves out the Hausdorff distance, which takes most of the time.
    """
    found, truth = _pair(found, truth)
    labels = np.union1d(found[found != 0], truth[truth != 0])
    if np.any(labels != np.round(labels)):
        raise InputError("Labels must be whole numbers. To compare intensities use image_scores.")
    table = {}
    for label in map(int, labels):
        masks = found == label, truth == label
        table[label] = {
            measure.__name__: measure(*masks) for measure in (dice, jaccard, volume_similarity)
        }
        if distances:
            table[label]["hausdorff95"] = hausdorff95(*masks, spacing)
    return table


def average_difference(found: ArrayLike, truth: ArrayLike) -> float:
    """The mean of truth - found, with its sign."""
    return float(_errors(found, truth).mean())


def mean_absolute_difference(found: ArrayLike, truth: ArrayLike) -> float:
    """The mean of |truth - found|."""
    return float(np.abs(_errors(found, truth)).mean())


def maximum_distance(found: ArrayLike, truth: ArrayLike) -> float:
    """The largest |truth - found|."""
    return float(np.abs(_errors(found, truth)).max())


def mse(found: ArrayLike, truth: ArrayLike) -> float:
    """The mean squared error."""
    return float(np.square(_errors(found, truth)).mean())


def image_fidelity(found: ArrayLike, truth: ArrayLike) -> float:
    """1 - sum (truth - found)^2 / sum truth^2."""
    return 1 - 10 ** (-snr(found, truth) / 10)


def snr(found: ArrayLike, truth: ArrayLike) -> float:
    """The mean square of the truth over the mean squared error, in dB."""
    return _decibels(float(np.square(truth, dtype=np.float64).mean()), mse(found, truth))


def psnr(found: ArrayLike, truth: ArrayLike, peak: float | None = None) -> float:
    """peak^2 over the mean squared error, in dB.

    The default peak is 255 if the truth is uint8, and otherwise its largest value.
    """
    truth = np.asarray(truth)
    if peak is None:
        peak = 255 if truth.dtype == np.uint8 else truth.max()
    return _decibels(float(peak) ** 2, mse(found, truth))


def image_scores(found: ArrayLike, truth: ArrayLike) -> dict[str, float]:
    """All the intensity measures, by name."""
    differences = (average_difference, mean_absolute_difference, maximum_distance)
    measures = (*differences, image_fidelity, mse, snr, psnr)
    return {measure.__name__: measure(found, truth) for measure in measures}


def _pair(found: ArrayLike, truth: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    found, truth = np.asarray(found), np.asarray(truth)
    if found.shape != truth.shape:
        raise InputError(f"Cannot compare arrays of shapes {found.shape} and {truth.shape}.")
    return found, truth


def _masks(found: ArrayLike, truth: ArrayLike) -> list[np.ndarray]:
    arrays = _pair(found, truth)
    for array in arrays:
        if array.dtype != bool and np.any((array != 0) & (array != array.max())):
            raise InputError(
                "A mask holds several values other than 0. "
                "Pass one class, as in `labels == 2`, or use label_scores."
            )
    return [array.astype(bool, copy=False) for array in arrays]


def _sizes(found: ArrayLike, truth: ArrayLike) -> list[int]:
    first, second = _masks(found, truth)
    return [int(np.count_nonzero(mask)) for mask in (first, second, first & second)]


def _surface(mask: np.ndarray) -> np.ndarray:
    """Voxels with a face towards the outside. A single slice has no faces through its plane."""
    interior = mask.copy(order="K")
    axes = [axis for axis, length in enumerate(mask.shape) if length > 1]
    for axis in axes:
        inner, whole = np.moveaxis(interior, axis, 0), np.moveaxis(mask, axis, 0)
        inner[1:] &= whole[:-1]
        inner[:-1] &= whole[1:]
        inner[[0, -1]] = False
    return mask & ~interior if axes else mask


def _distance95(source: np.ndarray, target: np.ndarray, spacing: np.ndarray) -> float:
    from scipy.spatial import KDTree

    tree = KDTree(np.argwhere(target) * spacing, balanced_tree=False)
    apart = tree.query(np.argwhere(source & ~target) * spacing)[0]
    return float(np.percentile(np.pad(apart, (0, int(np.sum(source & target)))), 95))


def _errors(found: ArrayLike, truth: ArrayLike) -> np.ndarray:
    found, truth = _pair(found, truth)
    return np.subtract(truth, found, dtype=np.float64)


def _decibels(signal: float, noise: float) -> float:
    if noise == 0:
        return math.inf
    return 10 * math.log10(signal / noise) if signal else -math.inf
