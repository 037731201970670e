"""What the mixture and clustering methods share: one intensity scale, the start and the result."""

import itertools
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from voxmix.compute.threads import parallel_range
from voxmix.core.errors import InputError
from voxmix.core.fit import Fit
from voxmix.core.volume import Volume
from voxmix.model.histogram import Histogram, histogram, spread_sample
from voxmix.model.kmeans import kmeans, members
from voxmix.model.mixtures.blocks import Blocks

SPREAD = 255.0
_SAMPLE = 30_000
_CHUNK = 1 << 15
_MERGED = 0.02  # the Bhattacharyya distance of like Gaussians 0.4 s.d. apart


class Image:
    """A volume on the working scale, where the central 99 % of each channel spans `SPREAD`.

    There is no offset, since a bias field multiplies. Voxels are flat indices into the box.
    """

    def __init__(self, volume: Volume, bins: int = 1024) -> None:
        self.volume, self.bins = volume, bins
        self.voxels = np.flatnonzero(volume.mask)
        self.sample = spread_sample(self.voxels, _SAMPLE)
        self._flat = volume.data.reshape(len(volume.data), -1)
        low, high = np.array([self._bulk(channel) for channel in self._flat]).T
        self.units = (
            np.where(high > low, high - low, SPREAD) / SPREAD
        )  # of the input, per unit here
        self.top = np.maximum(high / self.units, SPREAD)

    def _bulk(self, channel: np.ndarray) -> np.ndarray:
        ends = np.quantile(channel[self.sample].astype(np.float64), [0.005, 0.995])
        return ends if ends[0] < ends[1] else np.quantile(channel[self.voxels], [0, 1])

    def at(self, voxels: np.ndarray) -> np.ndarray:
        """float32 (C, n)"""
        return self._flat.take(voxels, axis=1) / self.units.astype(np.float32)[:, None]

    def box(self) -> np.ndarray:
        """float32 (C, *box), 0 outside the mask."""
        return self.volume.data / self.units.astype(np.float32)[:, None, None, None]

    @cached_property
    def histogram(self) -> Histogram:
        return histogram(self.at(self.voxels)[0], self.bins)

    @cached_property
    def summary(self) -> tuple[np.ndarray, np.ndarray]:
        """(C, n) values and their counts: the histogram of one channel, or a sample of several."""
        if len(self._flat) == 1:
            return self.histogram.values[None], self.histogram.counts
        counts = np.full(len(self.sample), len(self.voxels) / len(self.sample))
        return self.at(self.sample).astype(np.float64), counts

    def start(self, classes: int, centres: np.ndarray | None = None) -> tuple[np.ndarray, ...]:
        """(C, n) values and (K, n) weights that describe the classes to begin with.

        They come from the starting labels, or else from k-means, begun at the anchors or `centres`.
        """
        if self.volume.init is not None:
            return self._given_start(self.volume.init.ravel()[self.voxels], classes)
        values, counts = self.summary
        if anatomy := self.volume.anatomy:
            centres = np.array([np.median(self.at(at), axis=1) for at in anatomy.anchors])
        return values, members(values.T, kmeans(values.T, classes, counts, centres)) * counts

    def _given_start(self, labels: np.ndarray, classes: int) -> tuple[np.ndarray, np.ndarray]:
        groups = [self.voxels[labels == label + 1] for label in range(classes)]
        for label, voxels in enumerate(groups, 1):
            if not len(voxels):
                raise InputError(f"--init: no voxel of the mask has label {label} of 1..{classes}.")
        samples = [spread_sample(voxels, _SAMPLE) for voxels in groups]
        lengths = np.array([len(sample) for sample in samples])
        counts = np.array([len(voxels) for voxels in groups]) / lengths
        values = self.at(np.concatenate(samples)).astype(np.float64)
        return values, np.repeat(np.diag(counts), lengths, axis=1)

    def blocks(self, window: float | None, least: float) -> Blocks:
        """Blocks for a window in mm. Without one it is `least`, or more in a large picture."""
        mask, spacing = self.volume.mask, self.volume.spacing
        extent = max(np.multiply(mask.shape, spacing))
        return Blocks(mask, spacing, window or least * max(extent / 200, 1))

    def classify(self, classes: int, shares: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """float32 (K, *box) from a function that gives (K, n) shares for n voxels."""
        maps = np.zeros((classes, self.volume.mask.size), np.float32)

        def fill(start: int, stop: int) -> None:
            voxels = self.voxels[start:stop]
            for row, values in zip(maps, shares(voxels), strict=True):
                row[voxels] = values

        parallel_range(fill, len(self.voxels), step=_CHUNK)
        return maps.reshape(classes, *self.volume.mask.shape)

    def labels(self, maps: np.ndarray) -> np.ndarray:
        """The largest map of each voxel, from 1; the first on a tie."""
        labels = self.volume.mask.astype(np.uint8)

        def fill(start: int, stop: int) -> None:
            part, best = labels[start:stop], maps[0, start:stop].copy()
            for label, values in enumerate(maps[1:, start:stop], 2):
                np.maximum(part, (values > best) * np.uint8(label), out=part)
                np.maximum(best, values, out=best)

        parallel_range(fill, len(labels))
        return labels

    def with_bias(self, fit: Fit, blocks: Blocks, gains: np.ndarray) -> Fit:
        """The fit with a (C, blocks) multiplicative field joined to its bias, if one is wanted."""
        if not self.volume.estimate_bias:
            return fit
        bias = np.stack([blocks.interpolate(gain) for gain in gains])
        if fit.bias is not None:
            bias *= fit.bias
        level = np.array([field.take(self.voxels).mean(dtype=np.float64) for field in bias])
        bias /= level.astype(np.float32)[:, None, None, None]
        np.copyto(bias, 1, where=~self.volume.mask)
        return replace(fit, bias=bias, means=fit.means * level)

    def judged(self, fit: Fit) -> Fit:
        """The fit, marked as failed if it has fewer distinct classes than it should."""
        classes = len(fit.maps)
        advice = "Try fewer classes, other starting labels or, if it has one, a lower fuzzifier."
        if merged := self._merged(fit):
            return replace(fit, failure=f"{merged} of the {classes} classes merged. {advice}")
        if empty := sum(not np.any(fit.labels == label + 1) for label in range(classes)):
            return replace(fit, failure=f"{empty} of the {classes} classes ended empty. {advice}")
        return fit

    def _merged(self, fit: Fit) -> int:
        """How many classes have the same mean and spread as another."""
        values = self.at(self.sample).astype(np.float64)
        if fit.bias is not None:
            values /= fit.bias.reshape(len(values), -1)[:, self.sample]
        weights = fit.maps.reshape(len(fit.maps), -1)[:, self.sample].astype(np.float64)
        weights = weights[weights.sum(axis=1) > 0.5]
        weights /= weights.sum(axis=1, keepdims=True)
        means = weights @ values.T
        variances = weights @ values.T**2 - means**2 + 1
        merged: set[int] = set()
        for pair in itertools.combinations(range(len(means)), 2):
            (first, second), spreads = means[list(pair)], variances[list(pair)]
            pooled = spreads.mean(axis=0)
            apart = (first - second) ** 2 / pooled / 8 + np.log(pooled**2 / spreads.prod(0)) / 4
            if apart.sum() < _MERGED:
                merged.update(pair)
        return len(merged)
