"""Find the brain in images that come without a mask."""

from typing import Literal, NamedTuple

import numpy as np

from voxmix.brain.foreground import foreground
from voxmix.brain.stripped import is_stripped
from voxmix.core.errors import InputError
from voxmix.core.scan import Scan


class Found(NamedTuple):
    mask: np.ndarray  # boolean, on the grid of `scan`
    source: Literal["foreground", "extracted"]
    scan: Scan


def find_brain(*scans: Scan) -> Found:
    """The brain in the first of a subject's scans that is stripped or a T1, else in the first head.

    A T1 shows best where the brain ends. It is passed over if it holds less of the brain.
    """
    heads, refusals = [], []
    for scan in scans:
        if is_stripped(scan):
            return Found(foreground(scan.data), "foreground", scan)
        from voxmix.brain.placement import Placement  # stripped scans need none of its imports

        try:
            head = Placement.of(scan)
        except InputError as refusal:
            refusals.append(refusal)
            continue
        heads.append(head)
        if head.shades.is_t1 and head.pose.overlap > 0.9 * heads[0].pose.overlap:
            return Found(head.brain(), "extracted", scan)
    if not heads:
        raise refusals[0]
    return Found(heads[0].brain(), "extracted", heads[0].scan)
