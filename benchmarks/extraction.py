"""Brain extraction against its references: python -m benchmarks.extraction"""

import time
from functools import partial

import numpy as np

from benchmarks.cases import load
from benchmarks.heads import VARIANTS, Head
from voxmix.brain.extraction.find import find_brain
from voxmix.compute.threads import use_threads
from voxmix.metrics import dice

CSF, GM_AND_WM, NOT_BRAIN = [1], [2, 3, 8], [4, 5, 6, 7]  # the last: fat, muscle, skin and skull
COLUMNS = ("GM and WM", "CSF", "Not brain", "Reference covered", "Dice")


def brainweb(contrast: str) -> Head:
    image, affine = load(f"brainweb/{contrast}_pn3_rf20")
    labels = load("brainweb/crisp")[0]
    return Head(image.astype(np.float32), labels, np.isin(labels, CSF + GM_AND_WM), affine)


def real(name: str) -> Head:
    image, affine = load(f"heads/{name}_t1")
    mask = load(f"heads/{name}_mask")[0]
    return Head(image.astype(np.float32), mask, mask > 0, affine)


HEADS = {f"BrainWeb {kind.upper()}": partial(brainweb, kind) for kind in ("t1", "t2", "pd")}
HEADS |= {name: partial(real, name) for name in ("ch2", "philips")}


def scores(head: Head, mask: np.ndarray) -> dict[str, float]:
    found = {"Reference covered": mask[head.brain].mean(), "Dice": dice(mask, head.brain)}
    if head.labels.max() > 1:
        found["GM and WM"] = mask[np.isin(head.labels, GM_AND_WM)].mean()
        found["CSF"] = mask[np.isin(head.labels, CSF)].mean()
        found["Not brain"] = np.isin(head.labels[mask], NOT_BRAIN).mean()
    return found


def main() -> None:
    print("| Head | Variant |", " | ".join(COLUMNS), "| Seconds |")
    print("|---" * (len(COLUMNS) + 3) + "|")
    for name, make in HEADS.items():
        original = make()
        varied = name in ("BrainWeb T1", "philips")
        for variant in list(VARIANTS)[: None if varied else 1]:
            head = VARIANTS[variant](original)
            with use_threads(2):
                start = time.perf_counter()
                mask = find_brain(head.scan)[0]
                seconds = time.perf_counter() - start
            found = scores(head, mask)
            cells = [f"{found[column]:.4f}" if column in found else "" for column in COLUMNS]
            print(f"| {name} | {variant} |", " | ".join(cells), f"| {seconds:.1f} |", flush=True)


if __name__ == "__main__":
    main()
