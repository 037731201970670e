"""The default method: tissue fractions."""

from dataclasses import dataclass

import numpy as np

from voxmix.core.fit import Fit
from voxmix.core.method import Method, parameter
from voxmix.core.volume import Volume


@dataclass(frozen=True)
class Parameters:
    max_iterations: int = parameter(20, "most rounds of class means and bias field", at_least=1)


def fit(volume: Volume, parameters: Parameters) -> Fit:
    image = volume.data[0]
    sample = image[volume.mask][::7]
    means = np.quantile(sample, [0.05, 0.4, 0.85])
    for _ in range(parameters.max_iterations):
        nearest = np.searchsorted((means[1:] + means[:-1]) / 2, sample)
        means = np.bincount(nearest, sample, 3) / np.maximum(np.bincount(nearest, minlength=3), 1)
    maps = np.stack([np.interp(image, means, row) * volume.mask for row in np.eye(3)])
    labels = ((maps.argmax(axis=0) + 1) * volume.mask).astype(np.uint8)
    return Fit(maps.astype(np.float32), labels, "fractions", means[:, None])


METHOD = Method("Tissue fractions", (), Parameters, fit, models_bias=True, multichannel=True)
