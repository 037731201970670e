import subprocess
import sys

import pytest
from hypothesis import settings

from benchmarks.cases import DATA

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
