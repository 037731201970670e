"""The group table: one row a scan."""

import csv
import io
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from voxmix.cohort.state import Summary

STATUSES = ("error", "fail", "warn", "pass", "pending")  # the most doubtful first
_MISSING = "n/a"
_FORMULA_STARTS = ("=", "+", "-", "@")
_REPEAT_VOLUMES = ("csf_share", "gm_share", "wm_share", "brain_volume")  # figures of checks
_FEWEST_TO_COMPARE = 10
_OUTLIER_SCORE = 3.5  # in robust standard deviations
_MAD_TO_SD = 1.4826
_LEAST_SPREAD = 0.02  # of the median: in a very even study, a trifle is still no outlier


@dataclass(frozen=True)
class Row:
    key: str
    name: str
    summary: Summary
    report: str | None = None  # relative to the output folder
    settings: str | None = None

    @cached_property
    def volume_figures(self) -> dict[str, float]:
        """Millilitres, and each class's share of the mask, by column name."""
        volumes = {_column(name): ml for name, ml in self.summary.volumes.items()}
        classes = [name for name in volumes if name not in ("lesion", "total")]
        shares = {f"{name}_fraction": volumes[name] / volumes["total"] for name in classes}
        return {f"{name}_ml": ml for name, ml in volumes.items()} | shares

    @cached_property
    def figures(self) -> dict[str, float]:
        quality = {_column(name): value for name, value in self.summary.quality.items()}
        own = {name: value for name, value in quality.items() if name not in _REPEAT_VOLUMES}
        return own | self.volume_figures


def _column(name: str) -> str:
    return name.lower().replace(" ", "_").replace("-", "_")


def count_statuses(rows: Sequence[Row]) -> dict[str, int]:
    counts = Counter(row.summary.status for row in rows)
    return {status: counts[status] for status in STATUSES if counts[status]}


def figure_columns(rows: Sequence[Row]) -> list[str]:
    """Volumes, shares, then the quality figures."""
    volumes = dict.fromkeys(name for row in rows for name in row.volume_figures)
    ordered = sorted(volumes, key=lambda name: (name.endswith("_fraction"), name == "total_ml"))
    return list(dict.fromkeys([*ordered, *(name for row in rows for name in row.figures)]))


def outliers(rows: Sequence[Row]) -> list[list[str]]:
    """For each row, the shares and total volume that lie far from the rest of the study."""
    found: list[list[str]] = [[] for _ in rows]
    for column in figure_columns(rows):
        values = np.array([row.volume_figures.get(column, np.nan) for row in rows])
        compared = column.endswith("_fraction") or column == "total_ml"
        if compared and np.isfinite(values).sum() >= _FEWEST_TO_COMPARE:
            median = np.nanmedian(values)
            distance = np.abs(values - median)
            spread = max(_MAD_TO_SD * np.nanmedian(distance), _LEAST_SPREAD * median)
            for position in np.flatnonzero(distance > _OUTLIER_SCORE * spread):
                found[position].append(column)
    return found


def group_table(rows: Sequence[Row]) -> str:
    columns = figure_columns(rows)
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    writer.writerow(["subject", "status", *columns, "outlier", "input", "report", "message"])
    for row, unusual in zip(rows, outliers(rows), strict=True):
        summary = row.summary
        numbers = [
            f"{row.figures[name]:.7g}" if name in row.figures else _MISSING for name in columns
        ]
        notes = [" ".join(unusual), " ".join(summary.inputs), row.report or "", summary.message]
        writer.writerow([_inert(row.name), summary.status, *numbers, *map(_inert, notes)])
    return text.getvalue()


def _inert(text: str) -> str:
    """Text on one line that a spreadsheet will not take for a formula."""
    text = " ".join(text.split())
    return f"'{text}" if text.startswith(_FORMULA_STARTS) else text or _MISSING
