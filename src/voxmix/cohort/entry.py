"""One scan of a study: what to read, and where its results go."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from voxmix.io.result_folder import result_files
from voxmix.io.staging import earlier_outputs
from voxmix.pipeline.segmentation import Segmentation


class Output(Protocol):
    """The files of one scan, which lie in one folder. A frozen dataclass."""

    @property
    def key(self) -> str:
        """A file name that no other scan of the study has."""

    @property
    def folder(self) -> str:
        """Relative to the study's output folder."""

    def existing(self, folder: Path) -> list[Path]:
        """The files that an earlier run left."""

    def write(self, result: Segmentation, stage: Path, report: bool) -> None: ...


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


@dataclass(frozen=True)
class Sources:
    """The inputs of one scan. Paths are absolute, since workers may start elsewhere."""

    images: tuple[Path, ...]
    options: dict[str, Any] = field(default_factory=dict)  # keywords of `segment`
    problem: str | None = None  # why it cannot be run

    @property
    def paths(self) -> list[Path]:
        return [*self.images, *(item for item in self.options.values() if isinstance(item, Path))]


@dataclass(frozen=True)
class Entry:
    name: str  # as the group table shows it
    sources: Sources
    output: Output
