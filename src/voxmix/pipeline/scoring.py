"""Score one image against a reference, as labels or as intensities."""

from typing import Any, Literal

import numpy as np

from voxmix import metrics
from voxmix.core.errors import InputError
from voxmix.core.scan import Scan
from voxmix.pipeline.align import on_grid

Kind = Literal["labels", "images"]
MOST_GUESSED_LABELS = 32
MOST_LABELS = 1024
_ROUNDING = 0.02  # labels stored with a scale factor come back this far from whole numbers


def score(
    found: Scan, truth: Scan, mask: Scan | None = None, kind: Kind | None = None
) -> dict[str, Any]:
    """The scores by name. Without `kind`, a few whole numbers are taken for labels."""
    names, arrays = (found.name, truth.name), [on_grid(found, truth.grid), truth.data]
    inside = np.ones(truth.grid.shape, bool)
    if mask and not (inside := on_grid(mask, truth.grid) > 0).any():
        raise InputError(f"{mask.name}: the mask is empty.")
    most = MOST_LABELS if kind else MOST_GUESSED_LABELS
    labels = [None if kind == "images" else as_labels(array, most) for array in arrays]
    if kind != "labels" and labels[0] is None and labels[1] is None:
        return {"kind": "images", **_image_scores(names, [array[inside] for array in arrays])}
    if labels[0] is None or labels[1] is None:
        raise InputError(
            f"{names[labels[0] is not None]}: does not hold labels (at most {most} whole numbers). "
            "Give two label images, or say what these are with --as labels or --as images."
        )
    classes = metrics.label_scores(labels[0] * inside, labels[1] * inside, truth.grid.spacing)
    if not classes:
        raise InputError(f"{' and '.join(names)}: hold no label other than 0.")
    rows = list(classes.values())
    mean = {measure: float(np.mean([row[measure] for row in rows])) for measure in rows[0]}
    return {"kind": "labels", "classes": classes, "mean": mean}


def as_labels(array: np.ndarray, most: int) -> np.ndarray | None:
    """The array as integers, if it holds at most `most` whole numbers besides 0 and NaN."""
    array = np.nan_to_num(array)
    values = np.unique(array[array != 0]).astype(np.float64)
    whole = np.unique(np.round(values))
    if len(whole) > most or np.any(np.abs(values - np.round(values)) > _ROUNDING):
        return None
    if len(values) > 2 * len(whole) or np.any(np.abs(whole) >= 2**31):  # intensities of any scale
        return None
    return np.round(array).astype(np.int32) if array.dtype.kind == "f" else array


def _image_scores(names: tuple[str, str], values: list[np.ndarray]) -> dict[str, float]:
    for name, array in zip(names, values, strict=True):
        if count := np.count_nonzero(~np.isfinite(array)):
            raise InputError(f"{name}: has {count} NaN or infinite voxels. Give a --mask.")
    return metrics.image_scores(*values)
