import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import settings

import voxmix
from benchmarks.cases import DATA, Case
from voxmix import phantom

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=15, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    """The folder of reference scans."""
    if not DATA.is_dir():
        pytest.skip("no reference scans: set VOXMIX_DATA")
    return DATA


@pytest.fixture(scope="session")
def command():
    """Run the real `voxmix` command in a process of its own."""

    def run(*arguments, **options):
        line = [sys.executable, "-m", "voxmix", *map(str, arguments)]
        return subprocess.run(line, capture_output=True, text=True, check=False, **options)

    return run


@pytest.fixture(scope="session")
def head():
    """Every second voxel of a 1 mm phantom: small, with no more mixed voxels than a real scan."""
    whole, some = phantom.make(), np.s_[::2, ::2, ::2]
    mask = whole.mask[some]
    return SimpleNamespace(
        images={name: image[some] * mask for name, image in whole.images.items()},
        fractions=whole.fractions[:, *some],
        field=whole.fields["t1"][some],
        labels=whole.labels[some],
        mask=mask,
        affine=whole.affine @ np.diag([2, 2, 2, 1]),
    )


@pytest.fixture(scope="session")
def brain(head):
    """That head's stripped T1, as a benchmark case."""
    return Case("phantom", [head.images["t1"]], head.mask, head.labels, head.affine)


@pytest.fixture(scope="session")
def clean(brain):
    """Its segmentation."""
    return voxmix.segment(brain.images)
