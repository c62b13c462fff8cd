"""Prints the memory of one binomial GAM in bytes, on Linux: python -m benchmarks.memory PATH.

For a job's folder it is what the fit adds to the process. For a Parquet file it is the process's peak.
"""

import re
import sys
from dataclasses import replace
from pathlib import Path

import batten as bt
from benchmarks.data import frame_for
from benchmarks.job import read_job
from benchmarks.workloads import BY_NAME

WORKLOAD = BY_NAME["binomial-1e6"]


def resident(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def fit(data):
    return bt.gam(WORKLOAD.formula(), data, family=WORKLOAD.family)


def measure(path):
    if path.is_file():
        fit(str(path))
        return resident("VmHWM")
    # Loading the compiled kernels is a cost of the process, not of the fit.
    fit(frame_for(replace(WORKLOAD, rows=5000)))
    _, frame = read_job(path)
    before = resident("VmRSS")
    fit(frame)
    return resident("VmHWM") - before


if __name__ == "__main__":
    print(measure(Path(sys.argv[1])))
