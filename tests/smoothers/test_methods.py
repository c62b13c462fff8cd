"""Each smoother against its definition, written the slow and obvious way."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from batten import ksmooth, loess, lowess, smooth_spline
from batten.smoothers.local.tiles import tile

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


@pytest.mark.parametrize("layout", ["even", "skewed", "levels", "offset"])
def test_cells_that_stand_in_for_rows_keep_a_surface_far_within_a_standard_error(rng, layout):
    u = rng.random((32_000, 2))
    x = {"skewed": np.exp(3 * u), "levels": np.c_[u[:, 0], (8 * u[:, 1]).round() / 8]}.get(layout, u)
    y = np.sin(3 * u[:, 0]) * u[:, 1] + rng.normal(0, 0.5, len(x)) + 1e4 * (layout == "offset") * u[:, 0]
    m = loess("y ~ a + b", {"a": x[:, 0], "b": x[:, 1], "y": y}, normalize=False)
    at = np.vstack([x[:20], x[x.argmax(axis=0)], 1.05 * x.max(axis=0)])
    operator = np.array([loess_weights(x, row, 0.75) for row in at])
    se = np.sqrt(m.scale) * np.linalg.norm(operator, axis=1)
    table = m.predict_interval({"a": at[:, 0], "b": at[:, 1]})
    assert m._plain._cells is not None
    assert (abs(table["fit"] - operator @ y) < 0.1 * se).all()
    assert_allclose(table["se"], se, rtol=0.03)


@pytest.mark.parametrize("d", [2, 3])
@pytest.mark.parametrize("digits", [1, 12])
def test_tiles_find_the_radii_that_all_the_distances_give(rng, d, digits):
    x, targets = rng.lognormal(size=(3001, d)).round(digits), rng.normal(1, 2, (40, d))
    x = x[x[:, 0].argsort()]
    distances = np.linalg.norm(targets[:, None] - x, axis=2)
    for count in (1, 49, 2000, 3001):
        nearest, radii = tile(x).nearest_and_radii(targets, count)
        assert_allclose(radii, np.sort(distances)[:, count - 1], rtol=1e-14)
        assert (nearest == distances.argmin(axis=1)).all()


@pytest.mark.parametrize("n", [150, 600])
def test_nearly_collinear_predictors_give_the_definition(rng, n):
    x, y = rng.random((n, 1)) + [0, 0.01] * rng.random((n, 2)), rng.normal(size=n)
    m = loess("y ~ a + b", {"a": x[:, 0], "b": x[:, 1], "y": y}, normalize=False)
    operator = np.array([loess_weights(x, row, 0.75) for row in x[:40]])
    assert_allclose(m.fitted[:40], operator @ y, atol=1e-5)
    assert_allclose(m.predict_interval()["se"][:40] ** 2, m.scale * (operator**2).sum(axis=1), rtol=1e-4)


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


@pytest.mark.parametrize(("kernel", "bandwidth"), [("normal", 0.0206232622), ("box", 0.0215142369)])
def test_the_bandwidth_of_many_values_is_chosen_by_the_criterion_of_every_row(rng, kernel, bandwidth):
    """The values are the first release's. Pooling close x for the search moves them by percents."""
    assert ksmooth(*wave(rng, 80_000), kernel).bandwidth == pytest.approx(bandwidth, rel=1e-6)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kernel", ["normal", "box"])
@pytest.mark.parametrize("n", [50, 3000])
def test_extreme_bandwidths_give_the_rows_or_their_mean(rng, kernel, n):
    x, y = wave(rng, n)
    for bandwidth in (5e-324, 1e-320, 1e-305, 1e-250):
        assert_allclose(ksmooth(1e9 * x, y, kernel, bandwidth).fitted, y, atol=1e-10)
    assert_allclose(ksmooth(x, y, kernel, 1.7e308).fitted, y.mean())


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
