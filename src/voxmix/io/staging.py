"""Fill an output folder so that an interrupted run never looks finished."""

import os
import shutil
import uuid
from collections.abc import Iterable, Iterator, Sequence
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


def refuse_to_replace(inputs: Iterable[str | Path], outputs: Iterable[Path]) -> None:
    """Even `--overwrite` must not destroy the images that a run reads."""
    doomed = {path.resolve() for path in outputs}
    for name in inputs:
        if Path(name).resolve() in doomed:
            raise InputError(f"{name}: the results would replace it. Choose another folder.")


def earlier_outputs(folder: Path, patterns: Sequence[str]) -> list[Path]:
    return [path for pattern in patterns for path in sorted(folder.glob(pattern))]


@contextmanager
def staged_folder(folder: Path, patterns: Sequence[str], overwrite: bool) -> Iterator[Path]:
    """Yield a hidden folder to write into, and move its files to `folder` once all are whole.

    `patterns` are globs for everything that an earlier run may have written. The first names the
    file that marks a folder as finished. Other files are kept.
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
        check_destination(folder, [*patterns, *(path.name for path in stage.iterdir())], overwrite)
        move_in(stage, folder, earlier_outputs(folder, patterns), marker=patterns[0])
    finally:
        shutil.rmtree(stage, ignore_errors=True)


def move_in(stage: Path, folder: Path, earlier: Iterable[Path], marker: str) -> None:
    """Replace the `earlier` files of a folder by those in `stage`.

    Files that match the glob `marker` say that a result is whole: they go first and arrive last.
    """
    for path in sorted(earlier, key=lambda path: not path.match(marker)):
        path.unlink(missing_ok=True)
    for path in sorted(stage.iterdir(), key=lambda path: (path.match(marker), path.name)):
        path.replace(folder / path.name)
