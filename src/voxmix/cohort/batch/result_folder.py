"""Where `voxmix batch` puts the results of a scan."""

from dataclasses import dataclass
from pathlib import Path

from voxmix.io.result_folder import result_files
from voxmix.io.staging import earlier_outputs
from voxmix.pipeline.segmentation import Segmentation


@dataclass(frozen=True)
class ResultFolder:
    """A folder as `voxmix segment` writes it."""

    key: str

    @property
    def folder(self) -> str:
        return self.key

    def existing(self, folder: Path) -> list[Path]:
        return earlier_outputs(folder, result_files(folder))

    def write(self, result: Segmentation, stage: Path, report: bool) -> None:
        result.save(stage, report=report)
