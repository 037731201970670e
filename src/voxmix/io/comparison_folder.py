"""The files of a comparison."""

import csv
from pathlib import Path

from voxmix.core.comparison import Comparison
from voxmix.io.nifti import write_nifti
from voxmix.io.staging import staged_folder
from voxmix.methods import names

COMPARISON_FILES = (
    *("comparison.tsv", "comparison.html"),
    *(f"labels-{method}.nii.gz" for method in names()),
)


def write_comparison(
    comparison: Comparison, folder: Path, overwrite: bool, page: str | None
) -> None:
    frame, rows = comparison.base.frame, comparison.table()
    with staged_folder(folder, COMPARISON_FILES, overwrite) as stage:
        for entry in comparison.entries:
            if entry.labels is not None:
                write_nifti(stage / f"labels-{entry.method}.nii.gz", entry.labels, frame)
        if page is not None:
            (stage / "comparison.html").write_text(page, encoding="utf-8")
        with (stage / "comparison.tsv").open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, delimiter="\t", lineterminator="\n")
            writer.writerow(rows[0])
            writer.writerows([map(_cell, row.values()) for row in rows])


def _cell(value: str | float | None) -> str:
    return f"{value:.6g}" if isinstance(value, float) else value or ""
