"""The tools that voxmix is compared with. Each takes stripped images and gives three tissue maps.

Nothing here imports voxmix, so that a peer's time and memory are its own.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

# Maps (3, *shape) in any order, and the corrected first image.
Outcome = tuple[np.ndarray, np.ndarray]
Peer = Callable[[list[np.ndarray], np.ndarray, tuple[float, ...]], Outcome]


def _n4(
    arrays: list[np.ndarray], mask: np.ndarray, spacing: tuple[float, ...], denoise: bool = False
) -> tuple[list[Any], Any]:
    import ants

    region = ants.from_numpy(mask.astype(np.float32), spacing=spacing)
    images = [ants.from_numpy(array.astype(np.float32), spacing=spacing) for array in arrays]
    if denoise:
        images = [ants.denoise_image(image, region) for image in images]
    return [ants.n4_bias_field_correction(image, region) for image in images], region


def atropos(
    arrays: list[np.ndarray], mask: np.ndarray, spacing: tuple[float, ...], denoise: bool = False
) -> Outcome:
    import ants

    images, region = _n4(arrays, mask, spacing, denoise)
    given = images if len(images) > 1 else images[0]
    found = ants.atropos(a=given, x=region, i="Kmeans[3]", m="[0.2,1x1x1]", c="[5,0]")
    return np.stack([image.numpy() for image in found["probabilityimages"]]), images[0].numpy()


def denoised_atropos(
    arrays: list[np.ndarray], mask: np.ndarray, spacing: tuple[float, ...]
) -> Outcome:
    return atropos(arrays, mask, spacing, denoise=True)


def gaussian_mixture(
    arrays: list[np.ndarray], mask: np.ndarray, spacing: tuple[float, ...]
) -> Outcome:
    from sklearn.mixture import GaussianMixture

    corrected = [image.numpy() for image in _n4(arrays, mask, spacing)[0]]
    voxels = np.column_stack([image[mask] for image in corrected])
    maps = np.zeros((3, *mask.shape), np.float32)
    maps[:, mask] = GaussianMixture(3, random_state=0).fit(voxels).predict_proba(voxels).T
    return maps, corrected[0]


def dipy_hmrf(arrays: list[np.ndarray], mask: np.ndarray, spacing: tuple[float, ...]) -> Outcome:
    from dipy.segment.tissue import TissueClassifierHMRF

    corrected = _n4(arrays[:1], mask, spacing)[0][0].numpy() * mask
    maps = TissueClassifierHMRF(verbose=False).classify(corrected, 3, 0.1, max_iter=10)[2]
    return np.moveaxis(maps, -1, 0), corrected


def nipy_vem(arrays: list[np.ndarray], mask: np.ndarray, spacing: tuple[float, ...]) -> Outcome:
    from nipy.algorithms.segmentation import BrainT1Segmentation

    corrected = _n4(arrays[:1], mask, spacing)[0][0].numpy()
    found = BrainT1Segmentation(corrected.astype(np.float64), mask=mask, model="5k", beta=0.5)
    return np.moveaxis(found.ppm, -1, 0), corrected


BASELINE = "n4-atropos"
PEERS: dict[str, Peer] = {
    BASELINE: atropos,
    "denoise-n4-atropos": denoised_atropos,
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
