"""From scans to the `Volume` that a method fits."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from voxmix.brain.extraction import find_brain
from voxmix.core.frame import Frame
from voxmix.core.result import TISSUES, Input
from voxmix.core.volume import Volume
from voxmix.pipeline.align import align_contrasts, finest, on_grid
from voxmix.pipeline.inputs import Inputs
from voxmix.pipeline.options import Classes


@dataclass(frozen=True, eq=False)
class Subject:
    frame: Frame
    volume: Volume
    values: np.ndarray
    region: np.ndarray
    inputs: tuple[Input, ...]
    mask_source: Any
    brain: bool

    def class_names(self, count: int) -> tuple[str, ...]:
        return TISSUES if self.brain else tuple(f"class-{k + 1}" for k in range(count))


def prepare(
    inputs: Inputs, classes: Classes, contrast: str | Sequence[str] | None, bias: bool, seed: int
) -> Subject:
    reference = finest(inputs.images)
    grid = reference.grid
    if inputs.mask:
        mask, source = on_grid(inputs.mask, grid) > 0, "given"
    elif inputs.mask_nonzero:
        mask, source = reference.data != 0, "foreground"
    elif classes is None:
        mask, source = find_brain(reference)
    else:
        mask, source = np.ones(grid.shape, bool), "whole image"
    frame = Frame.around(mask, grid)
    region = np.ascontiguousarray(frame.view(mask))
    aligned = align_contrasts(inputs.images, reference, mask)
    values = np.zeros((len(aligned), *region.shape), np.float32)
    for channel, item in zip(values, aligned, strict=True):
        np.copyto(channel, frame.view(item.scan.data), where=region)
    missing = ~np.isfinite(values)
    values[missing] = 0
    volume = Volume(
        values,
        region,
        frame.spacing,
        classes=None if classes == "auto" else classes or 3,
        estimate_bias=bias,
        seed=seed,
        init=inputs.init and frame.view(on_grid(inputs.init, grid)).astype(np.uint8, order="C"),
        missing=missing if missing.any() else None,
    )
    described = tuple(Input(item.scan.name, item.scan.sha256) for item in aligned)
    return Subject(frame, volume, values, region, described, source, classes is None)
