"""The result that users hold."""

import os
from pathlib import Path

from voxmix.compute.threads import use_threads
from voxmix.core.result import Result
from voxmix.io.result_folder import write_result


class Segmentation(Result):
    """Labels, maps, volumes and checks of one subject."""

    def save(
        self,
        folder: str | os.PathLike[str],
        *,
        report: bool = True,
        overwrite: bool = False,
        threads: int | None = None,
    ) -> Path:
        """Write the result folder. Earlier results in it are replaced only with `overwrite`."""
        with use_threads(threads):
            write_result(self, Path(folder), overwrite, {})
        return Path(folder)

    def __repr__(self) -> str:
        volumes = ", ".join(f"{name} {ml:.1f} mL" for name, ml in self.volumes.items())
        return f"<Segmentation by {self.recipe.method}, {self.status}: {volumes}>"
