"""Membership rules: from the (K, n) distances of voxels to classes, their shares in the classes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from voxmix.model.mixtures.skew_normal import posteriors


class Shares(NamedTuple):
    memberships: np.ndarray  # (K, n), summing to 1 over the classes
    weights: np.ndarray  # (K, n): how much each voxel counts in each class's update
    energy: np.ndarray  # (n,): each voxel's term of the objective


Rule = Callable[[np.ndarray], Shares]


def closest(distances: np.ndarray) -> Shares:
    chosen = distances.argmin(axis=0) == np.arange(len(distances))[:, None]
    memberships = chosen.astype(distances.dtype)
    return Shares(memberships, memberships, distances.min(axis=0))


def bayes(distances: np.ndarray) -> Shares:
    """Posteriors, where a distance is minus the log of a class's weight times its density."""
    memberships, log_total = posteriors(-distances)
    return Shares(memberships, memberships, -log_total)


def fuzzy(fuzzifier: float) -> Rule:
    """Bezdek's rule: memberships fall with a power of the distance."""

    def rule(distances: np.ndarray) -> Shares:
        distances = np.maximum(distances, 1e-12)
        memberships = (distances.min(axis=0) / distances) ** (1 / (fuzzifier - 1))
        memberships /= memberships.sum(axis=0)
        weights = memberships**fuzzifier
        return Shares(memberships, weights, (weights * distances).sum(axis=0))

    return rule


def possibilistic(widths: np.ndarray) -> Rule:
    """Fuzzy memberships, with weights that add how typical a voxel is of each class by itself."""

    def rule(distances: np.ndarray) -> Shares:
        memberships, weights, energy = fuzzy(2)(distances)
        typical = 1 / (1 + distances / widths[:, None].astype(distances.dtype))
        return Shares(memberships, weights + typical**2, energy + (typical * distances).sum(axis=0))

    return rule
