"""Error and interval coverage of shape-constrained fits, beside scam's on the same simulated data."""

import io
import os
import subprocess

import numpy as np
import pandas as pd

import batten as bt

ROWS, FITS, NOISE = 150, 60, 0.3
CURVES = {
    "increasing, S-shaped": ("increasing", "mpi", lambda x: 2 / (1 + np.exp(-20 * (x - 0.5)))),
    "increasing, flat then steep": ("increasing", "mpi", lambda x: 8 * np.maximum(x - 0.5, 0) ** 2),
    "increasing, gentle": ("increasing", "mpi", lambda x: np.sqrt(x + 0.1)),
    "convex": ("convex", "cx", lambda x: 6 * (x - 0.4) ** 2),
}
SCAM = """
d <- read.csv(file("stdin"))
fits <- lapply(split(d, d$run), function(one) {
  p <- predict(scam::scam(y ~ s(x, bs = "%s", k = 10), data = one), se.fit = TRUE)
  data.frame(fit = p$fit, se = p$se.fit)
})
write.csv(do.call(rbind, fits), stdout(), row.names = FALSE)
"""


def scam(basis, data):
    command = [os.environ.get("RSCRIPT", "Rscript"), "-e", SCAM % basis]
    done = subprocess.run(command, input=data.to_csv(), text=True, capture_output=True, check=True)
    return pd.read_csv(io.StringIO(done.stdout))


def cells(fits, truth):
    error = fits["fit"].to_numpy() - truth
    return f"{np.sqrt(np.mean(error**2)):.4f} | {np.mean(np.abs(error) < 1.96 * fits['se'].to_numpy()):.1%}"


def main():
    print(
        "| Curve | batten: error | coverage | scam: error | coverage |\n| --- | ---: | ---: | ---: | ---: |"
    )
    for seed, (name, (shape, basis, curve)) in enumerate(CURVES.items()):
        rng = np.random.default_rng(seed)
        x = rng.random(ROWS * FITS)
        data = pd.DataFrame(
            {"run": np.repeat(np.arange(FITS), ROWS), "x": x, "y": rng.normal(curve(x), NOISE)}
        )
        formula = f"y ~ s(x, shape = '{shape}', k = 10)"
        ours = pd.concat(bt.gam(formula, one).predict_interval(one) for _, one in data.groupby("run"))
        print(f"| {name} | {cells(ours, curve(x))} | {cells(scam(basis, data), curve(x))} |")


if __name__ == "__main__":
    main()
