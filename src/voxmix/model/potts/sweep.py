"""One sweep of a hidden Potts field: iterated conditional modes (Besag 1986) or Gibbs sampling.

At a site with features y, where y[0] = 1, class k has the log probability

    coupling * (weight of its neighbours labelled k) + sum over terms (a, b) of c[k, term] y[a] y[b]

which covers any Gaussian. The class sums of the same terms are its sufficient statistics.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from voxmix.compute.jit import inline, kernel
from voxmix.compute.scalar import exp, uniform
from voxmix.compute.threads import parallel_range
from voxmix.model.histogram import spread_sample
from voxmix.model.potts.chessboard import BLOCK, VECTOR, Chessboard

_KEEP, _BEST, _DRAW = range(3)
_BLOCKS_A_TASK = 128


class Counts(NamedTuple):
    """What a sweep leaves behind."""

    sums: np.ndarray  # (groups, K, terms): each term over the sites of each class
    changed: int
    equal_pairs: float  # their total weight; valid without diagonal neighbours


class Tally(NamedTuple):
    """Where a sweep adds up the class probabilities that it meets at each site."""

    totals: np.ndarray  # float32 (K, sites)
    order: np.ndarray  # the class that goes to each row


_NO_TALLY = Tally(np.zeros((0, 0), np.float32), np.zeros(0, np.intp))


@dataclass(frozen=True, eq=False)
class Field:
    """Labels on a board and the data behind them. Coefficients are (groups, K, terms)."""

    board: Chessboard
    features: np.ndarray  # float32 (1 + features, sites); row 0 holds ones
    terms: np.ndarray  # (terms, 2) rows of `features`; term 0 is (0, 0)
    classes: int
    labels: np.ndarray  # from `Chessboard.new_labels`; sweeps change it

    def improve(self, coefficients: np.ndarray, coupling: float) -> Counts:
        """Give each site its most probable label, keeping the present one on a tie."""
        return self._sweep(_BEST, coefficients, coupling)

    def draw(
        self, coefficients: np.ndarray, coupling: float, key: int, tally: Tally | None = None
    ) -> Counts:
        """Draw each label from its full conditional, with the random stream `key`."""
        return self._sweep(_DRAW, coefficients, coupling, key, tally)

    def count(self) -> Counts:
        """The statistics of the present labels."""
        return self._sweep(_KEEP, np.zeros(self.coefficient_shape), 0)

    def probabilities(self, coefficients: np.ndarray, coupling: float) -> np.ndarray:
        """(K, sites): the full conditionals, given the present labels."""
        tally = Tally(
            np.zeros((self.classes, len(self.board)), np.float32), np.arange(self.classes)
        )
        self._sweep(_KEEP, coefficients, coupling, tally=tally)
        return tally.totals

    @property
    def coefficient_shape(self) -> tuple[int, int, int]:
        return len(self.board.observed), self.classes, len(self.terms)

    def _sweep(
        self,
        rule: int,
        coefficients: np.ndarray,
        coupling: float,
        key: int = 0,
        tally: Tally | None = None,
    ) -> Counts:
        board = self.board
        # Only differences between classes matter, and a coefficient of 0 costs nothing.
        relative = (coefficients - coefficients[:, :1]).astype(np.float32, order="C")
        arguments = (
            (board.blocks, board.runs, board.cells),
            (board.offsets, board.weights, board.odd_cells),
            (self.features, self.terms, relative, np.float32(coupling), rule, np.uint32(key)),
            tuple(tally or _NO_TALLY),
            self.labels,
        )

        def sweep_blocks(start: int, stop: int, first: int) -> Counts:
            # A kernel that returned this array would turn Ctrl-C into a SystemError.
            sums = np.zeros(self.coefficient_shape)
            return Counts(sums, *_sweep_blocks(first + start, first + stop, *arguments, sums))

        sums, changed, equal_pairs = np.zeros(self.coefficient_shape), 0, 0.0
        for first, end in zip(board.colours, board.colours[1:], strict=False):
            parts = parallel_range(sweep_blocks, end - first, first, step=_BLOCKS_A_TASK)
            sums += sum(part.sums for part in parts)
            changed += sum(part.changed for part in parts)
            equal_pairs = sum(part.equal_pairs for part in parts)  # each colour meets every pair
        return Counts(sums, changed, equal_pairs)


def estimate_coupling(field: Field, most: float) -> float:
    """The coupling in [0, most] under which the labels have the highest pseudo-likelihood."""
    from scipy.optimize import brentq

    board = field.board
    cells = spread_sample(board.cells, 20_000)
    around = field.labels[cells[:, None] + board.offsets[cells // board.odd_cells]]
    support = np.array([(around == k + 1) @ board.weights for k in range(field.classes)])
    support -= support[field.labels[cells] - 1, np.arange(len(cells))]

    def slope(coupling: float) -> float:
        odds = np.exp(coupling * support)
        return -float(((odds * support).sum(axis=0) / odds.sum(axis=0)).sum())

    if slope(0) <= 0:
        return 0.0
    return most if slope(most) >= 0 else brentq(slope, 0, most, xtol=1e-3)


_Arrays = tuple[np.ndarray, ...]
_Model = tuple[np.ndarray, np.ndarray, np.ndarray, np.float32, int, np.uint32]
_Index = np.uint64  # signed indices may wrap around, which stops a loop from vectorising


@kernel
def _sweep_blocks(
    start: int,
    stop: int,
    layout: _Arrays,
    neighbourhood: tuple[np.ndarray, np.ndarray, int],
    model: _Model,
    tally: _Arrays,
    labels: np.ndarray,
    sums: np.ndarray,
) -> tuple[int, float]:
    """The CPU's launcher: gather a block's labels, update its sites, put them back, sum up."""
    blocks, runs, cells = layout
    offsets, weights, odd_cells = neighbourhood
    features, terms, coefficients = model[:3]
    around = np.empty((len(weights), BLOCK + VECTOR), np.uint8)
    present, chosen = np.empty(BLOCK + VECTOR, np.uint8), np.empty(BLOCK, np.uint8)
    work = np.empty((coefficients.shape[1] + 2, BLOCK), np.float32)
    changed, equal_pairs = 0, 0.0
    for block in range(start, stop):
        first_run, end_run, group = blocks[block, 0], blocks[block, 1], blocks[block, 2]
        base = runs[first_run]
        size = _Index(runs[end_run] - base)
        for run in range(first_run, end_run):
            cell, at, length = cells[runs[run]], runs[run] - base, runs[run + 1] - runs[run]
            side = int(cell >= odd_cells)
            # Copying whole vectors is quicker, and the next run overwrites the excess.
            width = _Index(length + -length % VECTOR)
            for x in range(width):
                present[_Index(at) + x] = labels[_Index(cell) + x]
            for n in range(len(weights)):
                source = _Index(cell + offsets[side, n])
                for x in range(width):
                    around[n, _Index(at) + x] = labels[source + x]
        state = (weights, around, present, chosen, work)
        update_sites(_Index(0), size, _Index(base), group, model, tally, state)
        for run in range(first_run, end_run):
            target, origin = _Index(cells[runs[run]]), _Index(runs[run] - base)
            for x in range(_Index(runs[run + 1] - runs[run])):
                labels[target + x] = chosen[origin + x]
        changed += np.int64(size) - _matches(present, chosen, size)
        for n in range(len(weights)):
            equal_pairs += weights[n] * _matches(around[n], chosen, size)
        _add_class_sums(sums[group], chosen, features, terms, _Index(base), size, work[0])
    return changed, equal_pairs


@inline
def _matches(one: np.ndarray, other: np.ndarray, size: _Index) -> np.int16:
    count = np.int16(0)
    for i in range(size):
        count = np.int16(count + (one[i] == other[i]))
    return count


@inline
def _add_class_sums(
    sums: np.ndarray,
    labels: np.ndarray,
    features: np.ndarray,
    terms: np.ndarray,
    base: _Index,
    size: _Index,
    member: np.ndarray,
) -> None:
    for k in range(len(sums)):
        for i in range(size):
            member[i] = labels[i] == np.uint8(k + 1)
        for term in range(len(terms)):
            a, b, total = terms[term, 0], terms[term, 1], np.float32(0)
            for i in range(size):
                total += member[i] * features[a, base + i] * features[b, base + i]
            sums[k, term] += total


@inline
def update_sites(
    first: _Index,
    end: _Index,
    base: _Index,
    group: int,
    model: _Model,
    tally: _Arrays,
    state: _Arrays,
) -> None:
    """The per-voxel step, for columns `first` to `end` of `state`; column i is site `base + i`.

    It is scalar code that allocates nothing, and no column reads another. A CPU passes a whole
    block, so that the innermost loops vectorise; a GPU thread would pass its own column.
    """
    features, terms, coefficients, coupling, rule, key = model
    weights, around, present, chosen, work = state
    classes = coefficients.shape[1]
    top, total = classes, classes + 1  # rows of `work`, after one for each class

    for k in range(classes):
        label, constant = np.uint8(k + 1), coefficients[group, k, 0]
        for i in range(first, end):
            work[k, i] = constant
        for n in range(len(weights) // 2):
            pull, opposite = np.float32(coupling * weights[n]), len(weights) - 1 - n
            for i in range(first, end):
                alike = np.uint8((around[n, i] == label) + (around[opposite, i] == label))
                work[k, i] += pull * np.float32(alike)
        for term in range(1, len(terms)):
            a, b, factor = terms[term, 0], terms[term, 1], coefficients[group, k, term]
            if factor:
                for i in range(first, end):
                    work[k, i] += factor * features[a, base + i] * features[b, base + i]

    for i in range(first, end):
        chosen[i], work[top, i], work[total, i] = 1, work[0, i], 0
    for k in range(1, classes):
        label = np.uint8(k + 1)
        for i in range(first, end):
            score, best = work[k, i], work[top, i]
            better = (score > best) | ((score == best) & (present[i] == label))
            chosen[i], work[top, i] = max(chosen[i], np.uint8(better * label)), max(score, best)
    if rule == _BEST:
        return

    for k in range(classes):
        for i in range(first, end):
            # The floor keeps products of these odds clear of slow subnormal numbers.
            odds = exp(max(work[k, i] - work[top, i], np.float32(-40)))
            work[k, i] = odds
            work[total, i] += odds
    if rule == _DRAW:
        for i in range(first, end):
            chosen[i], work[top, i] = 1, work[total, i] * uniform(key, np.uint32(base + i))
        for k in range(classes - 1):
            for i in range(first, end):
                left = work[top, i] - work[k, i]
                work[top, i] = left
                chosen[i] += left > 0
    else:
        for i in range(first, end):
            chosen[i] = present[i]

    totals, order = tally
    for row in range(len(order)):
        k = order[row]
        for i in range(first, end):
            totals[row, base + i] += work[k, i] / work[total, i]
