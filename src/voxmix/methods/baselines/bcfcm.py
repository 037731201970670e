"""Fuzzy c-means on log intensities, with a neighbour term and a smoothed bias."""

from dataclasses import dataclass

from voxmix.core.fit import Fit
from voxmix.core.method import Method, parameter
from voxmix.core.volume import Volume
from voxmix.methods.clustering.distances import Squares
from voxmix.methods.clustering.fields import LogOffset
from voxmix.methods.clustering.loop import WINDOW_MM, Clustering, Fuzzy, Windowed
from voxmix.methods.clustering.rules import fuzzy
from voxmix.methods.clustering.smoothers import window
from voxmix.methods.parts.image import Image


@dataclass(frozen=True)
class Parameters(Windowed, Fuzzy):
    neighbours: float = parameter(
        0.85, "weight of the neighbours' distances", at_least=0, at_most=100
    )


def fit(volume: Volume, parameters: Parameters) -> Fit:
    image = Image(volume)
    blocks = image.blocks(parameters.window, WINDOW_MM)
    classes, field = Squares(parameters.neighbours), LogOffset(image, blocks, window(blocks))
    return Clustering(image, classes, fuzzy(parameters.fuzzifier), field).run(parameters).result()


METHOD = Method(
    "Baseline: bias-corrected fuzzy c-means, with a neighbour term",
    (
        "Ahmed, Yamany, Mohamed, Farag and Moriarty (2002). A modified fuzzy c-means algorithm "
        "for bias field estimation and segmentation of MRI data.",
    ),
    Parameters,
    fit,
    models_bias=True,
)
