"""Each voxel belongs to the nearest class mean."""

from voxmix.core.fit import Fit
from voxmix.core.method import Method
from voxmix.core.volume import Volume
from voxmix.methods.clustering.distances import Squares
from voxmix.methods.clustering.loop import Clustering, Stopping
from voxmix.methods.clustering.rules import closest
from voxmix.methods.parts.image import Image


def fit(volume: Volume, parameters: Stopping) -> Fit:
    return Clustering(Image(volume), Squares(), closest).run(parameters).result()


METHOD = Method(
    "Baseline: k-means on the intensities",
    ("Lloyd (1982). Least squares quantization in PCM.",),
    Stopping,
    fit,
    multichannel=True,
)
