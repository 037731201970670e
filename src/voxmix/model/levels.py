"""The intensity of each pure tissue, and the bias field that bends it.

Both come from lattice points with even surroundings. A voxel on a slope is a mixture, and would
pull the tissues towards each other.
"""

from dataclasses import dataclass

import numpy as np

from voxmix.compute.threads import parallel_range
from voxmix.core.volume import Volume
from voxmix.model.axis import TissueAxis
from voxmix.model.lattice import Lattice
from voxmix.model.noise import noise_levels
from voxmix.model.polynomial import PolynomialBasis
from voxmix.model.bias import FieldFitter, biweight

K = dict(
    deg=7,
    pen=1e-3,
    amp=2,
    pw=2,
    gf=0.5,
    wf=0.3,
    bf=0.3,
    gw=1.0,
    tol=0.5,
    gd=0.6,
    cw=2.0,
    nz=0.25,
    stop=0.002,
)


@dataclass(frozen=True, eq=False)
class Levels:
    """Three tissues, outermost first. Arrays over points follow `lattice.mask[inside]`."""

    axis: TissueAxis
    basis: PolynomialBasis
    coefficients: np.ndarray  # (channels, terms) of the log bias field
    noise: np.ndarray  # (channels,) s.d.
    lattice: Lattice
    inside: np.ndarray  # the lattice points whose surroundings lie in the mask
    values: np.ndarray  # (points,) corrected, on the axis
    roughness: np.ndarray  # (points,) likewise
    iterations: int
    converged: bool

    def bias(self, mask: np.ndarray) -> np.ndarray:
        """The fields, float32 (channels, *box): mean 1 in the mask, and 1 outside."""
        fields = np.empty((len(self.coefficients), *mask.shape), np.float32)

        def fill(start: int, stop: int) -> None:
            tables = [self.basis.tables[0][start:stop], *self.basis.tables[1:]]
            for field, coefficients in zip(fields, self.coefficients, strict=True):
                logs = self.basis.evaluate(coefficients, tables)
                logs *= mask[start:stop]
                np.exp(logs, out=field[start:stop])

        parallel_range(fill, len(mask))
        return fields


def fit_levels(volume: Volume, stiffness: float = 1.0, max_iterations: int = 20) -> Levels:
    """Start from the volume's anchors, then alternate between the field and the tissues."""
    assert volume.anatomy is not None
    lattice = Lattice.of(volume)
    gaps = [False] * len(volume.data) if volume.missing is None else volume.missing
    surveys = [
        lattice.survey(image, volume.mask & ~np.asarray(gap))
        for image, gap in zip(volume.data, gaps, strict=True)
    ]
    inside = np.any([np.isfinite(survey.roughness) for survey in surveys], axis=0)
    voxels = lattice.voxels(inside)
    observed = np.array([survey.mean[inside] for survey in surveys])
    rough = np.array([survey.roughness[inside] for survey in surveys])
    present = np.isfinite(rough)
    rough = np.where(
        present,
        rough,
        np.array([np.median(r[p]) for r, p in zip(rough, present, strict=True)])[:, None],
    )
    noise = noise_levels(volume)
    anchors = volume.anatomy.anchors
    pure = [np.isin(voxels, anchors[k], assume_unique=True) for k in volume.anatomy.layers]
    depth = lattice.depth[inside]
    shallow = depth <= np.quantile(depth, K["gd"])
    fields = [_Field(lattice, inside, stiffness) for _ in observed]
    corrected, previous, converged = observed, np.inf, False
    sure = pure[1:]
    for iteration in range(1, max_iterations + 1):
        if volume.estimate_bias:
            gains = np.array(
                [
                    f.refit(y, [s & p for s in sure])
                    for f, y, p in zip(fields, observed, present, strict=True)
                ]
            )
        else:
            gains = np.ones_like(observed)
        corrected = observed / gains
        means = np.array(
            [
                [_median(y, chosen & p) for y, p in zip(corrected, present, strict=True)]
                for chosen in pure
            ]
        )
        complete = present.all(axis=0)
        residuals = np.hstack(
            [corrected[:, pure[k] & complete] - means[k, :, None] for k in (1, 2)]
        ).astype(np.float64)
        covariance = residuals @ residuals.T / max(residuals.shape[1], 1)
        covariance += np.diag(K["nz"] * noise**2 + 1e-6 * np.abs(means).max(axis=0) ** 2 + 1e-60)
        axis = TissueAxis.fit(means, covariance)
        values = axis.project(corrected, None if complete.all() else ~present)
        roughness = np.abs(axis.weights).astype(np.float32) @ (rough / gains)
        if converged := bool(np.mean(np.abs(values - previous)) < K["stop"]):
            break
        previous = values
        tissue = nearest_level(values, *axis.levels)
        grey, white = (tissue == 1) & shallow, tissue == 2
        pure = [pure[0], flattest(roughness, grey, K["gf"]), flattest(roughness, white, K["wf"])]
        sure = [flattest(roughness, grey, K["bf"]), pure[2]]
    # The outer anchors were picked as extremes, so noise has pushed them beyond the true level.
    width = (
        K["cw"]
        * np.linalg.norm(axis.weights * noise)
        / np.sqrt(np.prod(np.where(lattice.reach, 3, 1)))
    )
    centre, even = 0.0, ~flattest(-roughness, np.ones(len(values), bool), 0.5) & (values < 0.25)
    for _ in range(8):
        pure[0] = pure[0] if not (near := even & (np.abs(values - centre) <= width)).any() else near
        centre = np.median(values[pure[0]])
    means[0] = [_median(y, pure[0] & p) for y, p in zip(corrected, present, strict=True)]
    axis = TissueAxis.fit(means, covariance)
    values = axis.project(corrected, None if complete.all() else ~present)
    coefficients = np.array([field.coefficients for field in fields])
    return Levels(
        axis,
        fields[0].fitter.basis,
        coefficients,
        noise,
        lattice,
        inside,
        values,
        roughness,
        iteration,
        converged,
    )


def nearest_level(values, outer, middle, inner):
    distances = (
        np.abs(values - np.float32(outer)),
        np.abs(values - np.float32(middle)),
        np.abs(values - np.float32(inner)),
    )
    return np.where(distances[0] < np.minimum(*distances[1:]), 0, 1 + (distances[2] < distances[1]))


def flattest(roughness: np.ndarray, chosen: np.ndarray, share: float) -> np.ndarray:
    """That share of the chosen points which has the most even surroundings."""
    own = roughness[chosen]
    rank = int(share * (len(own) - 1))
    return chosen & (roughness <= np.partition(own, rank)[rank]) if len(own) else chosen


def _median(values: np.ndarray, chosen: np.ndarray) -> float:
    return float(np.median(values[chosen] if chosen.any() else values))


class _Field:
    """One channel's bias field, refitted as the tissues become clearer."""

    def __init__(self, lattice: Lattice, inside: np.ndarray, stiffness: float) -> None:
        self.fitter, self.inside, self.stiffness = FieldFitter(lattice, K["deg"]), inside, stiffness
        self.mask = lattice.mask
        self.coefficients = np.zeros(len(self.fitter.basis.orders))
        self.logs = np.zeros(inside.shape, np.float32)
        self.started = False

    def refit(self, observed: np.ndarray, tissues: list[np.ndarray]) -> np.ndarray:
        """Fit to points that hold each tissue alone, and return the field at all points."""
        cells = np.flatnonzero(self.inside)
        for _ in range(1 if self.started else 3):
            weights, targets = np.zeros((2, *self.inside.shape), np.float32)
            logs = [np.log(observed[chosen & (observed > 0)]) for chosen in tissues]
            places = [cells[chosen & (observed > 0)] for chosen in tissues]
            for log, place, gain in zip(logs, places, (K["gw"], 1), strict=True):
                if len(log):
                    residual = log - self.logs.take(place)
                    level = np.median(residual)
                    scale = 6 * np.median(np.abs(residual - level)) + 1e-3
                    weights.put(place, gain * biweight((residual - level) / scale))
                    targets.put(place, log - np.average(residual, weights=weights.take(place)))
            matrix, vector = self.fitter.equations(weights, targets)
            degrees = self.fitter.basis.degrees
            strength = max(self.logs[self.mask].std(), 0.03)
            penalty = (
                self.stiffness
                * K["pen"]
                * (0.1 / strength) ** K["amp"]
                * (degrees * (degrees - 1) / 6) ** K["pw"]
            )
            self.coefficients = np.linalg.solve(
                matrix + np.diag(weights.sum() * (penalty + 1e-5) + 1), vector
            )
            self.logs = self.fitter.on_lattice(self.coefficients)
            shift = np.log(np.exp(self.logs[self.mask]).mean())
            self.coefficients[0] -= shift
            self.logs -= shift
        self.started = True
        return np.exp(self.logs[self.inside])
