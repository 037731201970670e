"""A sparse, regular sample of a volume, with what surrounds each sampled voxel."""

import itertools
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from voxmix.compute.jit import kernel
from voxmix.compute.threads import parallel_range
from voxmix.core.volume import Volume
from voxmix.model.filters import depth

MOST_POINTS = 90_000
_LATTICES: "WeakKeyDictionary[Volume, Lattice]" = WeakKeyDictionary()


class Survey(NamedTuple):
    """An image around each lattice point, in the image's units."""

    mean: np.ndarray
    roughness: np.ndarray  # slope and curvature: small inside a tissue, infinite at the mask's edge
    slopes: np.ndarray  # (3, *lattice)


class Lattice:
    """Evenly spread voxels of a mask. Estimates made here cost the same at any image size."""

    def __init__(self, mask: np.ndarray, spacing: Sequence[float]) -> None:
        self.voxel_size = sizes = np.array(spacing)
        voxels = np.count_nonzero(mask)
        steps = np.ones(3, int)
        while voxels / steps.prod() > MOST_POINTS:
            steps[np.argmin(np.where(steps < mask.shape, steps * sizes, np.inf))] += 1
        self.box = mask.shape
        self.window = tuple(slice(step // 2, None, step) for step in steps)
        self.positions = [np.arange(n)[span] for n, span in zip(self.box, self.window, strict=True)]
        self.spacing = steps * sizes
        self.mask = mask[self.window].copy()
        # Neighbours lie 1 mm away, or one voxel if that is more, and never across a lone slice.
        self.reach = np.maximum(np.round(1 / sizes), 1).astype(int) * (np.array(self.box) > 2)
        self._voxels = np.ravel_multi_index(np.ix_(*self.positions), self.box)

    @classmethod
    def of(cls, volume: Volume) -> "Lattice":
        """The volume's lattice, shared by all who ask while the volume lives."""
        if volume not in _LATTICES:
            _LATTICES[volume] = cls(volume.mask, volume.spacing)
        return _LATTICES[volume]

    @cached_property
    def filled(self) -> np.ndarray:
        """The mask with its holes, such as excluded lesions: points enclosed along every axis."""
        filled = np.ones_like(self.mask)
        for axis in np.flatnonzero(np.array(self.mask.shape) > 1):
            filled &= np.logical_or.accumulate(self.mask, axis)
            filled &= np.flip(np.logical_or.accumulate(np.flip(self.mask, axis), axis), axis)
        return filled

    def voxels(self, chosen: np.ndarray) -> np.ndarray:
        """Flat indices into the box of the lattice points that are `chosen`."""
        return self._voxels[chosen]

    @cached_property
    def depth(self) -> np.ndarray:
        """Millimetres from each point to the mask's surface. A cut by the box is no surface."""
        padded = np.pad(self.filled, 1, mode="edge")
        for axis in range(3):
            sections = np.moveaxis(padded, axis, 0)
            areas = sections.sum(axis=(1, 2))
            for end in (0, -1):
                sections[end] &= areas[end] > 0.4 * areas.max()
        limit = 10 * self.spacing[np.array(self.box) > 1].min(initial=np.inf)
        return depth(padded, self.spacing, max(limit, 30))[1:-1, 1:-1, 1:-1]

    @cached_property
    def _interpolators(self) -> list[np.ndarray]:
        return [
            np.array([np.interp(np.arange(n), at, unit) for unit in np.eye(len(at))], np.float32).T
            for n, at in zip(self.box, self.positions, strict=True)
        ]

    def interpolate(self, values: np.ndarray, start: int, stop: int) -> np.ndarray:
        """Values at the lattice points, linearly interpolated to some planes of the box."""
        first, second, third = self._interpolators
        used = first[start:stop].any(axis=0)
        planes = second @ (values[used] @ third.T)
        return np.tensordot(first[start:stop, used], planes, 1)

    def survey(self, image: np.ndarray, mask: np.ndarray) -> Survey:
        """Describe the 3 x 3 x 3 voxels around each point, for those in `mask`."""
        steps = np.array(list(itertools.product(*({-r, 0, r} for r in self.reach))))
        signs = np.sign(steps)
        bend = np.abs(signs).sum(axis=1) - np.abs(signs).sum(axis=1).mean()
        shapes = np.column_stack([signs, bend])
        shapes /= np.maximum(np.linalg.norm(shapes, axis=0), 1e-9) * np.sqrt(len(steps))
        usable = mask[self.window].copy()
        for axis, (at, reach) in enumerate(zip(self.positions, self.reach, strict=True)):
            np.moveaxis(usable, axis, 0)[(at < reach) | (at >= self.box[axis] - reach)] = False
        voxels = self._voxels[usable]
        offsets = steps @ [self.box[1] * self.box[2], self.box[2], 1]
        found = np.empty((5, len(voxels)), np.float32)
        arguments = (image.ravel(), mask.ravel(), voxels, offsets, shapes, found)
        parallel_range(_survey, len(voxels), *arguments, step=16384)
        mean, roughness = image[self.window].copy(), np.full(usable.shape, np.inf, np.float32)
        slopes = np.zeros((3, *usable.shape), np.float32)
        for target, values in zip((mean, roughness, *slopes), found, strict=True):
            target[usable] = values
        return Survey(mean, roughness, slopes)


@kernel
def _survey(
    start: int,
    stop: int,
    image: np.ndarray,
    mask: np.ndarray,
    voxels: np.ndarray,
    offsets: np.ndarray,
    shapes: np.ndarray,
    out: np.ndarray,
) -> None:
    for point in range(start, stop):
        total = first = second = third = bend = 0.0
        inside = 0
        for n in range(len(offsets)):
            at = np.uint64(voxels[point] + offsets[n])
            value = image[at]
            inside += mask[at]
            total += value
            first += shapes[n, 0] * value
            second += shapes[n, 1] * value
            third += shapes[n, 2] * value
            bend += shapes[n, 3] * value
        out[0, point] = total / inside
        roughness = np.sqrt(first * first + second * second + third * third + bend * bend)
        out[1, point] = roughness if inside == len(offsets) else np.inf
        out[2, point], out[3, point], out[4, point] = first, second, third
