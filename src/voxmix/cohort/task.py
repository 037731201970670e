"""The work on one scan. It is safe to repeat, and to kill at any moment."""

import logging
import math
import os
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from voxmix import __version__
from voxmix.cohort import fingerprint
from voxmix.cohort.entry import Entry
from voxmix.cohort.state import Record, State, Summary
from voxmix.compute.threads import use_threads
from voxmix.core.errors import InputError
from voxmix.core.result import Result
from voxmix.pipeline.options import choose_method, require_whole_number
from voxmix.pipeline.run import segment


@dataclass(frozen=True)
class Study:
    """What all scans share."""

    state: State
    options: dict[str, Any]  # keywords of `segment`
    settings: str  # a digest of all that decides the results
    report: bool
    overwrite: bool
    version: str

    @classmethod
    def checked(
        cls, state: State, options: dict[str, Any], report: bool, overwrite: bool
    ) -> "Study":
        """Refuse bad options once, not for each scan. Spelling a default out changes nothing."""
        rest = dict(options)
        choice = choose_method(
            rest.pop("method"), rest.pop("parameters"), rest["as_published"], rest["classes"]
        )
        require_whole_number("--seed", rest["seed"], 0, 2**32 - 1)
        settings = fingerprint.digest([__version__, choice.name, asdict(choice.parameters), rest])
        return cls(state, options, settings, report, overwrite, __version__)

    def recipe(self, entry: Entry) -> str:
        options = entry.sources.options.items()
        own = {name: value.name if isinstance(value, Path) else value for name, value in options}
        return fingerprint.digest([self.settings, own, vars(entry.output)])

    def satisfied_by(self, record: Record, entry: Entry) -> bool:
        """Whether the recorded outputs are those asked for, provided the inputs are the same."""
        return (
            not entry.sources.problem
            and record.recipe == self.recipe(entry)
            and (record.report is not None or not self.report)
            and record.intact(self.state.root / entry.output.folder)
        )


def process(study: Study, threads: int, entry: Entry) -> Record | str:
    """Bring a scan's outputs up to date. Returns its record, or the reason why that failed."""
    if study.version != __version__:
        return f"The worker has voxmix {__version__}, not {study.version}. Install the same one."
    if not study.state.folder.is_dir():
        return "The worker cannot see the output folder. Choose one on a shared file system."
    try:
        with study.state.working_on(entry.output.key) as stage, use_threads(threads):
            return _update(study, entry, stage)
    except InputError as error:
        return str(error)
    except OSError as error:
        return f"Could not write the results: {error.strerror or error}."
    except MemoryError:
        return "Not enough memory. Allow more, or use fewer workers."
    except Exception as error:
        logging.getLogger("voxmix").exception("%s: this is a bug in voxmix.", entry.name)
        return f"A bug in voxmix: {type(error).__name__}: {error}"


def _update(study: Study, entry: Entry, stage: Path) -> Record:
    sources, output, state = entry.sources, entry.output, study.state
    if sources.problem:
        raise InputError(sources.problem)
    folder = state.root / output.folder
    # Taken before the inputs are read, so that a change during the run is seen by the next.
    origin, stamp = fingerprint.origin(sources), fingerprint.stamp(sources)
    content = fingerprint.content(sources)
    earlier = state.record(output.key)
    if not study.overwrite:
        if earlier and earlier.content == content and study.satisfied_by(earlier, entry):
            state.save(output.key, record := replace(earlier, origin=origin, stamp=stamp))
            return record
        if not earlier and (found := output.existing(folder)):
            raise InputError(
                f"{output.folder} already holds {found[0].name} from another command. "
                "Choose another output folder, or replace it with --overwrite."
            )
    result = segment(sources.images, **(study.options | sources.options))
    output.write(result, stage, study.report)

    # A .json file marks a result as finished: it goes first and arrives last.
    written = sorted(stage.iterdir(), key=lambda path: (path.suffix == ".json", path.name))
    files = {path.name: path.stat().st_size for path in written}
    old = {path.name: 0 for path in output.existing(folder)} | (earlier.files if earlier else {})
    claim = Record(origin, stamp, content, study.settings, study.recipe(entry), old | files, None)
    state.save(output.key, claim)
    folder.mkdir(parents=True, exist_ok=True)
    for name in sorted(old, key=lambda name: not name.endswith(".json")):
        (folder / Path(name).name).unlink(missing_ok=True)
    for path in written:
        path.replace(folder / path.name)
    state.save(output.key, record := replace(claim, files=files, summary=_summary(result)))
    return record


def _summary(result: Result) -> Summary:
    values = {check.name: check.value for check in result.checks if check.value is not None}
    return Summary(
        status=result.status,
        message=" ".join(check.message for check in result.checks if check.status != "pass"),
        inputs=[item.name for item in result.inputs],
        volumes=result.volumes,
        quality={name: float(value) for name, value in values.items() if math.isfinite(value)},
    )


def without_folders(reason: str, entry: Entry) -> str:
    """A reason fit to be stored: the folders above a scan may be named after the patient."""
    folders = {str(path.parent).rstrip(os.sep) + os.sep for path in entry.sources.paths} - {os.sep}
    for folder in sorted(folders, key=len, reverse=True):
        reason = reason.replace(folder, "")
    return reason
