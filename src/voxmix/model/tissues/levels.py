"""The intensity of each pure tissue, and the bias field that bends it.

Both come from lattice points with even surroundings. A voxel on a slope is a mixture, and would
pull the tissues towards each other.
"""

from dataclasses import dataclass

import numpy as np

from voxmix.compute.threads import parallel_map
from voxmix.core.volume import Volume
from voxmix.model.bias import TissueField
from voxmix.model.filters import blur
from voxmix.model.lattice import Lattice, flattest, quantile, survey_of
from voxmix.model.tissues.axis import TissueAxis, channel_errors

COARSE_MM = 1.8  # between neighbours further apart than this, there is room for a cortex
_TOLERANCE = 0.003  # mean change of the points on the tissue axis
_PURE_MIDDLE, _PURE_INNER = 0.5, 0.2  # the share of each tissue's points that is taken for pure
_LOCAL_WIDTH_MM = 8.5


@dataclass(frozen=True, eq=False)
class Levels:
    """Three layered tissues, outermost first."""

    axis: TissueAxis
    fields: list[TissueField]  # one a channel
    lattice: Lattice
    inside: np.ndarray  # the lattice points whose surroundings lie in the mask
    values: np.ndarray  # at those points: corrected, on the axis
    roughness: np.ndarray  # likewise
    iterations: int
    converged: bool

    def bias(self, mask: np.ndarray) -> np.ndarray:
        """The fields, float32 (channels, *box): mean 1 in the mask, and 1 outside."""
        gains = np.ones_like(mask, np.float32, "C", shape=(len(self.fields), *mask.shape))
        for gain, field in zip(gains, self.fields, strict=True):
            field.fitter.basis.exponential(field.coefficients, mask, gain)
        return gains

    def local(self, rounds: int) -> np.ndarray:
        """The middle and the inner tissue's level at each lattice point, float32 (2, *lattice).

        Real tissues are not even: deep GM is closer to WM than the cortex is, for one. Changes as
        small as noise would cause are shrunk away.
        """
        overall = self.axis.levels[1:].astype(np.float32)
        local = np.empty((2, *self.inside.shape), np.float32)
        local[0], local[1] = overall
        cells = np.flatnonzero(self.inside)
        sigmas = _LOCAL_WIDTH_MM / self.lattice.spacing

        def refit(job: tuple[np.ndarray, float]) -> np.ndarray:
            pure = np.flatnonzero(flattest(self.roughness, job[0], 0.5))
            counts, sums = np.zeros((2, *self.inside.shape), np.float32)
            counts.put(cells[pure], 1)
            sums.put(cells[pure], self.values[pure] - self.values[pure].sum() / max(len(pure), 1))
            change = blur(sums, sigmas) / (blur(counts, sigmas) + 0.025)
            return job[1] + change * change * change / (change * change + 0.04**2)

        for _ in range(rounds):
            tissues = _nearest(self.values, local[0].take(cells), local[1].take(cells))
            local = np.stack(parallel_map(refit, zip(tissues, overall, strict=True)))
        local[0] = np.clip(local[0], 0.5 * overall[0], (overall[0] + 1) / 2)
        local[1] = np.maximum(local[1], local[0] + 0.4 * (1 - overall[0]))
        return local


def fit_levels(volume: Volume, stiffness: float = 1.0, max_iterations: int = 30) -> Levels:
    """Start from the volume's anchors, then alternate between the fields and the tissues."""
    assert volume.anatomy is not None
    lattice, surveys = survey_of(volume)
    inside = np.any([np.isfinite(survey.roughness) for survey in surveys], axis=0)
    observed = np.array([survey.mean[inside] for survey in surveys])
    rough = np.array([survey.roughness[inside] for survey in surveys])
    present = np.isfinite(rough)
    missing = None if present.all() else ~present
    for channel, known in zip(rough, present, strict=True):
        channel[~known] = quantile(channel[known], 0.5)
    voxels, depth = lattice.voxels[inside], lattice.depth[inside]
    pure = [np.isin(voxels, anchors) for anchors in volume.anatomy.anchors]
    shallow = depth <= quantile(depth, 0.6)  # cortex, not deep GM, sets the middle level
    noise = volume.anatomy.noise
    whole = present.all(axis=0)
    slopes = np.array([survey.slopes[:, inside][:, whole] for survey in surveys])
    fields = [TissueField(lattice, inside, stiffness) for _ in observed]
    gains, values = np.ones_like(observed), np.full(len(voxels), np.inf, np.float32)
    iterations, converged = 0, False
    while iterations < max_iterations and not converged:
        iterations += 1
        for channel, field in enumerate(fields if volume.estimate_bias else []):
            tissues = [points & present[channel] for points in pure[1:]]
            gains[channel] = field.refit(observed[channel], tissues)
        corrected = observed / gains
        means = _means(corrected, present, pure)
        samples = corrected[:, whole], slopes / gains[:, None, whole]
        errors = channel_errors(*samples, means, noise, volume.anatomy.clearest)
        axis = TissueAxis.fit(means, errors)
        previous, values = values, axis.project(corrected, missing)
        roughness = np.abs(axis.weights).astype(np.float32) @ (rough / gains)
        converged = bool(np.mean(np.abs(values - previous)) < _TOLERANCE)
        middle, inner = _nearest(values, *axis.levels[1:].astype(np.float32))
        pure[1] = flattest(roughness, middle & shallow, _PURE_MIDDLE)
        pure[2] = flattest(roughness, inner, _PURE_INNER)
    scatter = float(np.linalg.norm(axis.weights * noise))
    if lattice.voxel_size[lattice.reach > 0].max(initial=0) < COARSE_MM:
        sample = corrected
        scatter /= np.sqrt(np.prod(np.where(lattice.reach, 3, 1)))
    else:  # the surroundings are wider than cortex and ventricles: only single voxels are pure
        sample = np.array([image.take(voxels) for image in volume.data]) / gains
        values = axis.project(sample, missing)
        width = max(1.5 * scatter, 0.2 * abs(1 - axis.levels[1]))
        peak = _crowd(values, axis.levels[1], width)
        # Real cortex often has no peak at this size; then the even points are the better guess.
        flanks = np.abs(np.abs(values - quantile(values[peak], 0.5)) - 1.5 * width) < width / 2
        if peak.sum() > 1.4 * flanks.sum():
            pure[1] = peak
    # The outer anchors are extremes. In small ventricles even they are partly mixed, so start from
    # the furthest; in large ones noise has carried them too far, so climb back to the crowd.
    pure[0] = _crowd(values, quantile(values[pure[0]], 0.15), 2 * scatter)
    axis = TissueAxis.fit(_means(sample, present, pure), errors)
    values = axis.project(corrected, missing)
    return Levels(axis, fields, lattice, inside, values, roughness, iterations, converged)


def _nearest(values: np.ndarray, middle: np.ndarray, inner: np.ndarray) -> list[np.ndarray]:
    """The points nearest to the middle level, and those nearest to the inner one."""
    to_outer, to_middle, to_inner = np.abs(values), np.abs(values - middle), np.abs(values - inner)
    tissue = np.minimum(to_middle, to_inner) <= to_outer
    return [tissue & (to_middle <= to_inner), tissue & (to_middle > to_inner)]


def _means(corrected: np.ndarray, present: np.ndarray, pure: list[np.ndarray]) -> np.ndarray:
    means = np.empty((3, len(corrected)))
    for k, channel in np.ndindex(means.shape):
        known = corrected[channel][pure[k] & present[channel]]
        means[k, channel] = quantile(known if len(known) else corrected[channel], 0.5)
    return means


def _crowd(values: np.ndarray, centre: float, width: float) -> np.ndarray:
    """The points within `width` of the peak of their density that lies nearest to `centre`."""
    ordered = np.sort(values).astype(np.float64)
    for _ in range(8):
        low, at, high = np.searchsorted(ordered, [centre - width, centre, centre + width])
        # However narrow the width, enough points for a median.
        low, high = max(min(low, at - 8), 0), min(max(high, at + 8), len(ordered))
        centre = ordered[(low + high) // 2]
    return (values >= ordered[low]) & (values <= ordered[high - 1])
