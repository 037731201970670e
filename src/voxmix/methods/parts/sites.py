"""From a `Volume` to the sites of a Potts field and back."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from voxmix.compute.device import download, upload
from voxmix.core.errors import InputError
from voxmix.core.fit import Fit
from voxmix.core.volume import Volume
from voxmix.methods.parts.gaps import complete_voxels
from voxmix.methods.parts.outcome import judged
from voxmix.model.histogram import spread_sample
from voxmix.model.labels import labels_of
from voxmix.model.potts.chessboard import Chessboard
from voxmix.model.potts.field import PottsField
from voxmix.model.potts.limits import MeanLimits
from voxmix.model.seeding import add_centres

_SAMPLE = 10_000
_MOST_DRIFT = 0.2  # of the way to the next tissue: what partly filled voxels can explain
_OUTLYING = 3  # standard deviations of a pure tissue


def board_of(volume: Volume, diagonals: bool) -> Chessboard:
    """Its first group of sites has every channel."""
    missing = volume.missing
    if missing is None:
        missing = np.zeros((len(volume.data), 1, 1, 1), bool)
    return Chessboard(volume.mask, volume.spacing, missing, diagonals)


@dataclass(frozen=True, eq=False)
class Sites:
    """Standardised features on a board. The first of them are one intensity for each channel."""

    volume: Volume
    board: Chessboard
    features: np.ndarray  # float32 (1 + features, sites), after a row of ones; on the device
    centres: np.ndarray  # of each feature before standardising
    spreads: np.ndarray

    @classmethod
    def of(
        cls, volume: Volume, board: Chessboard, images: Iterable[np.ndarray], count: int
    ) -> "Sites":
        """Image f of the `count` must come from channel f modulo the number of channels."""
        features = np.ones((1 + count, len(board)), np.float32)
        centres, spreads = np.zeros((2, count))
        for index, (row, image) in enumerate(zip(features[1:], images, strict=True)):
            channel = index % len(volume.data)
            row[:] = board.pack(image)
            known = row if volume.missing is None else row[~board.pack(volume.missing[channel])]
            centres[index] = known.mean(dtype=np.float64)
            spreads[index] = known.std(dtype=np.float64, mean=centres[index])
            if not spreads[channel]:
                raise InputError(f"Image {channel + 1} is constant in the mask. Leave it out.")
            row -= np.float32(centres[index])
            # A detail band that holds only rounding error is dropped, not scaled up.
            row /= np.float32(
                spreads[index] if spreads[index] > 1e-5 * spreads[channel] else np.inf
            )
        sites = cls(volume, board, upload(features), centres, spreads)
        distinct = len(np.unique(sites.sample(sites.complete()), axis=0))
        if distinct < sites.classes:
            raise InputError(
                f"Found only {distinct} distinct values for {sites.classes} classes. Ask for fewer."
            )
        return sites

    @property
    def channels(self) -> int:
        return len(self.volume.data)

    @property
    def classes(self) -> int:
        assert self.volume.classes is not None
        return self.volume.classes

    def complete(self, among: np.ndarray | None = None) -> np.ndarray:
        """Which sites have every channel, and are among the given voxels of the box."""
        chosen = complete_voxels(self.volume)
        if among is None:
            return np.flatnonzero(self.board.pack(chosen))
        wanted = np.zeros_like(chosen)
        wanted.put(among, True)
        chosen &= wanted
        return np.flatnonzero(self.board.pack(chosen))

    def sample(self, sites: np.ndarray) -> np.ndarray:
        """Intensities (n, channels) at an evenly spread share of `sites`."""
        sites = spread_sample(sites, _SAMPLE)
        return download(self.features[1 : 1 + self.channels].take(upload(sites), axis=1)).T.astype(
            np.float64
        )

    def anchors(self) -> list[np.ndarray] | None:
        """Intensities at the anchors of each class, if all have some."""
        anatomy = self.volume.anatomy
        if anatomy is None:
            return None
        found = [self.sample(self.complete(voxels)) for voxels in anatomy.anchors]
        return found if all(map(len, found)) else None

    def clip_to(self, anchors: list[np.ndarray] | None) -> None:
        """Cut off intensities that no mixture of the pure tissues has.

        Vessels and a rim that fades to 0 would widen every class, until the prior drowned the data.
        """
        if anchors is None:
            return
        pure = np.array([np.median(values, axis=0) for values in anchors])
        reach = _OUTLYING * np.max([values.std(axis=0) for values in anchors], axis=0)
        ends = np.array([pure.min(axis=0) - reach, pure.max(axis=0) + reach], np.float32)
        intensities = self.features[1 : 1 + self.channels]
        np.clip(intensities, *upload(ends[:, :, None]), out=intensities)

    def mean_limits(self, anchors: list[np.ndarray] | None) -> MeanLimits:
        """Keep each class between its pure tissue and a little way towards those that it touches.

        On real scans free classes drift: CSF into dark GM, and GM into the mixed voxels beside CSF.
        """
        if anchors is None:
            return MeanLimits()
        pure = np.array([np.median(values, axis=0) for values in anchors])
        low, high = pure.copy(), pure.copy()
        for pair in itertools.pairwise(range(len(pure))):
            for own, other in (pair, pair[::-1]):
                reach = pure[own] + _MOST_DRIFT * (pure[other] - pure[own])
                low[own], high[own] = np.minimum(low[own], reach), np.maximum(high[own], reach)
        details = [(0, 0), (0, len(self.centres) - self.channels)]
        return MeanLimits(
            np.pad(low, details, constant_values=-np.inf),
            np.pad(high, details, constant_values=np.inf),
        )

    def given_centres(self, init: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """The intensities of the classes in `init`. Roulette places any that it lacks."""
        sites = self.complete()
        given = self.board.pack(init)[sites]
        members = [sites[given == k + 1] for k in range(self.classes)]
        present = np.array([len(member) > 0 for member in members])
        if not present.any():
            raise InputError("The starting labels are all 0 in the mask. Check --init.")
        centres = np.array([self.sample(m).mean(axis=0) for m in members if len(m)])
        centres = add_centres(self.sample(sites), centres, self.classes, random)
        return centres[np.argsort(np.argsort(~present, kind="stable"))]

    def starting_labels(self, centres: np.ndarray) -> np.ndarray:
        """`volume.init` where it has a label, and elsewhere the nearest centre."""
        board = self.board
        terms = np.array([(0, row) for row in range(1 + self.channels)])
        field = PottsField(board, self.features, terms, len(centres))
        seen = board.observed[:, None] * centres
        field.improve(np.dstack([-np.square(seen).sum(axis=2) / 2, seen]), coupling=0)
        labels = field.labels
        if self.volume.init is None:
            return labels
        given = board.pack(self.volume.init)
        return np.where(given > 0, given, labels)

    def in_units(self, intensities: np.ndarray) -> np.ndarray:
        """Undo the standardising of (..., channels)."""
        return self.centres[: self.channels] + self.spreads[: self.channels] * intensities

    def fit(self, posteriors: np.ndarray, means: np.ndarray, **details: Any) -> Fit:
        """The result for posteriors (K, sites) and standardised means."""
        maps = self.board.unpack(posteriors)
        labels = download(labels_of(maps, upload(self.volume.mask)))
        fit = Fit(download(maps), labels, "posteriors", self.in_units(means), **details)
        return judged(fit, self.volume)
