"""The default method: true tissue fractions, with noise and bias handled on the way."""

from dataclasses import dataclass

import numpy as np

from voxmix.compute.threads import parallel_range
from voxmix.core.fit import Fit
from voxmix.core.method import Method, parameter
from voxmix.core.volume import Volume
from voxmix.model.denoise import MARGIN, denoise, relative_sizes
from voxmix.model.filters import blur
from voxmix.model.levels import Levels, fit_levels, flattest, nearest_level
from voxmix.model.noise import noise_level
from voxmix.model.unmix import unmix_planes

K = dict(
    sg=8,
    sw=12,
    lf=0.5,
    kg=0.03,
    kw=0.03,
    lit=3,
    og=1,
    ow=1,
    sh=0.11,
    sh0=0.015,
    dz=1.2,
    dz0=0.02,
    edge=0.5,
    reach=1.5,
    wall=0,
    wd=0.75,
    w0=0.1,
)


@dataclass(frozen=True)
class Parameters:
    max_iterations: int = parameter(20, "most rounds of tissue levels and bias field", at_least=1)


def fit(volume: Volume, parameters: Parameters) -> Fit:
    mask = volume.mask
    levels = fit_levels(volume, 1.0, parameters.max_iterations)
    bias = levels.bias(mask)
    margins = [(MARGIN, MARGIN) if length > 1 else (0, 0) for length in mask.shape]
    core = tuple(slice(low, low + n) for (low, _), n in zip(margins, mask.shape, strict=True))
    padded_mask = np.pad(mask, margins)
    image = np.zeros(padded_mask.shape, np.float32)

    def project(start: int, stop: int) -> None:
        missing = None if volume.missing is None else volume.missing[:, start:stop]
        placed = levels.axis.project(volume.data[:, start:stop] / bias[:, start:stop], missing)
        np.multiply(placed, mask[start:stop], out=image[core][start:stop])

    parallel_range(project, len(mask))
    noise = noise_level(image, padded_mask)
    image = denoise(image, padded_mask, volume.spacing, noise)
    middle, inner, wall = local_levels(levels)
    maps, labels = np.zeros((3, *mask.shape), np.float32), np.zeros(mask.shape, np.uint8)
    steps = np.array(image.strides) // 4 * (np.array(mask.shape) > 1)
    steps = np.append(steps, steps @ [MARGIN] * 3 if False else steps.sum() * MARGIN)
    sizes = relative_sizes(mask.shape, volume.spacing)
    sharpen = (K["sh"] * noise**2 / (noise**2 + K["sh0"] ** 2) / sizes**2).astype(np.float32)
    f = np.float32

    def unmix(start: int, stop: int) -> None:
        local = [levels.lattice.interpolate(x, start, stop) for x in (middle, inner, wall)]
        unmix_planes(
            start,
            image.ravel(),
            padded_mask.ravel(),
            steps,
            sharpen,
            f(np.hypot(K["dz"] * noise, K["dz0"])),
            f(K["edge"]),
            f(K["reach"]),
            *local,
            mask,
            maps,
            labels,
        )

    parallel_range(unmix, len(mask))
    return Fit(
        maps,
        labels,
        "fractions",
        levels.axis.means,
        levels.converged,
        levels.iterations,
        bias=bias,
        model={"noise": noise},
    )


def local_levels(levels: Levels):
    lattice, inside, values = levels.lattice, levels.inside, levels.values
    base = levels.axis.levels
    fields = [np.full(inside.shape, level, np.float32) for level in base[1:]]
    weights, sums = np.zeros((2, *inside.shape), np.float32)
    for _ in range(K["lit"]):
        tissue = nearest_level(values, 0, fields[0][inside], fields[1][inside])
        for k, width, prior, on in ((1, K["sg"], K["kg"], K["og"]), (2, K["sw"], K["kw"], K["ow"])):
            pure = flattest(levels.roughness, tissue == k, K["lf"])
            weights[inside], sums[inside] = (
                pure,
                pure * (values - (base[k] if k == 1 else np.mean(values[pure]))),
            )
            if k == 1 and K.get("centre", 1):
                sums[inside] = pure * (
                    values - np.mean(values[pure & (lattice.depth[inside] < K.get("cd", 99))])
                )
            sigmas = width / lattice.spacing
            fields[k - 1] = (
                base[k] + on * blur(sums, sigmas) / (blur(weights, sigmas) + prior)
            ).astype(np.float32)
    depth = lattice.depth[inside]
    weights[inside] = (values < 0.5 * base[1]) & (depth >= np.quantile(depth, K["wd"]))
    wall = np.clip(blur(weights, 3 / lattice.spacing) / K["w0"] - 0.5, 0, 1) * K["wall"]
    return *fields, wall.astype(np.float32)


METHOD = Method(
    "Tissue fractions",
    (),
    Parameters,
    fit,
    models_bias=True,
    multichannel=True,
    uses_priors=True,
    needs_anatomy=True,
)
