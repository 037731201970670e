"""From the files, folders and lists that `voxmix batch` is given to named entries."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from voxmix.cohort.batch.names import Identity, named_entries
from voxmix.cohort.batch.subject_list import LIST_ENDINGS, Listed, read_subject_list
from voxmix.cohort.entry import Entry, Sources
from voxmix.cohort.state import State
from voxmix.core.errors import InputError
from voxmix.io.read import IMAGE_ENDINGS, PICTURE_ENDINGS, is_dicom

log = logging.getLogger("voxmix")


def find_entries(
    inputs: Sequence[Path], state: State, defaults: Mapping[str, Any], pictures: bool = False
) -> list[Entry]:
    """`defaults` are options for the scans that have none of their own, such as a mask."""
    endings = tuple(end for end in IMAGE_ENDINGS if pictures or end not in PICTURE_ENDINGS)
    scans: dict[Identity, Sources] = {}
    for given in inputs:
        for name, own in _scans(given, endings, state.root):
            sources = replace(own, options={**defaults, **own.options})
            identity = Identity.of(name, sources)
            if identity not in scans:
                scans[identity] = sources
            elif scans[identity] == sources or not (name or own.options or own.images[1:]):
                log.warning("%s: is given twice, and is run once.", name or sources.images[0])
            else:
                raise InputError(
                    f"{given}: {name or sources.images[0]} appears twice with different files. "
                    "Give each row a name of its own in a column 'subject'."
                )
    return named_entries(scans, state.records())


def _scans(given: Path, endings: tuple[str, ...], output: Path) -> list[Listed]:
    path = Path(os.path.abspath(given))  # noqa: PTH100 (`resolve` would lose a link's name)
    if path.is_dir():
        visited = {output.resolve()} - {path.resolve()}
        if not (found := list(_search(path, endings, visited))):
            raise InputError(f"{given}: holds no scans. Looked for DICOM and {' '.join(endings)}.")
        return [(None, Sources((image,))) for image in found]
    if path.name.lower().endswith(LIST_ENDINGS):
        return read_subject_list(given)
    if not os.path.lexists(path) and not path.name.lower().endswith(IMAGE_ENDINGS):
        raise InputError(f"{given}: no such file or folder.")
    return [(None, Sources((path,)))]


def _search(folder: Path, endings: tuple[str, ...], visited: set[Path]) -> Iterator[Path]:
    """Images and DICOM folders at any depth, leaving out hidden files and our own results."""
    if folder.resolve() in visited or (folder / "result.json").exists():
        return
    visited.add(folder.resolve())
    if not os.access(folder, os.R_OK | os.X_OK):
        yield folder  # to fail alone, with its reason
        return
    children = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    folders = [path for path in children if path.is_dir()]
    files = [path for path in children if not path.is_dir()]
    images = [path for path in files if path.name.lower().endswith(endings)]
    if not images and any(os.access(path, os.R_OK) and is_dicom(path) for path in files):
        yield folder
        return
    yield from images
    for child in folders:
        if not State(child).folder.exists():
            yield from _search(child, endings, visited)
