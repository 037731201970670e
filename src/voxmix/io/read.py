"""Turn what the user gives (a path, a nibabel image or an array) into a `Scan`."""

import hashlib
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

import numpy as np
from nibabel.spatialimages import SpatialImage

from voxmix.core.errors import InputError
from voxmix.core.scan import Grid, Scan
from voxmix.io.formats import geometry, neuro
from voxmix.io.formats.image import Image, require_real, require_shape
from voxmix.io.nifti import output_header

Source: TypeAlias = str | os.PathLike[str] | SpatialImage | np.ndarray | Scan

_NIFTI = (".nii", ".nii.gz", ".nii.bz2")
_NIBABEL = (".hdr", ".hdr.gz", ".mgz", ".mgh", ".mnc", ".mnc.gz", ".par")
_ITK = (".nrrd", ".nhdr", ".mha", ".mhd")
PICTURE_ENDINGS = (".png", ".tif", ".tiff", ".jpg", ".jpeg")
# In lower case. A file with one of these endings stands for one image.
IMAGE_ENDINGS = (*_NIFTI, *_NIBABEL, *_ITK, *PICTURE_ENDINGS)
# The other half of a .hdr or .par file: accepted too, but not a further image.
COMPANION_ENDINGS = (".img", ".img.gz", ".rec")
FILE_ENDINGS = (*IMAGE_ENDINGS, *COMPANION_ENDINGS)


def read_scan(
    source: Source,
    spacing: Sequence[float] | None = None,
    series: int | None = None,
    name: str = "array",
    first_volume: bool = False,
) -> Scan:
    """Read one image. `spacing` (mm) and `name` serve sources that carry none of their own.

    A 4D image is refused, but of a .nii or .nii.gz file `first_volume` takes the first.
    """
    if isinstance(source, Scan):
        return source
    if isinstance(source, np.ndarray):
        with _blaming(name):
            require_shape(source.shape)
            return _scan(Image(source, oriented=False), name, spacing)
    if isinstance(source, SpatialImage):
        name = Path(source.get_filename() or name).name
        with _blaming(name):
            return _scan(neuro.from_nibabel(source, name), name, spacing)
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"{name}: is a {type(source).__name__}; give a path, a nibabel image or a NumPy array."
        )
    path = Path(source).expanduser()
    with _blaming(str(path)):
        if not path.is_dir() and not is_dicom(path):
            return _read_file(path, path.name, spacing, first_volume)
        from voxmix.io.formats.dicom import converted

        with converted(path, series) as (number, file):
            return _read_file(file, f"series {number}", spacing)


def is_dicom(file: Path) -> bool:
    """DICOM files often have no ending, so those that have no other format's are looked into."""
    name = file.name.lower()
    if name.endswith(IMAGE_ENDINGS):
        return False
    with file.open("rb") as stream:
        return name.endswith((".dcm", ".ima")) or stream.read(132)[128:] == b"DICM"


def _read_file(
    path: Path, name: str, spacing: Sequence[float] | None, first_volume: bool = False
) -> Scan:
    if path.stat().st_size == 0:
        raise InputError("is an empty file.")
    ending = path.name.lower()
    if ending.endswith(_NIFTI):
        image = neuro.read_nifti(path, name, first_volume)
    elif ending.endswith(_NIBABEL + COMPANION_ENDINGS):
        image = neuro.read_other(path, name)
    elif ending.endswith(_ITK):
        from voxmix.io.formats.itk import read_itk

        image = read_itk(path)
    elif ending.endswith(PICTURE_ENDINGS):
        from voxmix.io.formats.pictures import read_picture

        image = read_picture(path)
    else:
        raise InputError(f"is in an unknown format. Give DICOM, or {' '.join(IMAGE_ENDINGS)}.")
    return _scan(image, name, spacing, _sha256(image.files or (path,)))


def _scan(
    image: Image, name: str, spacing: Sequence[float] | None, sha256: str | None = None
) -> Scan:
    data = _plain_numbers(image.data)
    ndim = min(data.ndim, 3)
    data = data.reshape((*data.shape, 1)[:3], order="A")
    affine = np.eye(4) if image.affine is None else geometry.completed(image.affine, data.shape)
    if not image.oriented and image.header is None:
        affine = affine @ geometry.spacing_affine(spacing, ndim)
    elif spacing is not None:
        logging.getLogger("voxmix").warning("%s: has its own voxel size; spacing is ignored.", name)
    geometry.require_sound(affine)
    header = image.header
    if header is not None:  # keep its geometry and drop its free text
        header = output_header(Grid(data.shape, affine, header), data.dtype)
    return Scan(name, data, Grid(data.shape, affine, header, ndim, image.oriented), sha256)


def _plain_numbers(data: np.ndarray) -> np.ndarray:
    """A base-class array of a type that compiled code can take. Masked voxels become NaN."""
    require_real(data.dtype)
    if hasattr(data, "filled") and np.ma.is_masked(data):
        data = data.astype(np.result_type(data, np.float32)).filled(np.nan)  # type: ignore[attr-defined]
    substitutes = {"?": np.uint8, "e": np.float32, "g": np.float64}
    return np.asarray(data, substitutes.get(data.dtype.char, data.dtype.newbyteorder("=")))


def _sha256(files: Sequence[Path]) -> str:
    digest = hashlib.sha256()
    for file in files:
        with file.open("rb") as stream:
            hashlib.file_digest(stream, lambda: digest)
    return digest.hexdigest()


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    """Name the input in any error. The libraries raise every kind of exception on a bad file."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except FileNotFoundError as error:
        alone = error.filename in (None, name)
        found = "no such file or folder" if alone else f"needs {error.filename}, which is missing"
        raise InputError(f"{name}: {found}.") from None
    except PermissionError as error:
        raise InputError(f"{name}: cannot be read: {error.strerror}.") from None
    except MemoryError:
        raise InputError(f"{name}: does not fit in memory. Crop it, or allow more.") from None
    except Exception as error:
        cause = (str(error).strip() or type(error).__name__).splitlines()[-1][:120]
        raise InputError(
            f"{name}: is truncated or corrupt ({cause}). Copy or export it again."
        ) from error
