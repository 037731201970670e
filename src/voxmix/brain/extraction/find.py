"""Find the brain in images that come without a mask."""

from typing import Literal, NamedTuple

import numpy as np

from voxmix.brain.extraction.stripped import is_stripped
from voxmix.brain.foreground import foreground
from voxmix.core.errors import InputError
from voxmix.core.scan import Scan


class Found(NamedTuple):
    mask: np.ndarray  # boolean, on the grid of `scan`
    source: Literal["foreground", "extracted"]
    scan: Scan


def find_brain(*scans: Scan) -> Found:
    """The brain in the first of a subject's scans that is stripped or a T1.

    A T1 shows best where the brain ends, and a PD worst. A head that holds less of the brain than
    the first is passed over.
    """
    if is_stripped(scans[0]):  # the usual case needs none of extraction's imports
        return Found(foreground(scans[0].data), "foreground", scans[0])
    from voxmix.brain.extraction.placement import Placement

    heads: list[Placement] = []
    refusals = []
    for scan in scans:
        if scan is not scans[0] and is_stripped(scan):
            return Found(foreground(scan.data), "foreground", scan)
        try:
            head = Placement.of(scan)
        except InputError as refusal:
            refusals.append(refusal)
            continue
        if heads and head.pose.overlap < 0.9 * heads[0].pose.overlap:
            continue
        if head.shades.is_t1:
            return Found(head.brain(), "extracted", scan)
        heads.append(head)
    if not heads:
        raise refusals[0]
    head = max(heads, key=lambda head: head.shades.dark_csf or head.shades.is_t2)
    return Found(head.brain(), "extracted", head.scan)
