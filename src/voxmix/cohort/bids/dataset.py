"""The folder of derivatives as a dataset: where it may lie, and the files at its top."""

import json
import os
from pathlib import Path
from typing import Any

from voxmix import __version__
from voxmix.cohort.bids.derivatives import LOOKUP_TABLE
from voxmix.cohort.state import State
from voxmix.core.errors import InputError

_README = """Tissue segmentations made by voxmix from the anatomical images of a BIDS dataset.

dseg.tsv names the labels. The JSON file beside each dseg image holds the volumes, the checks and
the method. Files with space-orig are further runs of a session, or failed their checks.
"""
_DESCRIPTION = "dataset_description.json"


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
    state.publish(_DESCRIPTION, json.dumps(description | ours, indent=2) + "\n")
    texts = {"dseg.tsv": LOOKUP_TABLE, "README": _README, ".bidsignore": "*.html\ngroup.tsv\n"}
    for name, text in texts.items():
        if not (state.root / name).exists():
            state.publish(name, text)
