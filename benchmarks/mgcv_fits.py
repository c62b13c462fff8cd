"""mgcv's fits of random models, from one R process, cached outside the repository."""

import hashlib
import json
import os
import subprocess
from pathlib import Path

from benchmarks.machine import HERE, RSCRIPT, with_threads

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "batten" / "agreement"
SCRIPT = HERE / "agreement.R"


def mgcv_fits(models, script=SCRIPT):
    """One dict per model, as the script writes it. An interrupted run resumes where it stopped."""
    CACHE.mkdir(parents=True, exist_ok=True)
    stems = [_stage(model, script) for model in models]
    if new := [stem for stem in stems if not (CACHE / f"{stem}.fit.json").exists()]:
        if RSCRIPT is None:
            raise SystemExit("R is missing. Put Rscript on the PATH, or name it in the RSCRIPT variable.")
        print(f"Fitting {len(new)} models with mgcv, into {CACHE}", flush=True)
        subprocess.run([RSCRIPT, script, *new], cwd=CACHE, env=with_threads(1), check=True)
    return [json.loads((CACHE / f"{stem}.fit.json").read_text()) for stem in stems]


def _stage(model, script):
    """Write the model for R, under a name that changes whenever it or the R script does."""
    options = {name: getattr(model, name) for name in ["formula", "family", "link", "method"]}
    text = json.dumps(options | {"frame": model.frame.to_dict("list")})
    stem = hashlib.sha256(text.encode() + script.read_bytes()).hexdigest()[:16]
    if not (CACHE / f"{stem}.fit.json").exists():
        (CACHE / f"{stem}.model.json").write_text(text)
    return stem
