"""Prints the memory of one fit in bytes, on Linux: python -m benchmarks.memory PATH.

For a job's folder it is what the fit adds to the process. For a Parquet file it is the process's
peak in fitting a binomial GAM.
"""

import re
import sys
from pathlib import Path

import batten as bt
from benchmarks.calls import batten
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
    workload, frame = read_job(path)
    calls = batten(workload)
    # Loading the compiled kernels is a cost of the process, not of the fit.
    calls.fit(frame.iloc[:5000])
    before = resident("VmRSS")
    calls.fit(frame)
    return resident("VmHWM") - before


if __name__ == "__main__":
    print(measure(Path(sys.argv[1])))
