"""Short digests that tell whether a scan's inputs are those of an earlier run."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from voxmix.cohort.entry import Sources
from voxmix.core.errors import InputError
from voxmix.io.read import COMPANION_ENDINGS, FILE_ENDINGS, is_dicom

_IN_SEVERAL_FILES = (".hdr", ".hdr.gz", ".par", *COMPANION_ENDINGS)
_DETACHED_HEADERS = (".mhd", ".nhdr")
_HEADER_BYTES = 2**14


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]


def origin(sources: Sources) -> str:
    """Where the scan lies. A link is a scan of its own: DataLad links equal files to one place."""
    first = [(os.path.realpath(path.parent), path.name) for path in sources.images[:1]]
    return digest([first, sources.options.get("series")])


def stamp(sources: Sources) -> str:
    """Changes whenever a file may have, and reads none. No program can set the ctime back."""
    found = map(Path.stat, _files(sources))
    return digest([(item.st_size, item.st_mtime_ns, item.st_ctime_ns) for item in found])


def content(sources: Sources) -> str:
    """Stays the same when files are touched, copied or moved."""
    hashes = []
    for file in _files(sources):
        with file.open("rb") as stream:
            hashes.append((file.name, hashlib.file_digest(stream, "sha256").hexdigest()))
    return digest(hashes)


def dicom_header(sources: Sources) -> str | None:
    """Of the first file, whose UIDs no other scan has. It reads little, and survives a move."""
    path = sources.images[0]
    files = [path] if _readable(path) and path.is_file() else _files(Sources((path,)))
    for file in filter(is_dicom, files):
        with file.open("rb") as stream:
            return digest([stream.read(_HEADER_BYTES).hex(), sources.options.get("series")])
    return None


def stem(path: Path) -> str:
    """The name without its format's ending."""
    name = path.name
    endings = (end for end in FILE_ENDINGS if name.lower().endswith(end))
    return name[: len(name) - len(next(endings, ""))]


def _files(sources: Sources) -> Iterator[Path]:
    """Those that cannot be read are left for the reader to complain about."""
    for path in filter(_readable, sources.paths):
        yield from (file for file in _parts(path) if _readable(file) and file.is_file())


def _readable(path: Path) -> bool:
    return os.access(path, os.R_OK)


def _parts(path: Path) -> list[Path]:
    name = path.name.lower()
    if path.is_dir():
        return sorted(path.rglob("*"))
    if name.endswith(_IN_SEVERAL_FILES):
        endings = [case(end) for end in (*_IN_SEVERAL_FILES, ".mat") for case in (str, str.upper)]
        return [path.with_name(stem(path) + end) for end in endings]
    if name.endswith(_DETACHED_HEADERS):
        from voxmix.io.formats.itk import voxel_file

        with suppress(InputError):
            return [path, voxel_file(path)]
    return sorted(path.parent.iterdir()) if is_dicom(path) else [path]
