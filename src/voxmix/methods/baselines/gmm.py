"""A mixture of Gaussians, fitted by EM."""

from voxmix.core.fit import Fit
from voxmix.core.method import Method
from voxmix.core.volume import Volume
from voxmix.methods.clustering.distances import Gaussians
from voxmix.methods.clustering.loop import Clustering, Stopping
from voxmix.methods.clustering.rules import bayes
from voxmix.methods.parts.image import Image


def fit(volume: Volume, parameters: Stopping) -> Fit:
    return Clustering(Image(volume), Gaussians(), bayes).run(parameters).result()


METHOD = Method(
    "Baseline: Gaussian mixture",
    (
        "Dempster, Laird and Rubin (1977). Maximum likelihood from incomplete data via the EM "
        "algorithm.",
    ),
    Stopping,
    fit,
    multichannel=True,
)
