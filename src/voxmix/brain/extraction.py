"""Find the brain in an image that comes without a mask."""

from typing import Literal

import numpy as np

from voxmix.brain.foreground import foreground
from voxmix.core.scan import Scan


def find_brain(scan: Scan) -> tuple[np.ndarray, Literal["foreground", "extracted"]]:
    """A boolean mask on the scan's grid, and how it was found."""
    return foreground(scan.data), "foreground"
