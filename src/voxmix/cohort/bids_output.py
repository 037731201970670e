"""Write BIDS derivatives that sMRIPrep and fMRIPrep can take in place of their own."""

import glob
import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from voxmix import __version__
from voxmix.cohort.state import State
from voxmix.compute.threads import parallel_map
from voxmix.core.errors import InputError
from voxmix.io.nifti import write_nifti
from voxmix.io.result_folder import describe
from voxmix.io.staging import earlier_outputs
from voxmix.pipeline.segmentation import Segmentation

SUFFIXES = {"t1": "T1w", "t2": "T2w", "flair": "FLAIR"}
_BIDS_INDICES = np.array([0, 3, 1, 2], np.uint8)  # of our labels: outside, CSF, GM, WM
_LOOKUP_TABLE = (
    "index\tname\tabbreviation\n"
    "1\tGray Matter\tGM\n2\tWhite Matter\tWM\n3\tCerebrospinal Fluid\tCSF\n"
)
_README = """Tissue segmentations made by voxmix from the anatomical images of a BIDS dataset.

dseg.tsv names the labels. The JSON file beside each dseg image holds the volumes, the checks and
the method. Files with space-orig are further runs of a session, or failed their checks.
"""
_DESCRIPTION = "dataset_description.json"


@dataclass(frozen=True)
class Derivatives:
    """The files made from one T1w image."""

    key: str  # its entities
    folder: str
    sources: tuple[str, ...]  # relative to the raw dataset
    primary: bool  # the first of its session

    def existing(self, folder: Path) -> list[Path]:
        starts = ("dseg.", "label-", "desc-", "space-orig_")
        return earlier_outputs(folder, [f"{glob.escape(self.key)}_{start}*" for start in starts])

    def write(self, result: Segmentation, stage: Path, report: bool) -> None:
        stem = self.key
        common: dict[str, Any] = {"Sources": [f"bids:raw:{source}" for source in self.sources]}
        # sMRIPrep takes every file without a space, and needs exactly one sound set.
        if not self.primary or result.status == "fail":
            stem += "_space-orig"
            common["SpatialReference"] = f"bids::{self.folder}/{stem}_desc-preproc_T1w.nii.gz"

        def write_image(name: str, make: Callable[[], np.ndarray], **sidecar: Any) -> None:
            write_nifti(stage / f"{stem}_{name}.nii.gz", make(), result.frame)
            (stage / f"{stem}_{name}.json").write_text(_json(common | sidecar), encoding="utf-8")

        jobs = [
            partial(
                write_image,
                f"desc-preproc_{source.rpartition('_')[2].partition('.')[0]}",
                partial(result.box_corrected, channel),
                Description="Corrected for the bias field, and 0 outside the brain mask",
                SkullStripped=True,
            )
            for channel, source in enumerate(self.sources)
        ]
        jobs += [
            partial(
                write_image,
                f"label-{name}_probseg",
                values.view,
                Description=f"{name} {result.fit.kind}",
            )
            for name, values in zip(result.names, result.fit.maps, strict=True)
        ]
        jobs += [
            partial(
                write_image,
                "desc-brain_mask",
                result.region.view,
                Description="The voxels that were segmented",
                Type="Brain",
            ),
            partial(
                write_image,
                "dseg",
                lambda: _BIDS_INDICES[result.box_labels],
                Description="Tissue labels, as dseg.tsv names them",
                Voxmix=describe(result),
            ),
        ]
        parallel_map(lambda job: job(), jobs)
        if report:
            from voxmix.report.subject_page import report_page

            (stage / f"{stem}_report.html").write_text(report_page(result), encoding="utf-8")


def check_derivatives_folder(raw: Path, output: Path) -> dict[str, Any]:
    """Refuse a folder of other data. Returns the description that an earlier run wrote."""
    raw, place = raw.resolve(), output.resolve()
    advice = "Choose a folder of its own, such as derivatives/voxmix in the dataset."
    if place.is_relative_to(raw) and not place.parent.is_relative_to(raw / "derivatives"):
        raise InputError(f"{output}: would put results among the raw data. {advice}")
    try:
        description = json.loads((output / _DESCRIPTION).read_bytes())
        if description["GeneratedBy"][0]["Name"] == "voxmix":
            return description
    except FileNotFoundError:
        return {}
    except (ValueError, LookupError, TypeError):
        pass
    raise InputError(f"{output}: holds another dataset. {advice}")


def write_dataset_files(raw: Path, state: State) -> None:
    """The files at the top of the derivatives. What the user has added to them is kept."""
    description = {"Name": "voxmix tissue segmentation", "BIDSVersion": "1.10.0"}
    description |= check_derivatives_folder(raw, state.root)
    ours = {
        "DatasetType": "derivative",
        "GeneratedBy": [{"Name": "voxmix", "Version": __version__}],
        "DatasetLinks": {
            "raw": Path(os.path.relpath(raw.resolve(), state.root.resolve())).as_posix()
        },
    }
    state.folder.mkdir(parents=True, exist_ok=True)
    state.publish(_DESCRIPTION, _json(description | ours))
    texts = {"dseg.tsv": _LOOKUP_TABLE, "README": _README, ".bidsignore": "*.html\ngroup.tsv\n"}
    for name, text in texts.items():
        if not (state.root / name).exists():
            state.publish(name, text)


def _json(value: dict[str, Any]) -> str:
    return json.dumps(value, indent=2) + "\n"
