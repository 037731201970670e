"""Fill an output folder so that an interrupted run never looks finished."""

import os
import shutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from voxmix.core.errors import InputError


def check_destination(folder: Path, patterns: Sequence[str], overwrite: bool) -> None:
    """Refuse, before the long work, a folder that cannot be written or holds earlier outputs."""
    existing = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not existing.is_dir():
        raise InputError(f"{existing}: is not a folder. Choose another output folder.")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(f"{existing}: is not writable. Choose another output folder.")
    if not overwrite and (found := earlier_outputs(folder, patterns)):
        raise InputError(
            f"{folder}: already holds {found[0].name}. "
            "Choose another folder, or replace the earlier results with --overwrite."
        )


def refuse_to_replace(inputs: Sequence[str], folder: Path, patterns: Sequence[str]) -> None:
    """Even `--overwrite` must not destroy the images that a run reads."""
    outputs = {path.resolve() for path in earlier_outputs(folder, patterns)}
    for name in inputs:
        if Path(name).resolve() in outputs:
            raise InputError(f"{name}: the results would replace it. Choose another folder.")


def earlier_outputs(folder: Path, patterns: Sequence[str]) -> list[Path]:
    return [path for pattern in patterns for path in sorted(folder.glob(pattern))]


@contextmanager
def staged_folder(folder: Path, patterns: Sequence[str], overwrite: bool) -> Iterator[Path]:
    """Yield a hidden folder to write into, and move its files to `folder` once all are whole.

    `patterns` are globs for everything that an earlier run may have written. The first names the
    file that marks a folder as finished: it goes first and arrives last. Other files are kept.
    """
    check_destination(folder, patterns, overwrite)
    home = folder if folder.exists() else folder.parent
    stage = home / f".voxmix-unfinished-{uuid.uuid4().hex[:12]}"
    stage.mkdir(parents=True)
    try:
        yield stage
        if not folder.exists():
            stage.rename(folder)
            return
        written = sorted(stage.iterdir(), key=lambda path: path.match(patterns[0]))
        check_destination(folder, [*patterns, *(path.name for path in written)], overwrite)
        for path in earlier_outputs(folder, patterns):
            path.unlink(missing_ok=True)
        for path in written:
            path.replace(folder / path.name)
    finally:
        shutil.rmtree(stage, ignore_errors=True)
