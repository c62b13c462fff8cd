"""R's fits of random models, from one process, cached outside the repository."""

import hashlib
import json
import os
import subprocess
from pathlib import Path

from benchmarks.machine import RSCRIPT, with_threads

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "batten" / "agreement"
SCRIPT = Path(__file__).with_suffix(".R")
OPTIONS = ["response", "predictors", "family", "link", "method", "env", "serial"]


def fits_in_r(models):
    """One dict per model, as the script writes it. An interrupted run resumes where it stopped."""
    CACHE.mkdir(parents=True, exist_ok=True)
    stems = [_stage(model) for model in models]
    if new := [stem for stem in stems if not (CACHE / f"{stem}.fit.json").exists()]:
        if RSCRIPT is None:
            raise SystemExit("R is missing. Put Rscript on the PATH, or name it in the RSCRIPT variable.")
        print(f"Fitting {len(new)} models in R, into {CACHE}", flush=True)
        subprocess.run([RSCRIPT, SCRIPT, *new], cwd=CACHE, env=with_threads(1), check=True)
    return [json.loads((CACHE / f"{stem}.fit.json").read_text()) for stem in stems]


def _stage(model):
    """Write the model for R, under a name that changes whenever it or the R script does."""
    columns = {
        "frame": model.frame.astype(object).where(model.frame.notna(), None).to_dict("list"),
        "matrices": {name: matrix.tolist() for name, matrix in model.matrices.items()},
    }
    text = json.dumps({name: getattr(model, name) for name in OPTIONS} | columns)
    stem = hashlib.sha256(text.encode() + SCRIPT.read_bytes()).hexdigest()[:16]
    if not (CACHE / f"{stem}.fit.json").exists():
        (CACHE / f"{stem}.model.json").write_text(text)
    return stem
