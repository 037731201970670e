"""A Gaussian mixture of log intensities, with the smoothed residual as the bias."""

from voxmix.core.fit import Fit
from voxmix.core.method import Method
from voxmix.core.volume import Volume
from voxmix.methods.clustering.distances import Gaussians
from voxmix.methods.clustering.fields import LogOffset
from voxmix.methods.clustering.loop import WINDOW_MM, Clustering, Windowed
from voxmix.methods.clustering.rules import bayes
from voxmix.methods.clustering.smoothers import window
from voxmix.methods.parts.image import Image


def fit(volume: Volume, parameters: Windowed) -> Fit:
    image = Image(volume)
    blocks = image.blocks(parameters.window, WINDOW_MM)
    field = LogOffset(image, blocks, window(blocks))
    return Clustering(image, Gaussians(), bayes, field).run(parameters).result()


METHOD = Method(
    "Baseline: Gaussian mixture with a smoothed bias field",
    ("Wells, Grimson, Kikinis and Jolesz (1996). Adaptive segmentation of MRI data.",),
    Windowed,
    fit,
    models_bias=True,
)
