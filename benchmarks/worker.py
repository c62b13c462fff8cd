"""Times one Python tool on one job: python -m benchmarks.worker FOLDER TOOL writes FOLDER/result.json."""

import json
import statistics
import sys
import time
from importlib import metadata
from pathlib import Path

import numpy as np

from benchmarks.calls import TOOLS
from benchmarks.job import FEWEST_TIMINGS, PROBE_ROWS, REPEAT_SECONDS, read_job
from benchmarks.workloads import TRAINING_ROWS


def timed_call(work, calls, frame):
    """The call to time, which returns the model that it fitted or used."""
    data = calls.convert(frame.iloc[: work.rows])
    fixed = None if work.task.startswith("fit") else calls.fit(calls.convert(frame.iloc[:TRAINING_ROWS]))
    use = None if work.task == "fit" else getattr(calls, work.task.removeprefix("fit+"))

    def call():
        model = calls.fit(data) if fixed is None else fixed
        if use:
            use(model, data)
        return model

    return call


def measure(folder, tool):
    package, make_calls = TOOLS[tool]
    try:
        version = f"{package} {metadata.version(package)}"
    except metadata.PackageNotFoundError:
        return {"problem": "missing"}
    work, frame = read_job(folder)
    calls = make_calls(work)
    call = timed_call(work, calls, frame)
    answer = np.asarray(calls.predict(call(), calls.convert(frame.iloc[:PROBE_ROWS]))).tolist()
    times, began = [], time.perf_counter()
    while (start := time.perf_counter()) < began + REPEAT_SECONDS[len(times) < FEWEST_TIMINGS]:
        call()
        times.append(time.perf_counter() - start)
    return {"seconds": statistics.median(times), "answer": answer, "version": version}


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    (folder / "result.json").write_text(json.dumps(measure(folder, sys.argv[2])))
