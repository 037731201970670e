"""Corrections for the voxels whose intensity misleads, made from what lies around them.

Images here are on the tissue axis: the outer tissue (CSF) reads 0 and the inner one (WM) 1.
"""

import numpy as np

from voxmix.core.volume import Volume
from voxmix.model.filters import blur
from voxmix.model.lattice import quantile
from voxmix.model.tissues.axis import TissueAxis
from voxmix.model.tissues.levels import Levels
from voxmix.model.tissues.padded import Padded

UNFOLDED_MIDDLE = 0.5


def repair_rim(image: Padded, volume: Volume, bias: np.ndarray, axis: TissueAxis) -> None:
    """Where CSF is bright, its mix with dark bone at the mask's edge would pass for WM."""
    bright = axis.means[0] > axis.means[2]
    if not bright.any():
        return
    core = image.mask.ravel().copy()
    for _ in range(2):
        before = core.copy()
        for step in image.strides[image.strides > 0]:
            core[step:] &= before[:-step]
            core[:-step] &= before[step:]
    rim = np.nonzero(volume.mask & ~core.reshape(image.mask.shape)[image.box])
    box = image.values[image.box]
    channels = (np.arange(len(bright))[:, None], *rim)
    unusable = np.repeat(bright[:, None], len(rim[0]), axis=1)
    if volume.missing is not None:
        unusable |= volume.missing[channels]
    blind = unusable.all(axis=0)
    values = volume.data[channels] / bias[channels]
    by_others = axis.project(values, unusable & ~blind)
    box[rim] = np.where(blind, by_others * (by_others < (axis.levels[1] + 1) / 2), by_others)


def beside_ventricles(levels: Levels, mask: np.ndarray) -> np.ndarray:
    """Flat indices of the voxels near deep, bulky CSF: the only place where CSF meets WM."""
    lattice, inside = levels.lattice, levels.inside
    depth = lattice.depth[inside]
    fluid = np.zeros(inside.shape, np.float32)
    fluid[inside] = (levels.values < 0.2) & (depth >= quantile(depth, 0.55))
    voxels = lattice.voxels_near(blur(fluid, 3 / lattice.spacing) > 0.04)
    return voxels[mask.take(voxels)]


def remix_walls(
    maps: np.ndarray,
    image: Padded,
    voxels: np.ndarray,
    corrected: np.ndarray,
    axis: TissueAxis,
    noise: float,
) -> None:
    """Read those `voxels` that lie between CSF and WM as a mix of the two, not as GM.

    `corrected` (channels, voxels) can overrule that, since several contrasts tell the two apart.
    """
    middle, fractions = axis.levels[1], maps.reshape(3, -1)
    at = image.flat(voxels)
    # Between neighbours further away than this, there is room for a real cortex.
    steps = image.strides * (image.spacing < 1.8)
    around = image.values.take(at + np.concatenate([steps, -steps])[:, None])
    reach = np.minimum(
        (around.max(axis=0) - middle) / (1 - middle), 1 - around.min(axis=0) / middle
    )
    share = np.clip((reach - 0.1 - 6 * noise) / 0.3, 0, 1)
    layered = fractions[:, voxels]
    share *= np.minimum(4 * layered[1], 1)  # a voxel that is nearly pure keeps its reading
    value = np.clip(image.values.take(at), 0, 1)
    direct = np.stack([1 - value, np.zeros_like(value), value])
    if len(corrected) > 1:
        against = axis.misfit(corrected, direct) - axis.misfit(corrected, layered)
        share *= np.exp(-np.maximum(against, 0) / 2)
    fractions[:, voxels] = layered + share * (direct - layered)


def unfold(image: Padded, middle: float, ventricles: np.ndarray, priors: np.ndarray | None) -> None:
    """Reorder an image whose GM lies beyond WM, as in FLAIR and newborns, to put GM between.

    A value between CSF's and GM's is a mix of the two near the surface, and WM elsewhere.
    """
    values = image.values
    fluid = np.clip(1 - values / 0.85, 0, 1)
    fluid.put(image.flat(ventricles), 0)
    surface = np.clip((blur(fluid, 1.3 / image.spacing) - 0.02) / 0.08, 0, 1)
    if priors is not None:
        surface[image.box] *= np.minimum(2 - 2 * priors[2], 1)
    np.maximum(surface, np.clip(3 - 4 * values, 0, 1), out=surface)
    outside = np.clip(values, 0, 1)
    inside = 2 - np.clip((values - 1) / max(float(middle) - 1, 1e-3), 0, 1)
    image.values = (inside + surface * (outside - inside)) * image.mask * UNFOLDED_MIDDLE


def lean_to_priors(image: Padded, priors: np.ndarray, middle: float, spread: float) -> None:
    """Move each value towards the likelier of the two tissues that it lies between.

    With Gaussian scatter of s.d. `spread` and a prior whose log is linear in the fraction, this is
    the posterior's mode.
    """
    for plane, values in enumerate(image.values[image.box]):
        outer, grey, inner = priors[:, plane] + 1e-6
        outward = values < middle
        low, high = np.where(outward, 0, middle), np.where(outward, middle, 1)
        odds = np.log(np.where(outward, grey / outer, inner / grey))
        moved = values + spread**2 * odds / (high - low)
        values[...] = np.clip(moved, np.minimum(low, values), np.maximum(high, values))
