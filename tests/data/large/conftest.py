"""Awkwardly split data, and one cluster of worker processes for all the tests."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from distributed import Client, LocalCluster
from scipy.special import expit

ROWS = 45_000
EDGES = [0, 0, 9_000, 9_001, 30_000, 30_000, 44_000, ROWS]


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(host="127.0.0.1", processes=True, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture(scope="session")
def rows():
    """Sorted by x, with missing values, and with a first level of g that only the last rows have."""
    rng = np.random.default_rng(7)
    x, z = np.sort(rng.random(ROWS)), rng.lognormal(0, 0.5, ROWS)
    g, site = rng.choice(["b", "c", "d"], ROWS), rng.integers(40, size=ROWS)
    g[-600::2] = "a"
    eta = np.sin(5 * x) + 0.5 * np.log(z) * (1 + x) + 0.4 * (g == "c") + rng.normal(0, 0.3, 40)[site]
    mu, exposure = np.exp(eta / 2), rng.uniform(1, 3, ROWS)
    return pd.DataFrame(
        {
            "x": x,
            "z": np.where(rng.random(ROWS) < 0.01, np.nan, z),
            "g": g,
            "site": site,
            "exposure": exposure,
            "times": rng.integers(3, size=ROWS),
            "y": rng.normal(eta),
            "sick": rng.random(ROWS) < expit(eta),
            "count": rng.negative_binomial(3, 3 / (3 + mu * exposure)),
            "cost": rng.gamma(4, mu / 4),
            "share": rng.beta(8 * expit(eta), 8 * expit(-eta)),
            "claim": rng.gamma(rng.poisson(2 * np.sqrt(mu)), np.sqrt(mu) / 2),
        }
    )


@pytest.fixture(scope="session")
def folder(rows, tmp_path_factory):
    """Files of very unequal size, two of them empty."""
    folder = tmp_path_factory.mktemp("parts")
    whole = pl.from_pandas(rows)
    for number in range(len(EDGES) - 1):
        whole[EDGES[number] : EDGES[number + 1]].write_parquet(folder / f"part-{number}.parquet")
    return folder


@pytest.fixture(params=["path", "polars", "dask"])
def large(request, folder):
    if request.param == "dask":
        request.getfixturevalue("client")
    return {"path": str, "polars": pl.scan_parquet, "dask": dd.read_parquet}[request.param](folder)
