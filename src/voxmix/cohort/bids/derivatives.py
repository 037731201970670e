"""Write BIDS derivatives that sMRIPrep and fMRIPrep can take in place of their own."""

import glob
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from voxmix.compute.threads import parallel_map
from voxmix.io.nifti import write_nifti
from voxmix.io.result_folder import describe
from voxmix.io.staging import earlier_outputs
from voxmix.pipeline.segmentation import Segmentation

SUFFIXES = {"t1": "T1w", "t2": "T2w", "flair": "FLAIR"}
_BIDS_INDICES = np.array([0, 3, 1, 2], np.uint8)  # of our labels: outside, CSF, GM, WM
LOOKUP_TABLE = (
    "index\tname\tabbreviation\n"
    "1\tGray Matter\tGM\n2\tWhite Matter\tWM\n3\tCerebrospinal Fluid\tCSF\n"
)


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

        def write_image(name: str, make: Callable[[], np.ndarray], fields: dict[str, Any]) -> None:
            write_nifti(stage / f"{stem}_{name}.nii.gz", make(), result.frame)
            sidecar = json.dumps(common | fields, indent=2) + "\n"
            (stage / f"{stem}_{name}.json").write_text(sidecar, encoding="utf-8")

        parallel_map(lambda image: write_image(*image), self._images(result))
        if report:
            from voxmix.report.subject_page import report_page

            (stage / f"{stem}_report.html").write_text(report_page(result), encoding="utf-8")

    def _images(
        self, result: Segmentation
    ) -> Iterator[tuple[str, Callable[[], np.ndarray], dict[str, Any]]]:
        """The end of each image's name, what makes its voxels, and the fields of its sidecar."""
        for channel, source in enumerate(self.sources):
            suffix = source.rpartition("_")[2].partition(".")[0]
            about = "Corrected for the bias field, and 0 outside the brain mask"
            fields = {"Description": about, "SkullStripped": True}
            yield f"desc-preproc_{suffix}", partial(result.box_corrected, channel), fields
        for name, values in zip(result.names, result.fit.maps, strict=True):
            yield f"label-{name}_probseg", values.view, {"Description": f"{name} {result.fit.kind}"}
        fields = {"Description": "The voxels that were segmented", "Type": "Brain"}
        yield "desc-brain_mask", result.region.view, fields
        about = "Tissue labels, as dseg.tsv names them"
        fields = {"Description": about, "Voxmix": describe(result)}
        yield "dseg", lambda: _BIDS_INDICES[result.box_labels], fields
