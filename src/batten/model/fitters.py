"""`lm`, `glm` and `gam`."""

from collections.abc import Mapping
from typing import Any

from batten.data import open_table
from batten.errors import checks_keywords
from batten.families import Family, Link, resolve_family
from batten.fitting.estimate import estimate
from batten.formula import Environment, parse_formula
from batten.formula.lists import Formulas, parse_further
from batten.learning.correlation import AR1
from batten.learning.dots import written_out
from batten.learning.request import Data, Kind, Request, with_options
from batten.model.model import Model

Links = str | Link | Mapping[str, str | Link]


@checks_keywords
def lm(
    formula: str,
    data: Any,
    *,
    weights: Any = None,
    frequencies: Any = None,
    offset: Any = None,
    subset: Any = None,
    env: Mapping[str, Any] | None = None,
    trace: bool = False,
) -> Model:
    """Fit a linear model by least squares.

    Args:
        formula: An R formula, such as `"dist ~ poly(speed, 2)"`.
        data: A pandas or Polars frame, an Arrow table or a dict of arrays; for large data, a Parquet
            path, a Polars LazyFrame or a Dask frame.
        weights: Precision weights, or the trials of a binomial proportion. Like the next three, it is
            a column's name, an expression over columns, or an array. A Series is matched by its index.
        frequencies: How many times each row counts.
        offset: A known part of the linear predictor.
        subset: Which rows to use.
        env: Constants and vectors for the formula, by name, as in `s(x, k = size)`. A column wins.
        trace: Print each iteration.
    """
    rows = {"weights": weights, "frequencies": frequencies, "offset": offset, "subset": subset, "env": env}
    return Model(estimate(*open_request("lm", formula, data, "gaussian", None, **rows), trace))


@checks_keywords
def glm(
    formula: Formulas,
    data: Any,
    family: str | Family = "gaussian",
    link: Links | None = None,
    *,
    firth: bool = False,
    weights: Any = None,
    frequencies: Any = None,
    offset: Any = None,
    subset: Any = None,
    env: Mapping[str, Any] | None = None,
    trace: bool = False,
) -> Model:
    """Fit a generalised linear model by maximum likelihood. Other arguments are those of `lm`.

    Args:
        formula: One, or a list with others for the family's parameters: `["y ~ x", "sigma ~ x"]`.
        family: A name such as `"binomial"`, or an object from `batten.families`.
        link: A name such as `"probit"`, if not the family's default; or a dict of them by parameter.
        firth: Use Firth's penalised likelihood, whose estimates are finite even for separated data.
    """
    rows = {"weights": weights, "frequencies": frequencies, "offset": offset, "subset": subset, "env": env}
    return Model(
        estimate(*open_request("glm", formula, data, family, link, firth=bool(firth), **rows), trace)
    )


@checks_keywords
def gam(
    formula: Formulas,
    data: Any,
    family: str | Family = "gaussian",
    link: Links | None = None,
    *,
    method: str = "REML",
    gamma: float = 1.0,
    select: bool = False,
    knots: Mapping[str, Any] | None = None,
    sp: Any = None,
    correlation: AR1 | None = None,
    weights: Any = None,
    frequencies: Any = None,
    offset: Any = None,
    subset: Any = None,
    env: Mapping[str, Any] | None = None,
    trace: bool = False,
) -> Model:
    """Fit a generalised additive model of penalised splines. Other arguments are those of `glm`.

    Args:
        method: How smoothness is chosen: `"REML"`, `"ML"`, `"GCV"` or `"LOOCV"`.
        gamma: Above 1, makes the curves smoother, as if there were that many times fewer rows.
        select: Also penalise each smooth's straight part, so that a term can vanish.
        knots: Maps a variable to its knots. Two values give the range.
        sp: Smoothing parameters to hold fixed, as in `m.sp`. A negative one is still chosen.
        correlation: `AR1(time, group)`, for residuals that follow those before them in time.
    """
    rows = {"weights": weights, "frequencies": frequencies, "offset": offset, "subset": subset, "env": env}
    options = {"method": method, "gamma": gamma, "select": bool(select), "knots": knots, "sp": sp}
    options["correlation"] = correlation
    return Model(estimate(*open_request("gam", formula, data, family, link, **options, **rows), trace))


def open_request(
    kind: Kind, formula: Formulas, data: Any, family: str | Family, link: Links | None, **options: Any
) -> tuple[Request, Data]:
    """A fitting call's arguments, checked."""
    table = open_table(data)
    text, *others = written_out(formula, table)
    env = None if (given := options.pop("env", None)) is None else Environment(given)
    first = parse_formula(text, table.names, env)
    further = tuple(parse_further(each, first, table.names, env) for each in others)
    request = Request(kind, first, resolve_family(family, link), further=further)
    return with_options(request, Data(table), env, **options)
