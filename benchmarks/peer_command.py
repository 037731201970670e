"""A peer as a whole command: it reads scans, and writes labels, the maps and the corrected T1.

python -m benchmarks.peer_command PEER CLASSES FOLDER MASK|nonzero IMAGE ...

It prints the seconds that it spent between reading and writing.
"""

import sys
import time
from importlib import import_module
from pathlib import Path

import nibabel
import numpy as np

from benchmarks.peers import MODULES, PEERS, Problem


def main(peer: str, classes: str, folder: str, mask_file: str, *files: str) -> None:
    for module in ("ants", MODULES.get(peer, "ants")):
        import_module(module)
    images = [nibabel.load(file) for file in files]
    arrays = [np.asanyarray(image.dataobj) for image in images]
    mask = (arrays[0] if mask_file == "nonzero" else nibabel.load(mask_file).get_fdata()) != 0
    spacing = tuple(map(float, images[0].header.get_zooms()))
    start = time.perf_counter()
    maps, corrected = PEERS[peer](Problem(arrays, mask, spacing, int(classes)))
    print(time.perf_counter() - start)
    order = np.argsort([np.average(corrected[mask], weights=tissue[mask]) for tissue in maps])
    labels = (np.argsort(order).astype(np.uint8)[maps.argmax(axis=0)] + 1) * mask
    outputs = {f"class-{rank + 1}": maps[k] * mask for rank, k in enumerate(order)}
    Path(folder).mkdir(exist_ok=True)
    for name, array in (outputs | {"labels": labels, "corrected": corrected}).items():
        stored = array if name == "labels" else array.astype(np.float32, copy=False)
        nibabel.Nifti1Image(stored, images[0].affine).to_filename(f"{folder}/{name}.nii.gz")


if __name__ == "__main__":
    main(*sys.argv[1:])
