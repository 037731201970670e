"""Fuzzy c-means through a Gaussian kernel, with a neighbour term and no bias field."""

from voxmix.core.fit import Fit
from voxmix.core.method import Method
from voxmix.core.volume import Volume
from voxmix.methods.clustering.distances import Kernels
from voxmix.methods.clustering.loop import Clustering, Fuzzy
from voxmix.methods.clustering.rules import fuzzy
from voxmix.methods.parts.image import Image


def fit(volume: Volume, parameters: Fuzzy) -> Fit:
    return (
        Clustering(Image(volume), Kernels(None), fuzzy(parameters.fuzzifier))
        .run(parameters)
        .result()
    )


METHOD = Method(
    "Baseline: Gaussian-kernel fuzzy c-means, with a neighbour term",
    (
        "Yang and Tsai (2008). A Gaussian kernel-based fuzzy c-means algorithm with a spatial "
        "bias correction.",
    ),
    Fuzzy,
    fit,
)
