"""The files of a phantom."""

from pathlib import Path

from voxmix.compute.threads import parallel_map
from voxmix.core.frame import Frame
from voxmix.io.nifti import write_nifti
from voxmix.io.staging import staged_folder
from voxmix.phantom import Phantom

_NAMES = ("t1", "t2", "pd", "mask", "labels", "csf", "gm", "wm")
PHANTOM_FILES = tuple(f"{name}.nii.gz" for name in _NAMES)


def write_phantom(head: Phantom, folder: Path, overwrite: bool) -> None:
    arrays = (*head.images.values(), head.mask, head.labels, *head.fractions)
    frame = Frame.whole(head.grid)
    with staged_folder(folder, PHANTOM_FILES, overwrite) as stage:
        parallel_map(
            lambda file: write_nifti(stage / file[0], frame.view(file[1]), frame),
            zip(PHANTOM_FILES, arrays, strict=True),
        )
