"""Compare Markov chains."""

import numpy as np
from scipy.optimize import linear_sum_assignment


def split_rhat(draws: np.ndarray) -> np.ndarray:
    """Split R-hat (Gelman et al. 2013) of each quantity in draws (chains, length, ...)."""
    length = draws.shape[1] // 2
    halves = np.concatenate([draws[:, :length], draws[:, -length:]]) - draws[0, 0]
    within = halves.var(axis=1, ddof=1).mean(axis=0)
    pooled = within * (length - 1) / length + halves.mean(axis=1).var(axis=0, ddof=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(pooled > 0, np.sqrt(pooled / within), 1)


def matching_order(means: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """The order of classes that brings `means[order]` closest to `reference`, both (K, images)."""
    return linear_sum_assignment(np.square(reference[:, None] - means).sum(axis=2))[1]
