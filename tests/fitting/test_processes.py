"""Fits work from several threads at once, after a fork, and where nothing can be written."""

import multiprocessing
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import batten as bt

CASES = [("y", "gaussian"), ("count", "poisson"), ("event", "binomial"), ("spread", "negative_binomial")]


def results(data, response, family):
    model = bt.gam(f"{response} ~ s(x) + z + g", data, family)
    return np.concatenate([model.coef, model.predict_interval(data[:20])["se"], [model.aic]])


@pytest.mark.parametrize("rows", [300, 60_000])
def test_threads_at_once(simulate, monkeypatch, rows):
    monkeypatch.setenv("BATTEN_THREADS", "2")
    data = simulate(rows)
    alone = [results(data, *case) for case in CASES]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda case: results(data, *case), CASES * 2))
    np.testing.assert_allclose(together, alone * 2, rtol=1e-10)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="This system cannot fork.")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_after_a_fork(simulate, monkeypatch):
    monkeypatch.setenv("BATTEN_THREADS", "2")
    data, context = simulate(60_000), multiprocessing.get_context("fork")
    expected = results(data, "count", "poisson")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=lambda: sender.send(results(data, "count", "poisson")), daemon=True)
    child.start()
    try:
        assert receiver.poll(60)
        np.testing.assert_allclose(receiver.recv(), expected, rtol=1e-10)
    finally:
        child.kill()
        child.join()


def test_an_install_with_nowhere_to_write(tmp_path):
    """Files stand where the cache folders would go, which stops even a user whom permissions do not."""
    package, blocked = tmp_path / "batten", tmp_path / "blocked"
    shutil.copytree(Path(bt.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    for path in [blocked, *(each.parent / "__pycache__" for each in package.rglob("*.py"))]:
        path.touch()
    before = set(tmp_path.rglob("*"))
    places = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR", "LOCALAPPDATA"], str(blocked))
    script = (
        "import batten as bt; print(bt.__file__);"
        "print(bt.gam('dist ~ s(speed)', bt.datasets.load('cars')).edf)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=os.environ | places, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    origin, edf = done.stdout.splitlines()
    assert Path(origin).parent.samefile(package)
    assert float(edf) == pytest.approx(bt.gam("dist ~ s(speed)", bt.datasets.load("cars")).edf)
    assert set(tmp_path.rglob("*")) == before
