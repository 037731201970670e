"""The result that users hold."""

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from voxmix.compute.threads import parallel_planes, use_threads
from voxmix.core.result import Result
from voxmix.io.result_folder import write_result

if TYPE_CHECKING:
    from PIL.Image import Image


@dataclass(frozen=True, eq=False, repr=False)
class Segmentation(Result):
    """Labels, maps, volumes and checks of one subject."""

    threads: int = 1  # that the run was given

    def save(
        self,
        folder: str | os.PathLike[str],
        *,
        report: bool = True,
        overwrite: bool = False,
        threads: int | None = None,
    ) -> Path:
        """Write the result folder. Earlier results in it are replaced only with `overwrite`."""
        pages = {"report.html": self._report} if report else {}
        with use_threads(threads):
            write_result(self, Path(folder), overwrite, pages)
        return Path(folder)

    def plot(self) -> "Image":
        """Slices and their labels as a Pillow image: `.show()` or `.save()` it."""
        from voxmix.report.figure import figure

        return figure(self)

    def _on_grid(self, array: np.ndarray, fill: float = 0) -> np.ndarray:
        with use_threads(self.threads, blas=False):
            return self.frame.expand(array, fill, partial(parallel_planes, np.copyto))

    def _report(self) -> str:
        from voxmix.report.subject_page import report_page

        return report_page(self)

    def _repr_html_(self) -> str:
        from voxmix.report.subject_page import notebook_html

        return notebook_html(self)

    def __repr__(self) -> str:
        volumes = ", ".join(f"{name} {ml:.1f} mL" for name, ml in self.volumes.items())
        return f"<Segmentation by {self.recipe.method}, {self.status}: {volumes}>"
