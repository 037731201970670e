"""What the report adds to a whole `voxmix segment` command, and its size.

python -m benchmarks.report
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import nibabel

import voxmix
from benchmarks.cases import DATA, brainweb

PAIRS = 5


def seconds(*arguments: object) -> float:
    start = time.perf_counter()
    line = [sys.executable, "-m", "voxmix", "segment", "--overwrite", "--quiet", *arguments]
    subprocess.run(list(map(str, line)), check=True)
    return time.perf_counter() - start


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        scan, output = Path(name, "t1.nii.gz"), Path(name, "result")
        nibabel.save(brainweb().images[0] if DATA.is_dir() else voxmix.phantom.make().nifti(), scan)
        seconds(scan, "-o", output)  # compiles
        added = [
            -seconds(scan, "-o", output, "--no-report") + seconds(scan, "-o", output)
            for _ in range(PAIRS)
        ]
        size = (output / "report.html").stat().st_size
    print(f"{'BW3' if DATA.is_dir() else 'Phantom'}: the report takes {size / 1e6:.2f} MB")
    print(f"and adds {statistics.median(added):.2f} s (median of {PAIRS} pairs of runs)")


if __name__ == "__main__":
    main()
