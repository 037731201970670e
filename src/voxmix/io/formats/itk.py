"""NRRD and MetaImage, through SimpleITK."""

import math
import re
from pathlib import Path

import numpy as np
import SimpleITK
from isal import isal_zlib

from voxmix.core.errors import InputError
from voxmix.io.formats.image import DEFLATE_RATIO, Image, require_bytes, require_shape

_LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
_HEADER_BYTES = 2**16
_ZLIB_OR_GZIP = 47
_DATA_FILE = re.compile(rb"^(?:ElementDataFile *=|data ?file:) *(.+?) *\r?(?:\n|\Z)", re.MULTILINE)
_COMPRESSED = re.compile(rb"^(?:CompressedData *= *t|encoding: *gz)", re.MULTILINE | re.IGNORECASE)


def read_itk(path: Path) -> Image:
    text, stored = _header_text(path), voxel_file(path)
    stored_bytes = stored.stat().st_size
    reader = SimpleITK.ImageFileReader()
    nrrd = text.startswith(b"NRRD")
    reader.SetImageIO("NrrdImageIO" if nrrd else "MetaImageIO")
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    shape, rank = reader.GetSize(), reader.GetDimension()
    require_shape(shape)
    if (components := reader.GetNumberOfComponents()) > 1:
        raise InputError(
            f"has {components} values in each voxel (colour, complex or 4D data); give it one."
        )
    compressed = _COMPRESSED.search(text)
    require_bytes(math.prod(shape), stored_bytes * (DEFLATE_RATIO if compressed else 1))
    if compressed and not nrrd:  # ITK would return what it could inflate, without an error
        local = _DATA_FILE.search(text) if stored == path else None
        isal_zlib.decompress(stored.read_bytes()[local.end() if local else 0 :], _ZLIB_OR_GZIP)
    axes = np.reshape(reader.GetDirection(), (rank, rank)) * reader.GetSpacing()
    spatial = min(rank, 3)
    affine = np.eye(4)
    affine[:spatial, :spatial] = axes[:3, :3]
    affine[:spatial, 3] = reader.GetOrigin()[:3]
    data = SimpleITK.GetArrayFromImage(reader.Execute()).T
    return Image(data, _LPS_TO_RAS @ affine, files=tuple(dict.fromkeys((path, stored))))


def _header_text(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEADER_BYTES)


def voxel_file(path: Path) -> Path:
    """The file that holds the voxels: `path` itself, or the one that its header names."""
    found = _DATA_FILE.search(_header_text(path))
    if not found or found[1].upper() == b"LOCAL":
        return path
    if found[1].startswith(b"LIST") or b"%" in found[1]:
        raise InputError("keeps its voxels in a list of files; save it as one file.")
    return path.parent / found[1].decode()
