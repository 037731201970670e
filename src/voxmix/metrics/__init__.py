"""How close a segmentation or an image is to a reference.

Every function takes what was found first and the reference second, as arrays of one shape.
"""

from voxmix.metrics.images import (
    average_difference,
    image_fidelity,
    image_scores,
    maximum_distance,
    mean_absolute_difference,
    mse,
    psnr,
    snr,
)
from voxmix.metrics.labels import dice, hausdorff95, jaccard, label_scores, volume_similarity

__all__ = [
    "average_difference",
    "dice",
    "hausdorff95",
    "image_fidelity",
    "image_scores",
    "jaccard",
    "label_scores",
    "maximum_distance",
    "mean_absolute_difference",
    "mse",
    "psnr",
    "snr",
    "volume_similarity",
]
