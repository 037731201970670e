"""Read everything that a run was given."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from voxmix.core.errors import InputError
from voxmix.core.scan import Scan
from voxmix.io.read import Source, read_scan

MOST_IMAGES = 8


@dataclass(frozen=True)
class Inputs:
    images: list[Scan]
    mask: Scan | None
    mask_nonzero: bool
    exclude: Scan | None
    init: Scan | None
    priors: list[Scan]

    def provenance(self) -> dict[str, dict[str, str | None]]:
        """Name and hash of each input other than the images."""
        roles = {"mask": self.mask, "exclude": self.exclude, "init": self.init}
        roles |= {f"prior-{number}": scan for number, scan in enumerate(self.priors, 1)}
        return {
            role: {"name": scan.name, "sha256": scan.sha256} for role, scan in roles.items() if scan
        }


def read_inputs(
    images: Sequence[Any],
    mask: Source | None,
    exclude: Source | None,
    init: Source | None,
    priors: Sequence[Source] | None,
    spacing: Sequence[float] | None,
    series: int | Sequence[int] | None,
) -> Inputs:
    numbers = list(series) if isinstance(series, Sequence) else [series]
    if len(images) == 1 < len(numbers):  # several contrasts in one DICOM folder
        images = list(images) * len(numbers)
    if len(numbers) == 1:
        numbers *= len(images)
    if not 1 <= len(images) <= MOST_IMAGES:
        raise InputError(f"Give 1 to {MOST_IMAGES} images of one subject; got {len(images)}.")
    if len(numbers) != len(images):
        raise InputError(f"Got {len(numbers)} series for {len(images)} images; give one for each.")

    def optional(source: Source | None, role: str) -> Scan | None:
        return None if source is None else read_scan(source, name=role)

    nonzero = isinstance(mask, str) and mask == "nonzero"
    return Inputs(
        images=[read_scan(item, spacing, n) for item, n in zip(images, numbers, strict=True)],
        mask=None if nonzero else optional(mask, "mask"),
        mask_nonzero=nonzero,
        exclude=optional(exclude, "exclude"),
        init=optional(init, "init"),
        priors=[read_scan(prior, name="prior") for prior in ([] if priors is None else priors)],
    )
