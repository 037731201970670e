"""The phantom that the tests of extraction and alignment share."""

from functools import cache

import numpy as np

from benchmarks.heads import Head
from voxmix import phantom


@cache
def _phantom():
    return phantom.make(2.0)


def phantom_head(contrast="t1"):
    made = _phantom()
    return Head(made.images[contrast].astype(np.float32), made.labels, made.mask, made.affine)
