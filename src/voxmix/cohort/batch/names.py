"""Give each scan a folder of its own: the same in every run, and never another scan's."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from voxmix.cohort import fingerprint
from voxmix.cohort.batch.result_folder import ResultFolder
from voxmix.cohort.entry import Entry, Sources, may_be_dicom
from voxmix.cohort.group.page import PAGE
from voxmix.cohort.group.table import TABLE
from voxmix.cohort.state import Record

_LONGEST_KEY_BYTES = 200
_BIDS_LABEL = re.compile("(sub|ses)-[A-Za-z0-9]+")


class Identity(NamedTuple):
    """A scan is known by the name that it was given, or else by where it lies."""

    name: str | None
    origin: str

    @classmethod
    def of(cls, name: str | None, sources: Sources) -> "Identity":
        return cls(name, "" if name else fingerprint.origin(sources))


def named_entries(scans: Mapping[Identity, Sources], records: Mapping[str, Record]) -> list[Entry]:
    unnamed = {origin: sources for (name, origin), sources in scans.items() if not name}
    earlier = {record.origin: key for key, record in records.items() if record.origin in unnamed}
    holders = {key.casefold(): record for key, record in records.items()}
    labels = _file_labels(unnamed)
    taken = {TABLE, PAGE}
    entries = {}
    for identity in sorted(scans, key=lambda identity: not identity.name):  # given names first
        (name, origin), sources = identity, scans[identity]
        key = earlier.get(origin)
        key = key or _file_name(name or labels.get(origin) or _code(sources, origin))
        holder = None if name else holders.get(key.casefold())
        if key.casefold() in taken or (holder and _is_another(holder, origin, unnamed)):
            key += "-" + fingerprint.digest(identity)[:8]
        taken.add(key.casefold())
        if not name and origin not in labels:
            logging.getLogger("voxmix").info("%s is %s", key, sources.images[0])
        entries[identity] = Entry(name or key, sources, ResultFolder(key))
    return [entries[identity] for identity in scans]


def _is_another(holder: Record, origin: str, scans: Mapping[str, Sources]) -> bool:
    """Whether a record is of another scan than that at `origin`, which may have been moved."""
    if holder.origin in (origin, ""):
        return False
    return holder.origin in scans or holder.content != fingerprint.content(scans[origin])


def _file_labels(scans: Mapping[str, Sources]) -> dict[str, str]:
    """The names of image files; where several are alike, with the folders that tell them apart."""
    alike: dict[str, dict[str, Path]] = defaultdict(dict)
    for origin, sources in scans.items():
        if not may_be_dicom(path := sources.images[0]):
            alike[fingerprint.stem(path).casefold()][origin] = path
    labels = {}
    for group in alike.values():
        shared = os.path.commonpath([path.parent for path in group.values()])
        for origin, path in group.items():
            folders = path.parent.relative_to(shared).parts
            labels[origin] = "_".join([*folders, fingerprint.stem(path)])
    return labels


def _code(sources: Sources, origin: str) -> str:
    """DICOM folders and files are often named after the patient, whatever their headers say."""
    study_labels = filter(_BIDS_LABEL.fullmatch, sources.images[0].parts)
    return "_".join([*study_labels, f"scan-{(fingerprint.dicom_header(sources) or origin)[:8]}"])


def _file_name(label: str) -> str:
    safe = re.sub(r"^[.-]|[^\w.-]|\.$", "_", label) or "_"
    return safe.encode()[:_LONGEST_KEY_BYTES].decode(errors="ignore")
