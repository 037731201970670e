"""Colours that differ in lightness as well as hue, for colour-blind readers."""

from collections.abc import Sequence

import numpy as np

from voxmix.core.result import Result

# Okabe and Ito (2008), "Color universal design": CSF, GM, WM and lesions come first.
DISTINCT = ("#56b4e9", "#d55e00", "#f0e442", "#cc79a7", "#009e73", "#0072b2", "#e69f00")
_ORDERED = ("#00307a", "#56b4e9", "#d55e00", "#f0e442")
DIVERGING = ("#0072b2", "#f2f2f2", "#d55e00")


def legend(result: Result) -> dict[str, str]:
    """The colour of each label from 1 up, by name."""
    names = [name for name in result.volumes if name != "total"]
    if len(names) <= len(DISTINCT):
        return dict(zip(names, DISTINCT, strict=False))
    rows = ramp(_ORDERED, len(names))
    return {name: f"#{bytes(row).hex()}" for name, row in zip(names, rows, strict=True)}


def ramp(colours: Sequence[str], count: int) -> np.ndarray:
    """`count` rows of red, green and blue that run evenly through `colours`."""
    places = np.linspace(0, len(colours) - 1, count)
    channels = [np.interp(places, range(len(colours)), channel) for channel in rgb(colours).T]
    return np.stack(channels, axis=1).astype(np.uint8)


def rgb(colours: Sequence[str]) -> np.ndarray:
    return np.array([list(bytes.fromhex(colour[1:])) for colour in colours], np.uint8)
