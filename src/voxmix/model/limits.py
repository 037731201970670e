"""One-sided limits on class means."""

from typing import NamedTuple

import numpy as np


class MeanLimits(NamedTuple):
    """Means (K, features) must keep `signs * means <= ceilings`. By default they are free."""

    signs: np.ndarray | float = 1.0
    ceilings: np.ndarray | float = np.inf

    def clip(self, means: np.ndarray) -> np.ndarray:
        return self.signs * np.minimum(self.signs * means, self.ceilings)

    def draw(
        self, centres: np.ndarray, spreads: np.ndarray, random: np.random.Generator
    ) -> np.ndarray:
        """From normals cut at the limits, even where those lie far out in a tail."""
        from scipy.special import log_ndtr, ndtri_exp

        log_mass = log_ndtr((self.ceilings - self.signs * centres) / spreads)
        scores = ndtri_exp(log_mass - random.exponential(size=centres.shape))
        return centres + self.signs * spreads * scores
