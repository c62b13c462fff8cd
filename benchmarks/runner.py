"""Runs each tool of a workload in a process of its own, and compares their times and answers."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from benchmarks.calls import TOOLS
from benchmarks.data import frame_for
from benchmarks.job import write_job
from benchmarks.machine import HERE, PEERS_PYTHON, ROOT, RSCRIPT, with_threads
from benchmarks.workloads import Workload

# A second thread has nothing to do in these.
SERIAL = {"loess", "lowess", "smooth.spline", "gam::gam", "scikit-misc"}


@dataclass(frozen=True)
class Timing:
    """A tool's time and its predictions for the first rows, or else the problem that it met."""

    tool: str
    threads: int | None
    seconds: float = np.inf
    answer: list[float] | None = None
    version: str = ""
    problem: str = ""


@dataclass(frozen=True)
class Row:
    workload: Workload
    ours: Timing | None
    peers: list[Timing]  # fastest first

    @property
    def rival(self):
        """The fastest peer, if any ran."""
        return next((peer for peer in self.peers if not peer.problem), None)

    def ratio(self, peer):
        return peer.seconds / self.ours.seconds if peer and self.ours and not self.ours.problem else None

    def gap(self, peer):
        """The root mean square of a peer's predictions less batten's, over the spread of batten's."""
        if not (self.ours and self.ours.answer and peer.answer):
            return None
        ours = np.array(self.ours.answer)
        return float(np.sqrt(np.mean((peer.answer - ours) ** 2)) / ours.std())


def run_workload(workload, tools, threads=(1, 2)):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_job(folder, workload, frame_for(workload))
        ours = _time(folder, "batten", None) if "batten" in tools else None
        peers = [_best(folder, tool, workload, threads) for tool in tools if tool != "batten"]
    return Row(workload, ours, sorted(peers, key=lambda peer: peer.seconds))


def time_batten(workload, **changes):
    timing = run_workload(replace(workload, **changes), ["batten"]).ours
    if timing.problem:
        raise ChildProcessError(timing.problem)
    return timing.seconds


def _best(folder, tool, workload, threads):
    serial = tool in SERIAL or workload.task == "bootstrap"
    timings = (_time(folder, tool, count) for count in ([1] if serial else threads))
    return min(timings, key=lambda timing: timing.seconds)


def _time(folder, tool, threads):
    if tool in TOOLS:
        python = sys.executable if tool == "batten" else PEERS_PYTHON
        command = [python, "-m", "benchmarks.worker", folder, tool]
    else:
        command = [RSCRIPT, HERE / "worker.R", folder, tool, str(threads)]
    if command[0] is None:
        return Timing(tool, threads, problem="missing")
    env = os.environ if threads is None else with_threads(threads)
    if tool == "bam":
        # bam has threads of its own, and its manual asks for a single-threaded BLAS under them.
        env["OPENBLAS_NUM_THREADS"] = env["MKL_NUM_THREADS"] = "1"
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    if done.returncode:
        print(f"{tool} failed:\n{done.stderr}", file=sys.stderr)
        return Timing(tool, threads, problem="failed")
    return Timing(tool, threads, **json.loads((folder / "result.json").read_text()))
