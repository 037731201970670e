"""A Gaussian mixture of log intensities, with a polynomial as the bias."""

from dataclasses import dataclass

from voxmix.core.fit import Fit
from voxmix.core.method import Method, parameter
from voxmix.core.volume import Volume
from voxmix.methods.clustering.distances import Gaussians
from voxmix.methods.clustering.fields import LogOffset
from voxmix.methods.clustering.loop import WINDOW_MM, Clustering, Stopping
from voxmix.methods.clustering.rules import bayes
from voxmix.methods.clustering.smoothers import polynomial
from voxmix.methods.parts.image import Image


@dataclass(frozen=True)
class Parameters(Stopping):
    degree: int = parameter(4, "total degree of the log bias", at_least=1, at_most=8)


def fit(volume: Volume, parameters: Parameters) -> Fit:
    image = Image(volume)
    blocks = image.blocks(None, WINDOW_MM)
    field = LogOffset(image, blocks, polynomial(blocks, parameters.degree))
    return Clustering(image, Gaussians(), bayes, field).run(parameters).result()


METHOD = Method(
    "Baseline: Gaussian mixture with a polynomial bias field",
    (
        "Van Leemput, Maes, Vandermeulen and Suetens (1999). Automated model-based bias field "
        "correction of MR images of the brain.",
    ),
    Parameters,
    fit,
    models_bias=True,
)
