"""Solids as depth fields: about how many millimetres a point lies inside, negative outside."""

from collections.abc import Sequence
from functools import reduce
from itertools import pairwise

import numpy as np

Points = tuple[np.ndarray, np.ndarray, np.ndarray]  # x, y and z, which broadcast


def ellipsoid(
    points: Sequence[np.ndarray], centre: Sequence[float], radii: Sequence[float]
) -> np.ndarray:
    level, slope = np.array([1e-10, 1e-10 / min(radii) ** 2], np.float32)
    # On a slice, this order leaves the sums small until the last axis.
    for axis, at, radius in reversed(list(zip(points, centre, radii, strict=True))):
        part = ((axis - at) / radius) ** 2
        level, slope = level + part, slope + part / radius**2
    return (np.sqrt(level) - level) / np.sqrt(slope)


def tube(points: Points, path: Sequence[Sequence[float]]) -> np.ndarray:
    """A tube through knots of (x, y, z, radius)."""
    return union(*(_segment(points, *pair) for pair in pairwise(path)))


def _segment(points: Points, start: Sequence[float], end: Sequence[float]) -> np.ndarray:
    *run, widening = (b - a for a, b in zip(start, end, strict=True))
    offsets = [axis - at for axis, at in zip(points, start, strict=False)]
    squared_length = sum(step**2 for step in run)
    along = sum(o * (step / squared_length) for o, step in zip(offsets, run, strict=True))
    along = np.clip(along, 0, 1)
    away = sum((o - along * step) ** 2 for o, step in zip(offsets, run, strict=True))
    return start[3] + along * widening - np.sqrt(away)


def cleft(across: np.ndarray, beyond: np.ndarray) -> np.ndarray:
    """Distance to the part of a sheet where `beyond` is negative."""
    return np.sqrt(across**2 + np.maximum(beyond, 0) ** 2)


def union(*solids: np.ndarray) -> np.ndarray:
    return reduce(np.maximum, solids)


def intersection(*solids: np.ndarray) -> np.ndarray:
    return reduce(np.minimum, solids)


def blend(first: np.ndarray, second: np.ndarray, reach: float) -> np.ndarray:
    """A union whose crease is filled where the depths differ by less than `reach`."""
    overlap = np.maximum(reach - np.abs(first - second), 0)
    return np.maximum(first, second) + overlap * overlap * (0.25 / reach)


def rounded(first: np.ndarray, second: np.ndarray, reach: float) -> np.ndarray:
    """An intersection with a rounded edge."""
    return -blend(-first, -second, reach)


class Waves:
    """A smooth random field of unit variance: plane waves of one length, in all directions."""

    def __init__(self, wavelength: float, count: int, random: np.random.Generator) -> None:
        directions = random.standard_normal((count, 3), np.float32)
        self.number = 2 * np.pi / wavelength
        self.vectors = self.number * directions / np.linalg.norm(directions, axis=1, keepdims=True)
        self.phases = 2 * np.pi * random.random((count, 1), np.float32)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """The field at points shaped (3, n)."""
        return np.cos(self._angles(points)).sum(axis=0) * (2 / len(self.phases)) ** 0.5

    def distance_to_zero(self, points: np.ndarray, normals: np.ndarray) -> np.ndarray:
        """Distance to the field's zero lines, on the surface that has these unit normals."""
        angles = self._angles(points)
        gradient = self.vectors.T @ np.sin(angles)
        gradient -= normals * (gradient * normals).sum(axis=0)
        value = np.abs(np.cos(angles, out=angles).sum(axis=0))
        number = 0.8 * self.number  # waves that cross a surface obliquely look longer on it
        return np.arctan2(value * number, np.linalg.norm(gradient, axis=0)) / number

    def _angles(self, points: np.ndarray) -> np.ndarray:
        angles = self.vectors @ points
        angles += self.phases
        return angles
