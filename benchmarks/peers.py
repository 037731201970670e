"""The tools that voxmix is compared with. Each takes stripped images and gives class maps.

Nothing here imports voxmix, so that a peer's time and memory are its own.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np


class Problem(NamedTuple):
    arrays: list[np.ndarray]
    mask: np.ndarray
    spacing: tuple[float, ...]
    classes: int


Outcome = tuple[np.ndarray, np.ndarray]  # maps (K, *shape) in any order; the corrected first image


def _n4(problem: Problem, denoise: bool = False) -> tuple[list[Any], Any]:
    import ants

    region, *images = (
        ants.from_numpy(array.astype(np.float32), spacing=problem.spacing)
        for array in (problem.mask, *problem.arrays)
    )
    if denoise:
        images = [ants.denoise_image(image, region) for image in images]
    return [ants.n4_bias_field_correction(image, region) for image in images], region


def atropos(problem: Problem, denoise: bool = False) -> Outcome:
    import ants

    images, region = _n4(problem, denoise)
    given, radius = images if len(images) > 1 else images[0], "x".join("1" * problem.mask.ndim)
    start, smoothing = f"Kmeans[{problem.classes}]", f"[0.2,{radius}]"
    found = ants.atropos(a=given, x=region, i=start, m=smoothing, c="[5,0]")
    return np.stack([image.numpy() for image in found["probabilityimages"]]), images[0].numpy()


def gaussian_mixture(problem: Problem) -> Outcome:
    from sklearn.mixture import GaussianMixture

    corrected, mask = [image.numpy() for image in _n4(problem)[0]], problem.mask
    voxels = np.column_stack([image[mask] for image in corrected])
    maps = np.zeros((problem.classes, *mask.shape), np.float32)
    maps[:, mask] = GaussianMixture(len(maps), random_state=0).fit(voxels).predict_proba(voxels).T
    return maps, corrected[0]


def dipy_hmrf(problem: Problem) -> Outcome:
    from dipy.segment.tissue import TissueClassifierHMRF

    corrected = _n4(problem)[0][0].numpy() * problem.mask
    found = TissueClassifierHMRF(verbose=False).classify(
        corrected, problem.classes, 0.1, max_iter=10
    )
    return np.moveaxis(found[2], -1, 0), corrected


def nipy_vem(problem: Problem) -> Outcome:
    from nipy.algorithms.segmentation import BrainT1Segmentation

    corrected = _n4(problem)[0][0].numpy()
    found = BrainT1Segmentation(corrected.astype(float), mask=problem.mask, model="5k", beta=0.5)
    return np.moveaxis(found.ppm, -1, 0), corrected


BASELINE = "n4-atropos"
PEERS: dict[str, Callable[[Problem], Outcome]] = {
    BASELINE: atropos,
    "denoise-n4-atropos": partial(atropos, denoise=True),
    "n4-scikit-learn": gaussian_mixture,
    "n4-dipy": dipy_hmrf,
    "n4-nipy": nipy_vem,
}
SINGLE_CONTRAST = {"n4-dipy", "n4-nipy"}
MODULES = {
    "n4-scikit-learn": "sklearn.mixture",
    "n4-dipy": "dipy.segment.tissue",
    "n4-nipy": "nipy",
}
