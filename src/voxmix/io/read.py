"""Turn what the user gives (a path, a nibabel image or an array) into a `Scan`."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

import nibabel
import numpy as np
from nibabel.spatialimages import SpatialImage

from voxmix.core.errors import InputError
from voxmix.core.scan import Grid, Scan

Source: TypeAlias = str | os.PathLike[str] | SpatialImage | np.ndarray


def read_scan(
    source: Source,
    spacing: Sequence[float] | None = None,
    series: int | None = None,
    name: str = "array",
) -> Scan:
    """Read one image. `spacing` (mm) and `name` serve sources that carry none of their own."""
    if isinstance(source, np.ndarray):
        sizes = [*(spacing or ()), 1, 1, 1][:3]
        data = _three_axes(source, name)
        affine = np.diag([*sizes, 1.0])
        return Scan(name, data, Grid(data.shape, affine, None, min(source.ndim, 3), oriented=False))
    digest = None
    if not isinstance(source, SpatialImage):
        path = Path(source)
        if not path.exists():
            raise InputError(f"{path}: no such file.")
        name, digest = path.name, hashlib.sha256(path.read_bytes()).hexdigest()
        source = nibabel.load(path)
    data = _three_axes(np.asanyarray(source.dataobj), name)
    header = source.header if isinstance(source, nibabel.Nifti1Pair) else None
    return Scan(name, data, Grid(data.shape, source.affine, header, min(source.ndim, 3)), digest)


def _three_axes(data: np.ndarray, name: str) -> np.ndarray:
    if data.ndim < 2 or any(length > 1 for length in data.shape[3:]):
        raise InputError(f"{name}: has shape {data.shape}; give one 2D or 3D image.")
    return data.reshape((*data.shape, 1)[:3], order="A")
