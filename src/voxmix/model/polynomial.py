"""Smooth fields over a box, as sums of products of Legendre polynomials."""

import itertools

import numpy as np
from numpy.polynomial.legendre import legvander


class PolynomialBasis:
    """All terms up to a total degree, lowest degree first. Term 0 is the constant."""

    def __init__(self, shape: tuple[int, ...], degree: int) -> None:
        self.shape = shape
        self.tables = [
            legvander(np.linspace(-1, 1, length), min(degree, length - 1)).astype(np.float32)
            for length in shape
        ]
        orders = itertools.product(*(range(table.shape[1]) for table in self.tables))
        self.orders = np.array(sorted((term for term in orders if sum(term) <= degree), key=sum))

    @property
    def degrees(self) -> np.ndarray:
        return self.orders.sum(axis=1)

    def at(self, voxels: np.ndarray) -> np.ndarray:
        """The design matrix, float32 (voxels, terms), at flat indices into the box."""
        positions = np.unravel_index(voxels, self.shape)
        first, second, third = (
            table[:, order].take(position, axis=0)
            for table, order, position in zip(self.tables, self.orders.T, positions, strict=True)
        )
        first *= second
        first *= third
        return first

    def evaluate(self, coefficients: np.ndarray, tables: list[np.ndarray]) -> np.ndarray:
        """The field where chosen rows of the three `tables` cross, float32."""
        first, second, third = tables
        cube = np.zeros([table.shape[1] for table in tables], np.float32)
        cube[tuple(self.orders.T)] = coefficients
        return second @ np.tensordot(first, cube, 1) @ third.T

    def planes(self, coefficients: np.ndarray, start: int, stop: int) -> np.ndarray:
        """The field on planes `start` to `stop` of the box, float32."""
        return self.evaluate(coefficients, [self.tables[0][start:stop], *self.tables[1:]])

    def field(self, coefficients: np.ndarray) -> np.ndarray:
        """The field on the whole box, float32."""
        return self.planes(coefficients, 0, self.shape[0])
