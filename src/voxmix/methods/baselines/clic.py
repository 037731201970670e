"""Fuzzy c-means within a window around each voxel, with one bias for each window."""

from dataclasses import dataclass

from voxmix.core.fit import Fit
from voxmix.core.method import Method
from voxmix.core.volume import Volume
from voxmix.methods.clustering.distances import Squares
from voxmix.methods.clustering.fields import local_gain
from voxmix.methods.clustering.loop import WINDOW_MM, Clustering, Fuzzy, Windowed
from voxmix.methods.clustering.rules import fuzzy
from voxmix.methods.parts.image import Image


@dataclass(frozen=True)
class Parameters(Windowed, Fuzzy):
    """The window and the fuzzifier."""


def fit(volume: Volume, parameters: Parameters) -> Fit:
    image = Image(volume)
    blocks = image.blocks(parameters.window, WINDOW_MM)
    field = local_gain(image, blocks)
    return Clustering(image, Squares(), fuzzy(parameters.fuzzifier), field).run(parameters).result()


METHOD = Method(
    "Baseline: coherent local intensity clustering",
    (
        "Li, Xu, Anderson and Gore (2009). MRI tissue classification and bias field estimation "
        "based on coherent local intensity clustering: a unified energy minimization framework.",
    ),
    Parameters,
    fit,
    models_bias=True,
    multichannel=True,
)
