"""Run a study: skip what is finished, hand the rest to an executor, and summarise."""

import logging
from collections.abc import Iterable, Sequence
from functools import partial

from voxmix.cohort import fingerprint
from voxmix.cohort.entry import Entry
from voxmix.cohort.executors import Executor
from voxmix.cohort.group.page import PAGE, group_page
from voxmix.cohort.group.rows import Row
from voxmix.cohort.group.table import TABLE, group_table
from voxmix.cohort.state import Record, State, Summary
from voxmix.cohort.study import Study
from voxmix.cohort.task import process
from voxmix.core.progress import track

log = logging.getLogger("voxmix")


def run_study(study: Study, entries: Sequence[Entry], executor: Executor) -> list[Row]:
    """Bring the outputs of `entries` up to date. One that fails does not stop the others."""
    study.state.folder.mkdir(parents=True, exist_ok=True)
    known = [] if study.overwrite else stored_rows(study.state, entries, study)
    rows = {row.key: row for row in known if row.summary.has_result}
    to_do = [entry for entry in entries if entry.output.key not in rows]
    log.info("Scans: %d already finished, %d to do.", len(rows), len(to_do))
    outcomes = executor.map(partial(process, study), to_do) if to_do else ()
    for count, (entry, outcome) in enumerate(track(outcomes, "Scans", len(to_do)), 1):
        progress = f"[{count}/{len(to_do)}] {entry.name}"
        if isinstance(outcome, str):
            log.error("%s: error: %s", progress, outcome)
            outcome = entry.sources.without_paths(outcome)
            study.state.save_error(entry.output.key, outcome)
        rows[entry.output.key] = row = _row(entry, outcome)
        if row.summary.status == "pass":
            log.info("%s: pass", progress)
        elif row.summary.has_result:
            log.warning("%s: %s: %s", progress, row.summary.status, row.summary.message)
    return [rows[entry.output.key] for entry in entries]


def stored_rows(state: State, entries: Iterable[Entry], study: Study | None = None) -> list[Row]:
    """What the output folder holds of each scan; with `study`, only what has its settings."""
    errors, unfinished = state.errors(), set(state.keys(".unfinished"))

    def outcome(entry: Entry) -> Record | str | None:
        if entry.output.key in errors:
            return errors[entry.output.key]
        if (record := state.record(entry.output.key)) is None:
            return None
        if study:
            usable = entry.output.key not in unfinished and study.satisfied_by(record, entry)
            return record if usable and record.stamp == fingerprint.stamp(entry.sources) else None
        return record if record.intact(state.root / entry.output.folder) else None

    return [_row(entry, outcome(entry)) for entry in entries]


def write_group(state: State, rows: Sequence[Row]) -> None:
    state.publish(TABLE, group_table(rows))
    state.publish(PAGE, group_page(rows))


def write_shared_group(study: Study, entries: Sequence[Entry], own: Sequence[Row]) -> None:
    """Write the table and page of all `entries`, of which other jobs run those not in `own`."""
    known = {row.key: row for row in own}
    others = [entry for entry in entries if entry.output.key not in known]
    written = None
    # Another job may finish meanwhile, and its fuller table must not be lost under ours.
    for _ in range(5):
        found = known | {row.key: row for row in stored_rows(study.state, others, study)}
        rows = [found[entry.output.key] for entry in entries]
        if rows == written:
            return
        write_group(study.state, written := rows)


def _row(entry: Entry, outcome: Record | str | None) -> Row:
    key = entry.output.key
    if isinstance(outcome, str):
        return Row(key, entry.name, Summary.without_result("error", outcome))
    if outcome is None or outcome.summary is None:
        return Row(key, entry.name, Summary.without_result("pending"))
    report = outcome.report and f"{entry.output.folder}/{outcome.report}"
    return Row(key, entry.name, outcome.summary, report, outcome.settings)
