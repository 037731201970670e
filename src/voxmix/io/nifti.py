"""Write NIfTI files that repeat the input's geometry and nothing else of its header."""

from pathlib import Path

import nibabel
import numpy as np
from isal import igzip

from voxmix.core.scan import Grid

# An allow-list, so that no free text of the input reaches an output.
_GEOMETRY = (
    *("qform_code", "quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
    *("sform_code", "srow_x", "srow_y", "srow_z"),
)
_NIFTI1_LONGEST_AXIS = 32767
# ISA-L's level 0 still compresses. At levels 1 and 2 the same data now and then give other bytes.
_GZIP_LEVEL = 0


def output_header(grid: Grid, shape: tuple[int, ...], dtype: np.dtype) -> nibabel.Nifti1Header:
    wide = isinstance(grid.header, nibabel.Nifti2Header) or max(shape) > _NIFTI1_LONGEST_AXIS
    header = nibabel.Nifti2Header() if wide else nibabel.Nifti1Header()
    header.set_data_shape(shape)
    header.set_data_dtype(dtype)
    if grid.header is None:
        header.set_qform(grid.affine, "aligned")
        header.set_sform(grid.affine, "aligned")
        header.set_xyzt_units("mm")
    else:
        for key in _GEOMETRY:
            header[key] = grid.header[key]
        header["pixdim"][:4] = grid.header["pixdim"][:4]
        header["xyzt_units"] = grid.header["xyzt_units"] & 0b111  # the bits for space
    header.set_slope_inter(1, 0)
    return header


def write_nifti(path: Path, array: np.ndarray, grid: Grid) -> None:
    """Write `.nii.gz`. The same array gives the same bytes."""
    if array.dtype == bool:
        array = array.view(np.uint8)
    header = output_header(grid, array.shape, array.dtype)
    with (
        path.open("wb") as file,
        igzip.IGzipFile("", "wb", compresslevel=_GZIP_LEVEL, fileobj=file, mtime=0) as stream,
    ):
        header.write_to(stream)
        for plane in np.atleast_3d(array).T:
            stream.write(np.ascontiguousarray(plane))
