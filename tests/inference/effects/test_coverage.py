"""Seeded simulations: 95% bands cover about 95%. Run this file itself to print the rates of 1,000 fits."""

import numpy as np
import pytest

import batten as bt

RESPONSES = {
    "gaussian": lambda rng, eta: rng.normal(eta, 0.7),
    "binomial": lambda rng, eta: rng.binomial(1, 1 / (1 + np.exp(-eta))),
    "poisson": lambda rng, eta: rng.poisson(np.exp(eta)),
}


def wave(x):
    return np.sin(2 * np.pi * x)


def coverage(family, fits):
    """By fit; then the share of points, or the whole curve, in the band; then effect and partial effect."""
    rng, covered = np.random.default_rng(1), []
    for _ in range(fits):
        x, z = rng.random((2, 500))
        y = RESPONSES[family](rng, wave(x) + z**2)
        m = bt.gam("y ~ s(x) + s(z)", {"x": x, "z": z, "y": y}, family=family)
        for simultaneous in (False, True):
            effect = m.effect("x", type="link", n=40, simultaneous=simultaneous)
            partial = m.partial_effect("s(x)", n=40, simultaneous=simultaneous)
            for table, shift in ((effect, np.median(z) ** 2), (partial, -wave(x).mean())):
                inside = (wave(table["x"]) + shift).between(table["lower"], table["upper"])
                covered.append(inside.all() if simultaneous else inside.mean())
    return np.reshape(covered, (fits, 2, 2))


@pytest.mark.parametrize("family", RESPONSES)
def test_bands_cover(family):
    covered = coverage(family, 100)
    rates, errors = covered.mean(axis=0), covered.std(axis=0) / np.sqrt(len(covered))
    assert (rates > 0.95 - 3 * errors).all()
    assert (rates > 0.9).all()
    assert (rates[0] < 0.985).all()


SHAPED = {
    "S-shaped": ("increasing", lambda x: 2 / (1 + np.exp(-20 * (x - 0.5)))),
    "gentle": ("increasing", lambda x: np.sqrt(x + 0.1)),
    "bowl": ("convex", lambda x: 6 * (x - 0.4) ** 2),
}


@pytest.mark.parametrize(("shape", "curve"), SHAPED.values(), ids=SHAPED)
def test_bands_cover_under_a_shape(shape, curve):
    rng, covered = np.random.default_rng(2), []
    for x in rng.random((100, 150)):
        m = bt.gam(f'y ~ s(x, shape = "{shape}")', {"x": x, "y": rng.normal(curve(x), 0.3)})
        band = m.predict_interval()
        covered.append((band["lower"] < curve(x)) & (curve(x) < band["upper"]))
    assert 0.93 < np.mean(covered) < 0.99


@pytest.mark.parametrize("terms", ["z", 's(g, bs = "re")'])
def test_the_band_under_a_shape_is_that_of_vcov_and_is_saved(terms, tmp_path):
    rng, g = np.random.default_rng(3), np.arange(400) % 80
    data = {"x": rng.random(400), "z": rng.random(400), "g": g, "y": rng.poisson(1 + g % 3)}
    m = bt.gam(f'y ~ s(x, shape = "increasing") + {terms}', data, "poisson")
    m.save(tmp_path / "m.batten")
    rows = m.model_matrix().to_numpy()
    for each in (m, bt.load(tmp_path / "m.batten")):
        se = each.predict_interval(data, "link")["se"]
        np.testing.assert_allclose(se**2, np.sum(rows @ m.vcov.to_numpy() * rows, axis=1), rtol=1e-6)


if __name__ == "__main__":
    for name in RESPONSES:
        print(name, coverage(name, 1000).mean(axis=0).round(3).tolist(), flush=True)
