"""The time of calls in R, on one thread."""

import os
import subprocess

_SETUP = """
library(mgcv); library(splines); library(parallel)
d <- data.table::fread(csv, stringsAsFactors = TRUE, data.table = FALSE)
now <- function() as.numeric(Sys.time())
once <- function(call) { start <- now(); eval(call, globalenv()); now() - start }
best <- function(call) { first <- once(call); if (first < 0.5) min(first, once(call)) else first }
timed <- function(call, patience) {
  capture.output(for (name in intersect(all.names(call), ls(globalenv()))) get(name))
  job <- mcparallel(best(call), silent = TRUE)
  seconds <- mccollect(job, wait = FALSE, timeout = patience)[[1]]
  if (is.null(seconds)) { tools::pskill(job$pid, 9); mccollect(job); seconds <- Inf }
  if (grepl("cannot allocate", seconds)) seconds <- Inf
  if (!is.numeric(seconds)) stop(seconds)
  cat(seconds, "\\n")
}
"""


def measure(patience, given, csv, folder):
    """Seconds for each call, in a fork: infinity if it outlasts its `patience` or the memory."""
    lines = [f'csv <- "{csv}"; folder <- "{folder}"', _SETUP]
    lines += [f'delayedAssign("{name}", {{ {r} }})' for name, (_, r) in given.items() if r]
    lines += [f"timed(quote({{ {call.r} }}), {seconds})" for call, seconds in patience.items()]
    script = folder / "calls.R"
    script.write_text("\n".join(lines))
    one_thread = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    command = [os.environ.get("RSCRIPT", "Rscript"), script]
    done = subprocess.run(command, env=one_thread, text=True, capture_output=True, check=False)
    if done.returncode:
        raise SystemExit(done.stderr)
    return dict(zip(patience, map(float, done.stdout.split()), strict=True))
