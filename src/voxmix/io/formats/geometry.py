"""Decide where an image's voxels lie."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from voxmix.core.errors import InputError

_MM_PER_NIFTI_UNIT = {1: 1000.0, 3: 0.001}  # metres and microns; anything else counts as mm
_LARGEST_VOXEL_MM = 100


def nifti_geometry(header: Any, name: str) -> tuple[np.ndarray, bool]:
    """The affine in millimetres, and whether it tells left from right and up from down."""
    warn = logging.getLogger("voxmix").warning
    shape = header.get_data_shape()
    to_mm = np.diag([_MM_PER_NIFTI_UNIT.get(int(header["xyzt_units"]) & 0b111, 1.0)] * 3 + [1])
    forms = {"sform": header.get_sform(coded=True)[0], "qform": _qform(header)}
    coded = {key: completed(to_mm @ form, shape) for key, form in forms.items() if form is not None}
    if not coded:
        warn("%s: has neither sform nor qform; its orientation is taken as unknown.", name)
        return to_mm @ header.get_base_affine(), False
    chosen = next((key for key, form in coded.items() if _spans_space(form)), next(iter(coded)))
    if not all(np.allclose(form, coded[chosen], atol=0.01) for form in coded.values()):
        warn("%s: its sform and qform disagree; using the %s.", name, chosen)
    return coded[chosen], True


def _qform(header: Any) -> np.ndarray | None:
    try:
        return header.get_qform(coded=True)[0]
    except ValueError:  # its quaternion is no rotation
        return None


def completed(affine: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """A single slice needs no thickness, and some writers leave it 0: make that 1 mm."""
    affine = np.array(affine, np.float64)
    for axis, length in enumerate([*shape, 1][:3]):
        normal = np.cross(affine[:3, (axis + 1) % 3], affine[:3, (axis + 2) % 3])
        if length == 1 and not affine[:3, axis].any() and normal.any():
            affine[:3, axis] = normal / np.linalg.norm(normal)
    return affine


def require_sound(affine: np.ndarray) -> None:
    if not _spans_space(affine):
        raise InputError(
            "has a singular or non-finite affine, so its voxels have no size. Repair its header."
        )
    if (size := np.linalg.norm(affine[:3, :3], axis=0).min()) > _LARGEST_VOXEL_MM:
        raise InputError(f"has voxels {size:g} mm wide. Check its units and voxel size.")


def _spans_space(affine: np.ndarray) -> bool:
    if not np.isfinite(affine).all():
        return False
    axes = affine[:3, :3]
    return bool(abs(np.linalg.det(axes)) > 1e-3 * np.linalg.norm(axes, axis=0).prod())


def spacing_affine(spacing: Sequence[float] | None, ndim: int) -> np.ndarray:
    """The affine that scales the axes of an array."""
    try:
        sizes = np.array((1, 1, 1) if spacing is None else spacing, np.float64)
    except (TypeError, ValueError):
        sizes = np.empty(0)
    if sizes.shape not in ((ndim,), (3,)) or not (np.isfinite(sizes) & (sizes > 0)).all():
        raise InputError(f"needs a spacing of {ndim} positive sizes in mm; got {spacing!r}.")
    return np.diag(np.r_[sizes, 1, 1][:4])
