"""Each smoother against its definition, written the slow and obvious way."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from batten import ksmooth, loess, lowess, smooth_spline

SHAPES = {
    "uniform": lambda rng, n: rng.random(n),
    "skewed": lambda rng, n: rng.lognormal(0, 1.5, n),
    "gap": lambda rng, n: rng.random(n) + 5 * (rng.random(n) < 0.5),
    "rounded": lambda rng, n: rng.gamma(2, size=n).round(2),
}


@pytest.fixture
def rng():
    return np.random.default_rng(3)


def wave(rng, n):
    x = rng.random(n)
    return x, np.sin(6 * x) + rng.normal(0, 0.3, n)


def loess_weights(x, target, span):
    """The weights l of the local quadratic's fit l′y."""
    z = x - target
    distance = np.linalg.norm(z, axis=1)
    root = np.clip(1 - (distance / np.sort(distance)[int(len(x) * span) - 1]) ** 3, 0, None) ** 1.5
    squares = [z[:, i] * z[:, j] for i in range(z.shape[1]) for j in range(i + 1)]
    return np.linalg.pinv(np.column_stack([np.ones(len(x)), z, *squares]) * root[:, None])[0] * root


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("n", "error"), [(4000, 1e-6), (30_000, 0.1)])
def test_loess_is_exact_on_small_data_and_far_within_a_standard_error_on_large(rng, shape, n, error):
    x = SHAPES[shape](rng, n)
    y = np.sin(4 * np.arcsinh(x)) + rng.normal(0, 0.2, n)
    m = loess("y ~ x", {"x": x, "y": y}, span=0.3)
    rows = np.r_[x.argmin(), x.argmax(), :40]
    operator = np.array([loess_weights(x[:, None], x[row], 0.3) for row in rows])
    se = np.sqrt(m.scale) * np.linalg.norm(operator, axis=1)
    table = m.predict_interval(x[rows])
    assert (abs(m.fitted[rows] - operator @ y) < error * se).all()
    assert_allclose(table["fit"], m.fitted[rows], atol=1e-12)
    assert_allclose(table["se"], se, rtol=error / 5)


def test_an_interpolated_surface_is_far_within_a_standard_error(rng):
    x = np.column_stack([rng.random(8000), rng.gamma(4, 0.2, 8000)])
    y = np.sin(3 * x[:, 0]) * x[:, 1] + rng.normal(0, 0.5, len(x))
    m = loess("y ~ a + b", {"a": x[:, 0], "b": x[:, 1], "y": y}, normalize=False)
    operator = np.array([loess_weights(x, row, 0.75) for row in x[:60]])
    assert m.summary().facts["Surface"] == "interpolated"
    assert (
        abs(m.fitted[:60] - operator @ y) < 0.1 * np.sqrt(m.scale) * np.linalg.norm(operator, axis=1)
    ).all()


@pytest.mark.parametrize("layout", ["even", "clusters", "skewed"])
@pytest.mark.parametrize(("d", "span"), [(2, 0.05), (4, 0.75)])
def test_windows_that_share_a_centre_give_the_definition(rng, layout, d, span):
    u, y = rng.random((600, d)), rng.normal(size=600)
    x = {
        "even": u,
        "clusters": 0.01 * u + rng.integers(3, size=u.shape) * (span < 0.1),
        "skewed": np.exp(4 * u),
    }[layout]
    m = loess("y ~ .", dict(zip("abce", x.T, strict=False)) | {"y": y}, span, normalize=False)
    operator = np.array([loess_weights(x, row, span) for row in x[:40]])
    assert_allclose(m.fitted[:40], operator @ y, atol=1e-7)
    assert_allclose(m.predict_interval()["se"][:40] ** 2, m.scale * (operator**2).sum(axis=1), rtol=1e-6)


@pytest.mark.parametrize("criterion", ["GCV", "AICc"])
def test_the_chosen_span_minimises_its_criterion(rng, criterion):
    d = dict(zip("xy", wave(rng, 150), strict=True))

    def score(span):
        m = loess("y ~ x", d, span)
        penalty = -2 * np.log(1 - m.edf / 150) if criterion == "GCV" else 2 * (m.edf + 1) / (148 - m.edf)
        return np.log(np.mean(m.residuals() ** 2)) + penalty

    assert score(criterion) < min(map(score, np.linspace(0.1, 1, 19))) + 1e-3


@pytest.mark.parametrize(
    "fit",
    [
        lambda x, y: lowess(x, y, 0.3, 0, delta=0.1),
        lambda x, y: ksmooth(x, y, bandwidth=0.2),
        lambda x, y: ksmooth(x, y, "box", 0.2),
        lambda x, y: smooth_spline(x, y, df=6),
    ],
)
def test_edf_is_the_trace_of_the_operator(rng, fit):
    x = rng.random(40).round(2)
    trace = sum(fit(x, unit).fitted @ unit for unit in np.eye(40))
    assert fit(x, x**2).edf == pytest.approx(trace)


@pytest.mark.parametrize("kernel", ["normal", "box"])
def test_the_chosen_bandwidth_predicts_left_out_rows_well(rng, kernel):
    x, y = wave(rng, 60)

    def error(bandwidth):
        fits = (ksmooth(np.delete(x, i), np.delete(y, i), kernel, bandwidth).predict(x[i]) for i in range(60))
        return np.mean((y - np.concatenate(list(fits))) ** 2)

    assert error(ksmooth(x, y, kernel).bandwidth) < 1.02 * min(map(error, [0.02, 0.05, 0.1, 0.2, 0.4]))


def test_pooling_many_values_leaves_the_chosen_bandwidth_alone(rng, monkeypatch):
    x, y = wave(rng, 80_000)
    pooled = ksmooth(x, y).bandwidth
    monkeypatch.setattr("batten.smoothers.ksmooth._SEARCHED_VALUES", len(x))
    assert pooled == pytest.approx(ksmooth(x, y).bandwidth, rel=0.05)


@pytest.mark.parametrize("shape", ["uniform", "skewed", "gap"])
def test_binned_kernel_sums_are_far_within_a_standard_error(rng, shape):
    x = SHAPES[shape](rng, 20_000)
    y = np.sin(3 * x) + rng.normal(0, 0.3, len(x))
    z = (x[:200, None] - x) / (0.3706506 * 0.2)
    kernel = np.exp(-(z**2) / 2) * (abs(z) <= 4)
    table = ksmooth(x, y, bandwidth=0.2).predict_interval(x[:200])
    assert (abs(table["fit"] - kernel @ y / kernel.sum(axis=1)) < 0.1 * table["se"]).all()


def test_a_spline_is_the_natural_spline_of_green_and_silverman(rng):
    x = np.r_[0, np.sort(rng.random(18)), 1]
    y, weights = np.sin(6 * x) + rng.normal(0, 0.2, 20), rng.uniform(1, 3, 20)
    h = np.diff(x)
    q = np.diff(np.diff(np.eye(20), axis=0) / h[:, None], axis=0)
    r = np.diag(h[:-1] + h[1:]) / 3 + (np.diag(h[1:-1], 1) + np.diag(h[1:-1], -1)) / 6
    penalty, w = q.T @ np.linalg.solve(r, q), weights / weights.mean()

    def reml(lam):
        hessian = np.diag(w) + lam * penalty
        fit = np.linalg.solve(hessian, w * y)
        return 18 * np.log(w * y @ (y - fit)) + np.linalg.slogdet(hessian)[1] - 18 * np.log(lam)

    m = smooth_spline(x, y, method="REML", weights=weights)
    inverse = np.linalg.inv(np.diag(w) + m.lam * penalty)
    assert_allclose(m.fitted, inverse @ (w * y), atol=1e-8)
    assert_allclose(m.predict(derivative=2)[1:-1], np.linalg.solve(r, q @ m.fitted), rtol=1e-6)
    assert_allclose(m.predict_interval()["se"] ** 2, m.scale * np.diag(inverse) / weights.mean(), rtol=1e-6)
    assert reml(m.lam) < min(reml(m.lam * 1.02), reml(m.lam / 1.02))


@pytest.mark.parametrize("sigma", [1, 4])
def test_a_spline_can_be_as_smooth_as_asked_on_skewed_x(rng, sigma):
    x = rng.lognormal(0, sigma, 5000)
    y = x / x.std() + rng.normal(size=5000)
    assert smooth_spline(x, y, df=4).edf == pytest.approx(4, abs=1e-4)
    assert_allclose(smooth_spline(x, y, df=2).fitted, np.polyval(np.polyfit(x, y, 1), x), atol=1e-4)
    assert smooth_spline(x, y, method="REML").edf < 5


@pytest.mark.parametrize(
    "fit",
    [
        lambda x, y: loess("y ~ x", {"x": x, "y": y}, 0.4),
        lambda x, y: loess("y ~ x", {"x": x, "y": y}, 0.4, family="symmetric"),
        lambda x, y: lowess(x, y, 0.1),
        lambda x, y: ksmooth(x, y, bandwidth=0.04),
        lambda x, y: smooth_spline(x, y, method="REML"),
    ],
)
def test_intervals_cover_the_truth(rng, fit):
    at = np.linspace(0.05, 0.95, 19)
    tables = [fit(*wave(rng, 200)).predict_interval(at) for _ in range(50)]
    covered = [(table["lower"] < np.sin(6 * at)) & (np.sin(6 * at) < table["upper"]) for table in tables]
    assert 0.91 < np.mean(covered) < 0.99
