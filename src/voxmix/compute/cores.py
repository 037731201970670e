"""How many cores this process may use."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

CGROUP_ROOT = Path("/sys/fs/cgroup")
OWN_CGROUPS = Path("/proc/self/cgroup")


def available_cores() -> int:
    """The smallest of CPU affinity, the Slurm allocation, OMP_NUM_THREADS and container quotas."""
    affinity = getattr(os, "sched_getaffinity", None)  # absent on macOS and Windows
    limits = [len(affinity(0)) if affinity else os.cpu_count() or 1, *_cgroup_quotas()]
    for name in ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", "OMP_NUM_THREADS"):
        value = os.environ.get(name, "").split(",")[0].strip()
        if value.isdecimal() and int(value) > 0:
            limits.append(int(value))
    return min(limits)


def _cgroup_quotas() -> Iterator[int]:
    """Quotas of this process's control groups and of all above them, in cgroup v2 and v1."""
    own = {Path(line.split(":", 2)[-1].lstrip("/")) for line in _words(OWN_CGROUPS)}
    for group in {Path(), *own, *(parent for path in own for parent in path.parents)}:
        version_1 = CGROUP_ROOT / "cpu" / group
        for words in (
            _words(CGROUP_ROOT / group / "cpu.max"),
            _words(version_1 / "cpu.cfs_quota_us") + _words(version_1 / "cpu.cfs_period_us"),
        ):
            if len(words) == 2 and words[0].isdecimal():  # no quota reads "max" or "-1"
                yield math.ceil(int(words[0]) / int(words[1]))


def _words(file: Path) -> list[str]:
    try:
        return file.read_text().split()
    except OSError:
        return []
