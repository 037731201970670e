"""Fuzzy c-means with a gain field that is penalised for slope and bend."""

from dataclasses import dataclass

from voxmix.core.fit import Fit
from voxmix.core.method import Method, parameter
from voxmix.core.volume import Volume
from voxmix.methods.clustering.distances import Squares
from voxmix.methods.clustering.fields import Gain
from voxmix.methods.clustering.loop import WINDOW_MM, Clustering, Fuzzy
from voxmix.methods.clustering.rules import fuzzy
from voxmix.methods.clustering.smoothers import penalised
from voxmix.methods.parts.image import SPREAD, Image


@dataclass(frozen=True)
class Parameters(Fuzzy):
    slope_penalty: float = parameter(2e5, "on the squared gradient of the bias, per mm", above=0)
    bend_penalty: float = parameter(2e8, "on its squared Laplacian", at_least=0)


def fit(volume: Volume, parameters: Parameters) -> Fit:
    image = Image(volume)
    blocks = image.blocks(None, WINDOW_MM)
    # A gain moves intensities in proportion to their level, however small their range.
    level = (image.top[0] / SPREAD) ** 2
    smoother = penalised(blocks, level * parameters.slope_penalty, level * parameters.bend_penalty)
    field = Gain(image, blocks, smoother)
    return Clustering(image, Squares(), fuzzy(parameters.fuzzifier), field).run(parameters).result()


METHOD = Method(
    "Baseline: adaptive fuzzy c-means, with a penalised bias field",
    ("Pham and Prince (1999). Adaptive fuzzy segmentation of magnetic resonance images.",),
    Parameters,
    fit,
    models_bias=True,
)
