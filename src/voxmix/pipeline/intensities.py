"""Put intensities on a scale that starts at 0 and has no wild values."""

from dataclasses import dataclass

import numpy as np

from voxmix.brain.foreground import background_value
from voxmix.compute.threads import parallel_planes
from voxmix.core.errors import InputError
from voxmix.core.frame import Frame
from voxmix.core.scan import Scan

_SAMPLE = 50_000
_LARGEST = float(np.finfo(np.float32).max)


@dataclass(frozen=True, eq=False)
class Channel:
    """One image on the working box, 0 outside the region."""

    values: np.ndarray  # input minus offset
    tamed: np.ndarray  # the same with outliers clipped and a stand-in where data are missing
    missing: np.ndarray | None
    offset: float


def refuse_featureless(scan: Scan, brain: bool) -> None:
    """Refuse an image with one value, or with two where a brain is expected."""
    if len(_distinct(scan.data[::5, ::5, ::5])) > 2:
        return
    values = _distinct(scan.data)
    if len(values) == 0:
        raise InputError(f"{scan.name}: is empty: it holds only NaN or infinite values.")
    if len(values) == 1:
        kind = "constant" if values[0] else "empty"
        raise InputError(f"{scan.name}: is {kind}: every voxel is {values[0]:g}.")
    if len(values) == 2 and brain:
        raise InputError(
            f"{scan.name}: is binary: it holds only {values[0]:g} and {values[1]:g}. "
            "If it is a mask, give it with --mask and the scan as the image."
        )


def cropped(data: np.ndarray, frame: Frame) -> np.ndarray:
    """A copy of the frame's box, in a floating type that holds its values exactly."""
    source = frame.view(data)
    box = np.empty(source.shape, np.result_type(data, np.float32))
    parallel_planes(np.copyto, box, source)
    return box


def condition(
    scan: Scan, box: np.ndarray, region: np.ndarray, fitted: np.ndarray, brain: bool, gaps: bool
) -> Channel:
    """Limit the `cropped` scan to `region`, judging its range by the `fitted` voxels.

    `box` is overwritten. With `gaps`, background inside the region counts as missing data.
    """
    background = background_value(scan.data)
    missing = _absent(box, region, background if gaps else None)
    known = fitted if missing is None else fitted & ~missing
    step = max(1, round((np.count_nonzero(known) / _SAMPLE) ** (1 / 3)))
    sample = box[::step, ::step, ::step][known[::step, ::step, ::step]].astype(np.float64)
    sample = np.sort(sample[np.isfinite(sample)])
    if len(sample) == 0 or sample[0] == sample[-1]:
        raise InputError(f"{scan.name}: is constant or empty inside the mask. Check the mask.")
    low, dark, middle, high = sample[
        (np.array([0.002, 0.05, 0.5, 0.998]) * len(sample)).astype(int)
    ]
    if low == high:
        low, high = sample[0], sample[-1]
    if not 1e-33 < max(abs(low), abs(high)) < 1e33:
        raise InputError(f"{scan.name}: has values near {high:.0e}, beyond float32. Rescale it.")
    offset = _offset(background, low, dark, high, brain)
    least, most = _shift(box, region, offset)
    with np.errstate(over="ignore"):  # they become infinite, and are clipped below
        values = box.astype(np.float32, copy=False)
    reach = (high - low) / 2
    floor, ceiling = float(min(low - reach - offset, 0)), float(high + reach - offset)
    if missing is None and fitted is region and floor <= least and most <= ceiling:
        return Channel(values, values, None, offset)
    tamed = np.empty_like(values)
    parallel_planes(lambda some, out: np.clip(some, floor, ceiling, out=out), values, tamed)
    if not -_LARGEST < least <= most < _LARGEST:
        np.copyto(values, tamed, where=np.isinf(values))
    if missing is not None:
        tamed[missing], values[missing] = middle - offset, 0
    if fitted is not region:
        tamed *= fitted
    return Channel(values, tamed, None if missing is None else missing & fitted, offset)


def _absent(box: np.ndarray, region: np.ndarray, blank: float | None) -> np.ndarray | None:
    """The voxels of the region that are NaN or `blank`, if there are any."""
    absent = np.empty_like(region)

    def mark(values: np.ndarray, inside: np.ndarray, out: np.ndarray) -> bool:
        np.isnan(values, out=out)
        if blank is not None:
            out |= values == blank
        out &= inside
        return bool(out.any())

    return absent if any(parallel_planes(mark, box, region, absent)) else None


def _shift(box: np.ndarray, region: np.ndarray, offset: float) -> tuple[float, float]:
    """Take off the offset and clear the outside, in place. Gives the range, or NaN."""

    def shift(values: np.ndarray, inside: np.ndarray) -> tuple[float, float]:
        if offset:
            np.subtract(values, np.float64(offset), out=values, casting="same_kind")
        np.putmask(values, ~inside, 0)
        return values.min(), values.max()

    ranges = np.array(parallel_planes(shift, box, region))
    return float(ranges.min()), float(ranges.max())


def _offset(background: float | None, low: float, dark: float, high: float, brain: bool) -> float:
    """Where no signal would read. A bias field multiplies the signal, so this has to be known."""
    span = high - low
    if brain and background and low - 3 * span < background < dark:  # the whole image was shifted
        return background
    if dark < 0 or (brain and low > 3 * span):  # z-scored or shifted inside the mask alone
        return float(low - 0.2 * span)
    return 0.0


def _distinct(data: np.ndarray) -> np.ndarray:
    return np.unique(data[np.isfinite(data)])
