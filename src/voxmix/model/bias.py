"""Smooth multiplicative fields, fitted to values on a lattice."""

import numpy as np

from voxmix.model.lattice import Lattice
from voxmix.model.polynomial import PolynomialBasis


class FieldFitter:
    """Penalised least squares in a polynomial basis.

    The basis is separable, so the normal equations come from one pass over the lattice whatever
    the degree.
    """

    def __init__(self, lattice: Lattice, degree: int) -> None:
        self.basis = PolynomialBasis(lattice.box, degree)
        self.tables = [
            table[at] for table, at in zip(self.basis.tables, lattice.positions, strict=True)
        ]

    def on_lattice(self, coefficients: np.ndarray) -> np.ndarray:
        return self.basis.evaluate(coefficients, self.tables)

    def equations(
        self, weights: np.ndarray, values: np.ndarray, along: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Normal equations for values at the points, or for their differences `along` an axis."""
        tables = [np.diff(t, axis=0) if axis == along else t for axis, t in enumerate(self.tables)]
        products = [(t[:, :, None] * t[:, None, :]).reshape(len(t), -1) for t in tables]
        orders = self.basis.orders.T
        pairs = [
            order[:, None] * t.shape[1] + order for order, t in zip(orders, tables, strict=True)
        ]
        matrix = _contract(weights, products)[tuple(pairs)]
        return matrix, _contract(weights * values, tables)[tuple(orders)]


def _contract(values: np.ndarray, tables: list[np.ndarray]) -> np.ndarray:
    """Sum `values` against one table along each axis."""
    for table in tables:
        values = np.tensordot(values, table, (0, 0))
    return values.astype(np.float64)


def field_from_slopes(lattice: Lattice, logs: np.ndarray, flat: np.ndarray) -> np.ndarray:
    """A rough log bias field on the lattice that needs no labels.

    Two `flat` neighbours of like intensity hold one tissue, so they differ by the field alone.
    """
    fitter = FieldFitter(lattice, 3)
    field = np.zeros_like(logs)
    axes = [axis for axis, length in enumerate(logs.shape) if length > 1]
    for tolerance in (0.1, 0.07, 0.05, 0.05):
        matrix = np.diag(1e-2 * (1.0 + fitter.basis.degrees**2))
        vector = np.zeros(len(matrix))
        for axis in axes:
            both = np.delete(flat, 0, axis) & np.delete(flat, -1, axis)
            weights = both * biweight(np.diff(logs - field, axis=axis) / tolerance)
            more = fitter.equations(weights, np.diff(logs, axis=axis), along=axis)
            matrix, vector = matrix + more[0], vector + more[1]
        field = fitter.on_lattice(np.linalg.solve(matrix, vector))
    return field - np.median(field[lattice.mask])


def biweight(scaled: np.ndarray) -> np.ndarray:
    """Tukey's weight: 1 at 0, falling smoothly to 0 at 1."""
    return np.square(np.maximum(1 - np.square(scaled), 0))


def extend_field(field: np.ndarray, mask: np.ndarray, holes: np.ndarray) -> np.ndarray:
    """Continue a positive field that is known in `mask` smoothly through `holes`."""
    lattice = Lattice(mask | holes, (1, 1, 1))
    fitter = FieldFitter(lattice, 7)
    known = mask[lattice.window].astype(np.float32)
    matrix, vector = fitter.equations(known, np.log(np.maximum(field[lattice.window], 1e-6)))
    ridge = np.diag(1e-7 * known.sum() * fitter.basis.degrees**2 + 1e-3)
    logs = fitter.basis.field(np.linalg.solve(matrix + ridge, vector))
    return np.exp(logs, out=field.copy(), where=holes)
