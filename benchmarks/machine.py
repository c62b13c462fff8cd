"""Where the other tools are, how to hold them to a thread count, and what this machine is."""

import os
import platform
import shutil
from pathlib import Path

HERE = Path(__file__).parent
ROOT = HERE.parent
RSCRIPT = shutil.which(os.environ.get("RSCRIPT", "Rscript"))
PEERS_PYTHON = shutil.which(ROOT / ".venv-peers/bin/python")

_POOLS = ["OMP", "OPENBLAS", "MKL", "RAYON", "NUMBA"]


def with_threads(count):
    """An environment in which every thread pool that a peer may use has `count` threads."""
    return os.environ | {f"{pool}_NUM_THREADS": str(count) for pool in _POOLS}


def describe():
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(": ")[2] for line in lines if line.startswith("model name"))
    processor = next(names, platform.machine())
    return f"{processor}, {os.cpu_count()} cores, {platform.system()}, Python {platform.python_version()}"
