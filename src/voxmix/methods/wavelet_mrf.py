"""The variable-weight multiresolution MRF in the undecimated complex wavelet domain."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from voxmix import wavelets
from voxmix.core.fit import Fit
from voxmix.core.method import Method, parameter
from voxmix.core.volume import Volume
from voxmix.methods._scales import (
    PUBLISHED,
    PyramidParameters,
    coarse_to_fine,
    filled_images,
    icm_board,
)
from voxmix.methods._sites import Sites


@dataclass(frozen=True)
class Parameters(PyramidParameters):
    features: Literal["auto", "oriented", "pooled", "lowpass"] = parameter(
        "auto", "detail bands beside the low-pass; auto is oriented in 2D and pooled in 3D"
    )
    coarse_weight: float = parameter(
        10.0, "extra weight of the data at first, at the wavelet scales", at_least=0, at_most=1000
    )
    fine_weight: float = parameter(
        0.25, "the same at the image's own scale", at_least=0, at_most=1000
    )


def fit(volume: Volume, parameters: Parameters) -> Fit:
    levels = parameters.levels_for(volume)
    return coarse_to_fine(_scales(volume, levels, parameters), levels + 1, parameters, volume.seed)


def _scales(volume: Volume, levels: int, parameters: Parameters) -> Iterator[tuple[Sites, float]]:
    board = icm_board(volume)
    finest = Sites.of(volume, board, volume.data, len(volume.data))
    # Centred, so that rounding in the filters is small beside the contrast.
    filled = zip(filled_images(volume), finest.centres, strict=True)
    images = [(image - np.float32(centre)).squeeze() for image, centre in filled]
    ndim, kind = images[0].ndim, parameters.features
    if kind == "auto":
        kind = "pooled" if ndim == 3 else "oriented"
    details = {"lowpass": 0, "pooled": 1, "oriented": (2**ndim - 1) * 2 ** (ndim - 1)}[kind]
    smooth = [images]
    for level in range(1, levels + 1):
        smooth.append([wavelets.lowpass(image, level) for image in images])
    for level in range(levels, 0, -1):
        coarser = smooth.pop()
        bands: Iterable[np.ndarray] = ()
        if kind == "pooled":
            pairs = zip(smooth[-1], coarser, strict=True)
            bands = [wavelets.detail_strength(*pair, level) for pair in pairs]
        elif kind == "oriented":
            by_channel = [wavelets.magnitudes(image, level) for image in images]
            bands = itertools.chain.from_iterable(zip(*by_channel, strict=True))
        count = len(images) * (1 + details)
        sites = Sites.of(volume, board, itertools.chain(coarser, bands), count)
        yield sites, parameters.coarse_weight
    yield finest, parameters.fine_weight


METHOD = Method(
    "Markov random field on complex wavelet features, coarse to fine; for heavy noise",
    (
        "Fan, Sun, Zhang, Zhang, Li and Wang (2021). Magnetic-resonance image segmentation based "
        "on improved variable weight multi-resolution Markov random field in undecimated complex "
        "wavelet domain.",
        "Hill, Anantrasirichai, Achim, Al-Mualla and Bull (2015). Undecimated dual-tree complex "
        "wavelet transforms.",
    ),
    Parameters,
    fit,
    published=PUBLISHED | {"levels": 2, "fine_weight": 1.0},
    multichannel=True,
)
