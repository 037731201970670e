"""Run a method on a prepared subject, and put its classes in the order of the outputs."""

from dataclasses import replace

import numpy as np

from voxmix.brain.anatomy import tissue_order
from voxmix.core.fit import Fit
from voxmix.model.bias import extend_field
from voxmix.model.levels import fit_levels
from voxmix.pipeline.options import Choice
from voxmix.pipeline.prepare import Subject


def fit_classes(subject: Subject, choice: Choice) -> Fit:
    volume, bias = subject.volume, None
    if volume.anatomy and volume.estimate_bias and not choice.method.models_bias:
        bias = fit_levels(volume).bias(volume.mask)
        volume = replace(volume, data=volume.data / bias, estimate_bias=False)
    fit = choice.method.fit(volume, choice.parameters)
    if bias is not None:
        fit = replace(fit, bias=bias)
    if fit.bias is not None and volume.mask is not subject.region:  # carry on through the lesions
        lesions = subject.region & ~volume.mask
        fields = [extend_field(field, volume.mask, lesions) for field in fit.bias]
        fit = replace(fit, bias=np.stack(fields))
    if volume.anatomy:
        return fit.reordered(tissue_order(fit, volume.anatomy))
    return fit.reordered(np.argsort(fit.means[:, 0], kind="stable"))
