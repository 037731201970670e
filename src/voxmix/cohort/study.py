"""What all scans of a study share, and whether an earlier result was made that way."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from voxmix import __version__
from voxmix.cohort import fingerprint
from voxmix.cohort.entry import Entry
from voxmix.cohort.state import Record, State
from voxmix.compute.device import require_device
from voxmix.pipeline.options import choose_method, require_whole_number


@dataclass(frozen=True)
class Study:
    state: State
    options: dict[str, Any]  # keywords of `segment`
    settings: str  # a digest of all that decides the results, which the device does not
    report: bool
    overwrite: bool
    version: str

    @classmethod
    def checked(
        cls, state: State, options: dict[str, Any], report: bool, overwrite: bool, runs_here: bool
    ) -> "Study":
        """Refuse bad options once, not for each scan. Spelling a default out changes nothing."""
        rest = dict(options)
        method, parameters, device = rest.pop("method"), rest.pop("parameters"), rest.pop("device")
        choice = choose_method(
            method, parameters, rest["as_published"], rest["classes"], device=device
        )
        if runs_here:
            require_device(device)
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
