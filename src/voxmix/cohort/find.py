"""From the files, folders and lists that `voxmix batch` is given to named entries."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from voxmix.cohort import fingerprint
from voxmix.cohort.entry import Entry, ResultFolder, Sources
from voxmix.cohort.run import PAGE, TABLE
from voxmix.cohort.state import Record, State
from voxmix.cohort.subject_list import LIST_ENDINGS, Listed, read_subject_list
from voxmix.core.errors import InputError
from voxmix.io.read import IMAGE_ENDINGS, PICTURE_ENDINGS, is_dicom

_LONGEST_KEY_BYTES = 200

log = logging.getLogger("voxmix")


def find_entries(
    inputs: Sequence[Path], state: State, defaults: Mapping[str, Any], pictures: bool = False
) -> list[Entry]:
    """`defaults` are options for the scans that have none of their own, such as a mask."""
    endings = tuple(end for end in IMAGE_ENDINGS if pictures or end not in PICTURE_ENDINGS)
    scans: dict[tuple[str | None, str], Sources] = {}  # by given name, or else by origin
    for given in inputs:
        for name, own in _scans(given, endings, state.root):
            sources = replace(own, options={**defaults, **own.options})
            identity = (name, "" if name else fingerprint.origin(sources))
            if identity not in scans:
                scans[identity] = sources
            elif scans[identity] == sources or not (name or own.options or own.images[1:]):
                log.warning("%s: is given twice, and is run once.", name or sources.images[0])
            else:
                raise InputError(
                    f"{given}: {name or sources.images[0]} appears twice with different files. "
                    "Give each row a name of its own in a column 'subject'."
                )
    return _named(scans, state.records())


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


def _named(
    scans: Mapping[tuple[str | None, str], Sources], records: Mapping[str, Record]
) -> list[Entry]:
    """Give each scan a folder of its own: the same in every run, and never another scan's."""
    unnamed = {origin: sources for (name, origin), sources in scans.items() if not name}
    labels = _labels(unnamed)
    earlier = {record.origin: key for key, record in records.items()}
    holders = {key.casefold(): record for key, record in records.items()}
    taken = {TABLE, PAGE}
    entries = {}
    for (name, origin), sources in sorted(scans.items(), key=lambda item: not item[0][0]):
        key = _file_name(name or labels[origin]) if origin not in earlier else earlier[origin]
        holder = None if name else holders.get(key.casefold())
        if key.casefold() in taken or (holder and _is_another(holder, origin, unnamed)):
            key += "-" + fingerprint.digest([name, origin])[:8]
        taken.add(key.casefold())
        entries[name, origin] = Entry(name or key, sources, ResultFolder(key))
    return [entries[identity] for identity in scans]


def _is_another(holder: Record, origin: str, scans: Mapping[str, Sources]) -> bool:
    """Whether a record is of another scan than that at `origin`, which may have been moved."""
    if holder.origin in (origin, ""):
        return False
    return holder.origin in scans or holder.content != fingerprint.content(scans[origin])


def _labels(scans: Mapping[str, Sources]) -> dict[str, str]:
    """File names; where several are alike, with the folders that tell them apart."""
    alike: dict[str, dict[str, Path]] = defaultdict(dict)
    for origin, sources in scans.items():
        alike[fingerprint.stem(sources.images[0]).casefold()][origin] = sources.images[0]
    labels = {}
    for group in alike.values():
        shared = os.path.commonpath([path.parent for path in group.values()])
        for origin, path in group.items():
            folders = path.parent.relative_to(shared).parts
            labels[origin] = "_".join([*folders, fingerprint.stem(path)])
    return labels


def _file_name(label: str) -> str:
    safe = re.sub(r"^[.-]|[^\w.-]|\.$", "_", label) or "_"
    return safe.encode()[:_LONGEST_KEY_BYTES].decode(errors="ignore")
