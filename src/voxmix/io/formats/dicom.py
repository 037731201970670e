"""DICOM series, classic and enhanced, through dcm2niix."""

import logging
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import dcm2niix

from voxmix.core.errors import InputError

_NONE_FOUND = 2  # dcm2niix's exit status
_LISTED = re.compile(r"^\t(\d+)\t.*[/\\]series@(\d+)@(.*)$", re.MULTILINE)
_NOT_MAGNITUDE = re.compile(r"_(ph|phMag|real|imaginary)[a-z]?$")
_GAPS = re.compile(r"distance varies|missing images|missing slices", re.IGNORECASE)


@dataclass(frozen=True)
class Series:
    checksum: str  # of its UID, by which dcm2niix selects it
    number: int
    description: str


@contextmanager
def converted(path: Path, number: int | None) -> Iterator[tuple[int, Path]]:
    """A series' number and a temporary NIfTI file of it. `path` is a folder or a file in one."""
    with TemporaryDirectory(prefix="voxmix-") as temporary:
        output, path = Path(temporary), path.absolute()
        search = [str(path)] if path.is_dir() else ["-d", "0", str(path.parent)]
        by_file = number is None and not path.is_dir()
        series = _choose(_list(output, ["-s", "y", str(path)] if by_file else search), number)
        run = _run(output, ["-n", series.checksum, "-f", "series", *search])
        files = sorted(output.glob("*.nii"))
        if run.returncode or not files or _GAPS.search(run.stdout):
            raise InputError(
                f"series {series.number} has missing, unevenly spaced or corrupt slices. "
                "Copy or export it again."
            )
        files = [file for file in files if not _NOT_MAGNITUDE.search(file.stem)] or files
        if len(files) > 1:
            raise InputError(
                f"series {series.number} holds {len(files)} images (echoes or orientations). "
                "Convert it with dcm2niix and give the one to segment."
            )
        yield series.number, files[0]


def _list(output: Path, search: list[str]) -> list[Series]:
    run = _run(output, ["-n", "-1", "-f", "series@%s@%d", *search])
    found = {
        checksum: Series(checksum, int(number), description)
        for checksum, number, description in _LISTED.findall(run.stdout)
    }
    if not found:
        problem = "no" if run.returncode == _NONE_FOUND else "only truncated or corrupt"
        raise InputError(f"holds {problem} DICOM images. Give an image file or a DICOM folder.")
    return sorted(found.values(), key=lambda series: (series.number, series.checksum))


def _choose(found: list[Series], number: int | None) -> Series:
    matching = [series for series in found if number in (None, series.number)]
    if len(matching) == 1:
        return matching[0]
    # Descriptions are free text, so they stay out of the error, which a batch may record.
    for series in found:
        logging.getLogger("voxmix").warning("Series %d: %s", series.number, series.description)
    numbers = ", ".join(str(series.number) for series in found)
    if len({series.number for series in matching}) == 1:
        raise InputError(
            f"holds {len(matching)} series numbered {matching[0].number}, from different studies. "
            "Give one file of the series to segment."
        )
    missing = "" if matching else f", but not {number}"
    raise InputError(f"holds DICOM series {numbers}{missing}. Choose one with --series.")


def _run(output: Path, arguments: list[str]) -> subprocess.CompletedProcess[str]:
    # "-g i" ignores the user's own settings for dcm2niix.
    command = [dcm2niix.bin, "-g", "i", "-b", "n", "-z", "n", "-o", str(output), *arguments]
    return subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
