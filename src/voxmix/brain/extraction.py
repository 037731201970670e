"""Find the brain in an image that comes without a mask."""

from typing import Literal

import numpy as np

from voxmix.brain.foreground import foreground
from voxmix.brain.stripped import is_stripped
from voxmix.core.errors import InputError
from voxmix.core.frame import Frame
from voxmix.core.scan import Scan

_THINNEST_MM = 50
_LEAST_RESEMBLANCE = 0.26
_LEAST_OVERLAP = 0.4
_LEAST_SUPPORT = 0.5


def find_brain(scan: Scan) -> tuple[np.ndarray, Literal["foreground", "extracted"]]:
    """A boolean mask on the scan's grid, and how it was found."""
    if is_stripped(scan):
        return foreground(scan.data), "foreground"
    return extract_brain(scan), "extracted"


def extract_brain(scan: Scan) -> np.ndarray:
    """The brain and the CSF around it, in a T1, T2, PD or FLAIR image of a head."""
    from voxmix.brain.atlas import load_atlas
    from voxmix.brain.head import Head
    from voxmix.brain.outline import fit_outline
    from voxmix.brain.pose import find_pose, is_plausible, resemblance
    from voxmix.model.sampling import transformed

    grid = scan.grid
    if (grid.spacing * grid.shape).min() < _THINNEST_MM or min(grid.shape) < 8:
        raise _not_found(scan, f"it is too thin ({grid.describe()})")
    atlas, head = load_atlas(), Head.of(scan)
    pose = find_pose(head.even, atlas, grid.oriented)
    fits = pose.overlap > _LEAST_OVERLAP and is_plausible(pose.transform)
    if not fits or resemblance(head.even, atlas, pose) < _LEAST_RESEMBLANCE:
        raise _not_found(scan, f"nothing in its {grid.describe()} has a brain's size and shape")
    outline = fit_outline(head, atlas, pose.transform)
    if outline.support < _LEAST_SUPPORT:
        raise _not_found(scan, "no skull shows around it")

    frame = Frame.whole(grid)
    mask = np.zeros(grid.shape, bool, order="F")
    vertices = transformed(np.linalg.inv(frame.affine), outline.vertices)
    frame.view(mask)[...] = atlas.mesh.fill(vertices, frame.view(mask).shape)
    if not is_stripped(Scan(scan.name, np.where(mask, scan.data, np.float32("nan")), grid)):
        raise _not_found(scan, "it could not be parted from the skull")
    return mask


def _not_found(scan: Scan, reason: str) -> InputError:
    return InputError(
        f"{scan.name}: is not a stripped brain, and no brain could be extracted: {reason}. "
        "Give a brain mask with --mask, or use --classes for an image that is not of a head."
    )
