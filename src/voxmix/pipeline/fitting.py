"""Run a method on a prepared subject and judge what it returns."""

import numpy as np

from voxmix.core.fit import Fit
from voxmix.core.result import Check
from voxmix.pipeline.options import Choice
from voxmix.pipeline.prepare import Subject


def fit_classes(subject: Subject, choice: Choice) -> Fit:
    fit = choice.method.fit(subject.volume, choice.parameters)
    return fit.reordered(np.argsort(fit.means[:, 0]))


def check_fit(subject: Subject, fit: Fit) -> tuple[Check, ...]:
    if fit.failure:
        return (Check("convergence", "fail", fit.failure),)
    if not fit.converged:
        return (Check("convergence", "warn", f"No convergence in {fit.iterations} iterations."),)
    return (Check("convergence", "pass", "The fit converged."),)
