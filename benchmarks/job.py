"""A workload and its data in a folder, in a form that Python and R read to the same bits."""

import json
from dataclasses import asdict

import numpy as np
import pandas as pd

from benchmarks import workloads

# A call is repeated for the shorter time, and on to the longer while it has fewer timings than these.
# Its median time counts.
REPEAT_SECONDS, FEWEST_TIMINGS = (0.25, 1.5), 5
# A first fit in R that takes this long is not repeated: warming up is too small a part of it to matter.
LONG_SECONDS = 8
# Tools show that they did the same job by their answers on this many rows.
PROBE_ROWS = 500


def write_job(folder, workload, frame):
    levels = {name: list(frame[name].cat.categories) for name in frame.select_dtypes("category")}
    for name, column in frame.items():
        (column.cat.codes if name in levels else column).to_numpy(float).tofile(folder / f"{name}.f64")
    job = {
        "workload": asdict(workload),
        # `cr` is mgcv's fastest basis. The bootstrap is the very same loop on both sides.
        "formula": workload.formula(None if workload.task == "bootstrap" else "cr"),
        "neighbours": workload.neighbours(),
        "further": workload.further_formulas("cr"),
        "quantile": workloads.QUANTILE,
        "columns": list(frame),
        "levels": levels,
        "span": workloads.SPAN,
        "refits": workloads.REFITS,
        "training_rows": workloads.TRAINING_ROWS,
        "probe_rows": PROBE_ROWS,
        "repeat_seconds": REPEAT_SECONDS,
        "fewest_timings": FEWEST_TIMINGS,
        "long_seconds": LONG_SECONDS,
    }
    (folder / "job.json").write_text(json.dumps(job))


def read_job(folder):
    job = json.loads((folder / "job.json").read_text())
    columns = {name: np.fromfile(folder / f"{name}.f64") for name in job["columns"]}
    for name, levels in job["levels"].items():
        columns[name] = pd.Categorical.from_codes(columns[name].astype(int), levels)
    return workloads.Workload(**job["workload"]), pd.DataFrame(columns, copy=False)
