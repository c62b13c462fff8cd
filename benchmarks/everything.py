"""Time calls and shapes of data that the main benchmark leaves out, at two sizes, beside R's fastest way."""

import os
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import batten as bt
from batten.sklearn import GAMRegressor
from benchmarks import table

SIZES = (10_000, 100_000)
PATIENCE = 4
"""Seconds, after which R is stopped."""
FOUR, THIRTY = (" + ".join(f"s(x{j})" for j in range(count)) for count in (4, 30))
PLAIN = "b ~ t + x0 + x1 + bs(x2, df = 6)"


def both(formula, family="gaussian"):
    """A GAM in batten, and in mgcv's fastest mode."""
    return f"bt.gam('{formula}', d, '{family}')", f"bam({formula}, {family}, d, discrete = TRUE)"


# Each call in Python and in R. `m` is a binomial GAM and `g` a logistic GLM.
CALLS = {
    "30 smooths": both(f"y ~ {THIRTY}"),
    "k = 200": both("y ~ s(x0, k = 200)"),
    "A factor of 5000 levels": ("bt.lm('y ~ many + x0', d)", "lm(y ~ many + x0, d)"),
    "Text column, curves by it": both("b ~ t + s(x0, by = t)", "binomial"),
    "float32": (f"bt.gam('y ~ {FOUR}', narrow)", None),
    "2-D thin plate": both("y ~ s(x0, x1)"),
    "Crossed random effects, 5000 and 300 levels": both('y ~ s(many, bs = "re") + s(some, bs = "re")'),
    "GCV": (
        f"bt.gam('b ~ {FOUR}', d, 'binomial', method='GCV')",
        f"bam(b ~ {FOUR}, binomial, d, method = 'GCV.Cp')",
    ),
    "LOOCV": (f"bt.gam('y ~ {FOUR}', d, method='LOOCV')", f"gam(y ~ {FOUR}, data = d, method = 'NCV')"),
    "A shape": (
        "bt.gam('y ~ s(x1, shape = \"increasing\")', d)",
        "scam::scam(y ~ s(x1, bs = 'mpi'), data = d)",
    ),
    "`lm`": ("bt.lm('y ~ t + x0 + x1', d)", "lm(y ~ t + x0 + x1, d)"),
    "scikit-learn `fit`": ("GAMRegressor().fit(d[['x0', 'x1', 'x2', 'x3']], d.y)", both(f"y ~ {FOUR}")[1]),
    "`summary` of a GAM": ("str(m.summary())", "summary(m)"),
    "`check`": ("str(m.check())", "k.check(m)"),
    "`concurvity`": ("m.concurvity()", "concurvity(m)"),
    "`predict_terms`": ("m.predict_terms(d)", "predict(m, d, type = 'terms')"),
    "`residuals`": ("m.residuals()", "residuals(m)"),
    "`plot`, to a PNG": ("m.plot().savefig(png)", "{png(tempfile()); plot(m, pages = 1); dev.off()}"),
    "`summary` of a GLM": ("str(g.summary())", "capture.output(summary(g))"),
    "`confint`": ("g.confint()", "confint(g)"),
    "`anova`": ("bt.anova(g)", "anova(g)"),
    "`drop1`": ("g.drop1()", "drop1(g)"),
    "`influence`": ("g.influence()", "list(hatvalues(g), cooks.distance(g), rstudent(g))"),
}


def simulate(rows):
    """A wide frame, of which most calls use few columns."""
    rng = np.random.default_rng(0)
    d = pd.DataFrame({f"x{j}": rng.beta(2, 1 + j % 5, rows) for j in range(30)})
    eta = np.sin(6 * d.x0) + d.x1**2
    labels = {"many": 5000, "some": 300, "t": 8}
    d = d.assign(
        **{name: np.char.add("l", rng.integers(n, size=rows).astype(str)) for name, n in labels.items()}
    )
    return d.assign(y=rng.normal(eta), b=rng.binomial(1, 1 / (1 + np.exp(-eta))))


def ours(code, d, folder):
    """The time of the second of two calls, each on fresh fits so that nothing is cached."""
    scope = {"bt": bt, "d": d, "GAMRegressor": GAMRegressor, "png": folder / "plot.png"}
    scope["narrow"] = d[["x0", "x1", "x2", "x3", "y"]].astype("float32")
    for _ in range(2):
        scope |= {"m": bt.gam(f"b ~ {FOUR}", d, "binomial"), "g": bt.glm(PLAIN, d, "binomial")}
        start = time.perf_counter()
        eval(code, scope)
        seconds = time.perf_counter() - start
        plt.close("all")
    return seconds


def theirs(d, folder):
    """R's time for each call, or infinity for one that was stopped. Each runs in a fork."""
    d.to_csv(folder / "d.csv", index=False)
    script = f"""
        library(mgcv); library(splines); library(parallel)
        d <- data.table::fread("{folder}/d.csv", stringsAsFactors = TRUE, data.table = FALSE)
        m <- {both(f"b ~ {FOUR}", "binomial")[1]}; g <- glm({PLAIN}, binomial, d)
        timed <- function(call) {{
          now <- function() as.numeric(Sys.time())
          job <- mcparallel({{ start <- now(); call; now() - start }}, silent = TRUE)
          seconds <- mccollect(job, wait = FALSE, timeout = {PATIENCE})[[1]]
          if (is.null(seconds)) {{ tools::pskill(job$pid, 9); mccollect(job); seconds <- Inf }}
          cat(if (is.numeric(seconds)) seconds else NaN, "\\n")
        }}
    """
    named = {name: code for name, (_, code) in CALLS.items() if code}
    (folder / "calls.R").write_text(script + "\n".join(f"timed({code})" for code in named.values()))
    command = [os.environ.get("RSCRIPT", "Rscript"), folder / "calls.R"]
    one_thread = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    printed = subprocess.run(command, env=one_thread, text=True, capture_output=True, check=True).stdout
    return dict(zip(named, map(float, printed.split()), strict=True))


def cell(seconds):
    if np.isnan(seconds):
        return ""
    return f"over {1000 * PATIENCE:,}" if np.isinf(seconds) else f"{1000 * seconds:,.0f}"


def main():
    warnings.simplefilter("ignore", bt.BattenWarning)
    plt.switch_backend("agg")
    cells = {name: [] for name in CALLS}
    with tempfile.TemporaryDirectory() as folder:
        for rows in SIZES:
            d = simulate(rows)
            in_r = theirs(d, Path(folder))
            for name, (code, _) in CALLS.items():
                cells[name] += [cell(ours(code, d, Path(folder))), cell(in_r.get(name, np.nan))]
    header = "".join(f" batten, {rows:,} rows | R |" for rows in SIZES)
    lines = [f"| Call (ms) |{header}", "| --- |" + " ---: |" * 2 * len(SIZES)]
    text = "\n".join(lines + [f"| {name} | {' | '.join(own)} |" for name, own in cells.items()])
    print(text)
    table.publish("everything", text)


if __name__ == "__main__":
    main()
