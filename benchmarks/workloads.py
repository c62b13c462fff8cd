"""The timed jobs, the tools that take part in each, and the ratio that batten aims for."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Workload:
    """One row of the table.

    `fitter` names the kind of model. `task` is what is timed: "fit", "predict", "interval",
    "fit+interval" or "bootstrap". `target` is the fastest peer's time over batten's. `slow` peers run only on
    request: they take several times as long as the fastest, or are a slower mode of another.
    """

    name: str
    title: str
    rows: int
    target: float
    peers: tuple[str, ...]
    slow: tuple[str, ...] = ()
    fitter: str = "gam"
    task: str = "fit"
    family: str = "gaussian"
    basis: str | None = None
    k: int = 10
    response: str = "y"
    smooths: tuple[str, ...] = ()
    tensor: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    slope: str | None = None
    """A number whose slope varies between the `groups`, and is correlated with their intercepts."""
    regions: tuple[str, ...] = ()
    """A factor whose levels are the cells of a square lattice, for a Markov random field."""
    lags: int = 0
    """The days over which `heat` has a distributed lag, if it has."""
    linear: tuple[str, ...] = ()
    factors: tuple[str, ...] = ()
    further: tuple[tuple[str, ...], ...] = ()
    """The smooths of each parameter after the first."""
    rho: float = 0.0
    """The residuals' correlation from one row to the next. batten estimates it, and a peer is told it."""

    @property
    def predictors(self):
        return [*self.tensor, *self.smooths, *self.groups, *self.regions, *self.linear, *self.factors]

    def formula(self, basis=None):
        """The model as text, with smooths on `basis` unless the workload names its own."""
        basis = self.basis or basis
        options = (f', bs = "{basis}"' if basis else "") + (f", k = {self.k}" if self.k != 10 else "")
        terms = [f"te({', '.join(self.tensor)}, k = {TENSOR_K})"] if self.tensor else []
        terms += [f"s({name}{options if self.fitter == 'gam' else ''})" for name in self.smooths]
        terms += [f"dlag(heat, lags = 0:{self.lags - 1}, time = day, k = {LAG_K})"] if self.lags else []
        terms += [f"({self.slope} | {g})" if self.slope else f's({g}, bs = "re")' for g in self.groups]
        terms += [f's({name}, bs = "mrf", xt = list(nb = nb))' for name in self.regions]
        return f"{self.response} ~ {' + '.join([*terms, *self.linear, *self.factors])}"

    def neighbours(self):
        """Those of each of its regions, if it has any."""
        side = math.isqrt(int(self.regions[0][1:])) if self.regions else 0
        cells = {divmod(level, side): f"l{level:04d}" for level in range(side * side)}
        return {
            label: [cells[each] for each in ((i - 1, j), (i + 1, j), (i, j - 1), (i, j + 1)) if each in cells]
            for (i, j), label in cells.items()
        }

    def further_formulas(self, basis=None):
        options = f', bs = "{basis}"' if basis else ""
        return [f"~ {' + '.join(f's({name}{options})' for name in each) or 1}" for each in self.further]


def _numbers(count):
    return tuple(f"x{i}" for i in range(count))


TENSOR_K = 8
LAG_K = "c(8, 5)"
SPAN = 0.3
REFITS = 200
QUANTILE = 0.9
TRAINING_ROWS = 10_000  # for the models that are timed at prediction
FOUR = _numbers(4)
SURV = "Surv(y, event)"

# fmt: off
WORKLOADS = [
    Workload("gaussian-1e6", "GAM, 4 smooths, Gaussian", 10**6, 20, ("gamrs-fREML", "bam", "superglm"),
             slow=("gamrs",), smooths=FOUR),
    Workload("binomial-1e6", "GAM, 4 smooths, binomial", 10**6, 15, ("bam", "superglm", "gamrs-fREML"),
             slow=("gamrs",), family="binomial", smooths=FOUR),
    Workload("gaussian-1e4", "GAM, 4 smooths, Gaussian", 10**4, 5, ("gamrs", "gamrs-fREML", "bam"),
             slow=("gam",), smooths=FOUR, basis="cr"),
    Workload("binomial-1e4", "GAM, 4 smooths, binomial", 10**4, 4, ("gamrs-fREML", "gamrs", "bam"),
             slow=("gam",), family="binomial", smooths=FOUR, basis="cr"),
    Workload("gaussian-400", "GAM, 4 smooths, Gaussian", 400, 1, ("gamrs", "gamrs-fREML", "gam"),
             slow=("bam",), smooths=FOUR, basis="cr"),
    Workload("binomial-400", "GAM, 4 smooths, binomial", 400, 1, ("gamrs-fREML", "gamrs", "gam"),
             slow=("bam",), family="binomial", smooths=FOUR, basis="cr"),
    Workload("glm-1e6", "Poisson GLM, 10 numbers and factors of 8, 25 and 60 levels", 10**6, 6, ("glum",),
             slow=("rustystats", "glm"), fitter="glm", family="poisson", linear=_numbers(10),
             factors=("g8", "g25", "g60")),
    Workload("glm-400", "Logistic GLM, 12 coefficients", 400, 1, ("rustystats", "glm"),
             slow=("glum",), fitter="glm", family="binomial", linear=_numbers(11)),
    Workload("predict-1e6", "Predict, 4 smooths", 10**6, 40, ("gamrs", "bam"), task="predict", smooths=FOUR),
    Workload("predict-interval", "Predict with intervals", 10**5, 6, ("gamrs", "bam"),
             task="interval", smooths=FOUR),
    Workload("predict-one", "Predict", 1, 2, ("gamrs",), slow=("bam",), task="predict", smooths=FOUR),
    Workload("step", "Stepwise logistic, 7 terms and their pairs", 2000, 8, ("stepAIC",),
             fitter="step", family="binomial", linear=_numbers(6), factors=("g3",)),
    Workload("loess-1e5", f"Loess, span {SPAN}", 10**5, 5, ("fastloess", "loess"),
             fitter="loess", linear=("x0",)),
    Workload("loess-se", "Loess with standard errors", 2000, 30, ("scikit-misc", "loess"),
             fitter="loess", task="fit+interval", linear=("x0",)),
    Workload("lowess", "Lowess", 10**6, 6, ("fastlowess", "lowess"), fitter="lowess", linear=("x0",)),
    Workload("spline", "Smoothing spline by GCV", 10**6, 50, ("smooth.spline",),
             fitter="smooth_spline", linear=("x0",)),
    Workload("backfit", "Backfitting, 4 smooths, binomial", 10**5, 15, ("gam::gam",),
             fitter="backfit", family="binomial", smooths=FOUR),
    Workload("tensor", f"`te(a, b, k = {TENSOR_K}) + s(c)`, Poisson", 10**5, 5, ("bam",),
             slow=("gamrs", "gam"), family="poisson", tensor=("x0", "x1"), smooths=("x2",)),
    Workload("random", "2 smooths and 2000 random intercepts", 10**5, 15, ("superglm",),
             slow=("bam", "gamrs"), smooths=("x0", "x1"), groups=("g2000",)),
    Workload("slopes", "Correlated intercepts and slopes, 10,000 groups", 2 * 10**5, 2, ("mixedlm-rs",),
             slow=("lmer",), linear=("x0",), groups=("g10000",), slope="x0"),
    Workload("crossed", "Crossed intercepts, 5000 × 1500 levels", 10**5, 2, ("gpboost",),
             linear=("x0",), groups=("g5000", "g1500")),
    Workload("crossed-binomial", "Crossed intercepts, 5000 × 1500 levels, binomial", 10**5, 2, ("gpboost",),
             family="binomial", linear=("x0",), groups=("g5000", "g1500")),
    Workload("negative-binomial", "4 smooths, negative binomial", 10**5, 4, ("gamrs-fREML", "bam"),
             slow=("gam",), family="negative_binomial", smooths=FOUR),
    Workload("tweedie", "4 smooths, Tweedie", 10**5, 6, ("gamrs-fREML",),
             slow=("bam", "gam"), family="tweedie", smooths=FOUR),
    Workload("location-scale", "Gaussian; 4 smooths for `mu`, 2 for `sigma`", 10**5, 10,
             ("gamrs-gaulss",), slow=("gam-efs",), family="gaulss", smooths=FOUR, further=(FOUR[:2],)),
    Workload("shash", "`shash`; 4, 2 and 1 smooths", 20_000, 10, ("gam-efs",),
             slow=("gam",), family="shash", smooths=FOUR, further=(FOUR[:2], FOUR[3:], ())),
    Workload("quantile", f"The {QUANTILE} quantile, 4 smooths", 20_000, 5, ("qgam",),
             family="quantile", smooths=FOUR),
    Workload("multinomial", "Multinomial, 4 classes, 4 smooths", 50_000, 20, ("gam-efs",),
             slow=("gam",), family="multinomial", smooths=FOUR, further=(FOUR, FOUR)),
    Workload("ordinal", "Ordinal, 5 classes, 4 smooths", 10**5, 30, ("bam",), family="ordinal", smooths=FOUR),
    Workload("markov-field", "A smooth and a Markov field of 1600 regions, Poisson", 10**5, 50, ("bam",),
             family="poisson", smooths=("x0",), regions=("g1600",)),
    Workload("lags", "A distributed lag of 22 days, Poisson", 10**5, 30, ("bam",), family="poisson",
             lags=22, smooths=("x0",)),
    Workload("cox-smooths", "Cox, 4 smooths", 10**5, 10, ("cox.ph",),
             family="cox", response=SURV, smooths=FOUR),
    Workload("cox-1e6", "Cox, 10 numbers, with errors", 10**6, 2, ("coxph.fit",), slow=("coxph",),
             fitter="glm", family="cox", response=SURV, linear=_numbers(10)),
    Workload("ar1", "4 smooths with AR(1) residuals; batten estimates rho, and `bam` is told it", 10**6, 15,
             ("bam",), smooths=FOUR, rho=0.6),
    Workload("bootstrap", f"{REFITS} bootstrap refits of 3 smooths on `auto`", 392, 10, ("gam",),
             task="bootstrap", response="mpg", smooths=("horsepower", "weight", "year")),
]
# fmt: on
BY_NAME = {workload.name: workload for workload in WORKLOADS}
