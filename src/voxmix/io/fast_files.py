"""A result under the names, class order and data types of FSL's FAST."""

import glob
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from voxmix.compute.threads import parallel_map
from voxmix.core.frame import Frame
from voxmix.core.result import Result
from voxmix.io.fsl import OutputType
from voxmix.io.nifti import write_nifti
from voxmix.io.staging import staged_folder
from voxmix.model.labels import labels_of

_PURE = 0.9  # least fraction of a voxel that counts as one class


@dataclass(frozen=True)
class Wanted:
    partial_volumes: bool
    segments: bool
    probabilities: bool
    bias: bool
    restored: bool


def class_order(result: Result, descending: bool) -> np.ndarray:
    """FAST numbers its classes by their mean in the first channel, whatever they are."""
    means = result.fit.means[:, 0]
    return np.argsort(-means if descending else means, kind="stable")


def write_fast_files(
    result: Result,
    order: np.ndarray,
    base: Path,
    wanted: Wanted,
    output_type: OutputType,
    extra: Mapping[str, np.ndarray],
) -> None:
    """Write `<base>seg` and the rest over any earlier ones. `extra` images are on the grid."""
    fit = result.fit.reordered(order)
    makers: dict[str, Callable[[], np.ndarray]] = {"seg": fit.labels.view}
    for k, values in enumerate(fit.maps):
        if wanted.segments:
            makers[f"seg_{k}"] = partial(np.equal, fit.labels, k + 1)
        if wanted.probabilities:
            makers[f"prob_{k}"] = values.view
        if wanted.partial_volumes:
            makers[f"pve_{k}"] = values.view
    if wanted.partial_volumes:
        makers["pveseg"] = partial(labels_of, fit.maps, result.region)
        planes = fit.maps.swapaxes(0, 1)  # one at a time, to stay in cache
        makers["mixeltype"] = lambda: np.array([mixel_types(p) for p in planes]) * result.region
    for channel in range(len(result.values)):
        number = f"_{channel + 1}" if len(result.values) > 1 else ""
        if wanted.restored:
            makers[f"restore{number}"] = partial(result.box_corrected, channel)
        if wanted.bias:
            makers[f"bias{number}"] = partial(result.box_bias, channel)

    whole = Frame.whole(result.grid)

    def write(name: str) -> None:
        box, frame = (
            (whole.view(extra[name]), whole) if name in extra else (makers[name](), result.frame)
        )
        box = box.astype(np.float32 if box.dtype.kind == "f" else np.int32, copy=False)
        path = stage / f"{base.name}{name}{output_type.ending}"
        write_nifti(path, box, frame, int(name.startswith("bias")), output_type.version_2)

    last = glob.escape(f"{base.name}seg{output_type.ending}")
    with staged_folder(base.parent, [last], overwrite=True) as stage:
        parallel_map(write, [*makers, *extra])


def mixel_types(maps: np.ndarray) -> np.ndarray:
    """0..K-1 for pure classes, then the mixtures: of three classes all pairs, else neighbours."""
    classes = len(maps)
    pairs = [(0, 1), (0, 2), (1, 2)] if classes == 3 else [(k, k + 1) for k in range(classes - 1)]
    mixed = _which_largest(maps[first] + maps[second] for first, second in pairs)
    return np.where(maps.max(axis=0) >= _PURE, _which_largest(maps), classes + mixed)


def _which_largest(arrays: Iterable[np.ndarray]) -> np.ndarray:
    """As `argmax` along the first axis, which is many times slower on so few arrays."""
    largest, *others = arrays
    which = np.zeros(largest.shape, np.uint8)
    for position, array in enumerate(others, 1):
        np.maximum(which, (array > largest) * np.uint8(position), out=which)
        largest = np.maximum(largest, array)
    return which
