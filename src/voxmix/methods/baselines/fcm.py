"""Memberships that fall with the squared distance to each class centre."""

from voxmix.core.fit import Fit
from voxmix.core.method import Method
from voxmix.core.volume import Volume
from voxmix.methods.clustering.distances import Squares
from voxmix.methods.clustering.loop import Clustering, Fuzzy
from voxmix.methods.clustering.rules import fuzzy
from voxmix.methods.parts.image import Image


def fit(volume: Volume, parameters: Fuzzy) -> Fit:
    return (
        Clustering(Image(volume), Squares(), fuzzy(parameters.fuzzifier)).run(parameters).result()
    )


METHOD = Method(
    "Baseline: fuzzy c-means",
    ("Bezdek (1981). Pattern recognition with fuzzy objective function algorithms.",),
    Fuzzy,
    fit,
    multichannel=True,
)
