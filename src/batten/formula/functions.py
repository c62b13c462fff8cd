"""The table of functions that a formula may call, and the matching of arguments to their parameters."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeGuard

import numpy as np

from batten.data.columns import Column
from batten.errors import BattenError, listing, suggestion, unknown
from batten.formula import bases, calendar, constants, contrasts, elementwise, factors, survival
from batten.formula.arguments import LearningRows, Options, constant_value
from batten.formula.constants import limits, sd, statistic
from batten.formula.deparse import Value
from batten.formula.elementwise import on_numbers
from batten.formula.expr import Call, Constant, Expr, Rule
from batten.formula.parser import SEQUENCES

BAR = "(bar)"
"""The call that stands for one of lme4's terms, such as `(x | g)`. See `terms.bar`."""

SMOOTHS = frozenset({"s", "te", "ti", "t2", "dlag", "lo", BAR})

HELD = "(held)"
"""A condition, and values that must not be missing. It is for submodels, and is no part of the language."""


@dataclass(frozen=True)
class Elementwise:
    """`apply` takes a column for each input, and `options=` if the function has any.

    `signature` lists the inputs, then after a `;` the options, which are constants. A parameter that
    ends in `?` may be left out, and `...` stands for any number of inputs.
    """

    signature: str
    apply: Callable[..., Column]
    matrices: bool = False


@dataclass(frozen=True)
class Learner:
    """`learn` gives a constant, or a rule to apply to the inputs. `signature` is as for `Elementwise`."""

    signature: str
    learn: Callable[[LearningRows, Options], "Rule | Value"]


FUNCTIONS: dict[str, Elementwise | Learner] = {
    "I": Elementwise("x", lambda column: column, matrices=True),
    **{name: Elementwise("x", on_numbers(f), matrices=True) for name, f in elementwise.MATHEMATICAL.items()},
    "log": Elementwise("x base?", on_numbers(elementwise.log), matrices=True),
    "round": Elementwise("x digits?", on_numbers(elementwise.round_to), matrices=True),
    "signif": Elementwise("x digits?", on_numbers(elementwise.signif), matrices=True),
    "atan2": Elementwise("y x", on_numbers(np.arctan2)),
    "pmax": Elementwise("...; na.rm?", elementwise.extreme(np.maximum, np.fmax)),
    "pmin": Elementwise("...; na.rm?", elementwise.extreme(np.minimum, np.fmin)),
    "ifelse": Elementwise("test yes no", elementwise.ifelse),
    "xor": Elementwise("x y", elementwise.xor),
    "is.na": Elementwise("x", elementwise.is_missing),
    HELD: Elementwise("...", elementwise.held, matrices=True),
    "lag": Elementwise("x; lags? time? group?", lambda column: column),  # `lags.py` evaluates it.
    "%in%": Elementwise("x; table", elementwise.member),
    "as.logical": Elementwise("x", lambda column: elementwise.negation(elementwise.negation(column))),
    "as.character": Elementwise("x", elementwise.as_character),
    "as.Date": Elementwise("x", elementwise.as_date),
    **{name: Elementwise("x; tz?", calendar.calendar_part(name)) for name in calendar.PARTS},
    "cbind": Elementwise("...", on_numbers(elementwise.cbind), matrices=True),
    "Surv": Elementwise("time time2? event?; type?", survival.surv),
    "strata": Learner("...", factors.interaction),
    "c": Learner("...?", constants.combine),
    "list": Learner("...?", constants.collect),
    ":": Learner("; from to", constants.sequence),
    "seq": Learner("; from? to? by? length.out?", constants.sequence),
    "rep": Learner("; x times? each?", constants.repeat),
    "mean": Learner("x; na.rm?", statistic(lambda tally: tally.mean())),
    "sd": Learner("x; na.rm?", statistic(sd)),
    "var": Learner("x; na.rm?", statistic(lambda tally: np.square(sd(tally)))),
    "sum": Learner("x; na.rm?", statistic(lambda tally: tally.mean() * tally.total)),
    "median": Learner("x; na.rm?", statistic(lambda tally: tally.quantile(np.array([0.5]))[0])),
    "IQR": Learner("x; na.rm?", statistic(lambda tally: np.ptp(tally.quantile(np.array([0.25, 0.75]))))),
    "quantile": Learner("x; probs? na.rm? names? type?", constants.quantile),
    "min": Learner("...; na.rm?", lambda training, options: limits(training)[0]),
    "max": Learner("...; na.rm?", lambda training, options: limits(training)[1]),
    "range": Learner("...; na.rm?", lambda training, options: limits(training)),
    "scale": Learner("x; center? scale?", bases.scale),
    "impute": Learner("x", bases.impute),
    "poly": Learner("...; degree? raw? simple?", bases.poly),
    "bs": Learner("x; df? knots? degree? intercept? Boundary.knots?", bases.bs),
    "ns": Learner("x; df? knots? intercept? Boundary.knots? degree?", bases.ns),
    "cut": Learner("x; breaks labels? include.lowest? right? dig.lab? ordered_result?", factors.cut),
    "factor": Learner("x; levels? labels? exclude? ordered?", factors.factor),
    "ordered": Learner("x; levels? labels? exclude?", factors.ordered),
    "addNA": Learner("x; ifany?", factors.add_na),
    "commonest": Learner("x; n", factors.commonest),
    "as.factor": Learner("x", factors.factor),
    "as.ordered": Learner("x", factors.ordered),
    "C": Learner("object; contr? how.many? base?", contrasts.choose),
    "relevel": Learner("x; ref", factors.relevel),
    "interaction": Learner("...; drop? sep?", factors.interaction),
    "as.numeric": Learner("x", factors.as_numeric),
    "as.double": Learner("x", factors.as_numeric),
    "as.integer": Learner("x", partial(factors.as_numeric, truncate=True)),
}
# Spellings from Python's formula libraries, which are too far from R's for the nearest name to help.
ALIASES = {"center": "scale", "standardize": "scale", "cr": "ns"}

SURVIVAL_HINTS = {
    "cluster": 'Fit without it, and then call `robust_coefficients(cluster="id")`.',
    "frailty": 'In `gam`, a frailty is the random effect s(g, bs = "re").',
    "pspline": "In `gam`, write s(x).",
}


def is_smooth(expr: Expr) -> TypeGuard[Call]:
    return isinstance(expr, Call) and expr.function in SMOOTHS


def unknown_function(name: str) -> BattenError:
    if name in SURVIVAL_HINTS:
        return BattenError(f"There is no function `{name}`. {SURVIVAL_HINTS[name]}")
    hint = suggestion(ALIASES.get(name, name), [*FUNCTIONS, *(SMOOTHS - {BAR}), "offset"])
    return BattenError(
        f"There is no function `{name}`.{hint} A formula calls only the functions that the manual lists."
    )


def parameters(function: str) -> tuple[list[str], list[str]]:
    """The names of its inputs and of its options."""
    inputs, _, options = FUNCTIONS[function].signature.replace("?", "").partition(";")
    return inputs.split(), options.split()


def check_keyword(function: str, keyword: str) -> None:
    inputs, options = parameters(function)
    known = [name for name in inputs + options if name != "..."]
    if keyword not in known and function not in SEQUENCES and (function, keyword) != ("poly", "x"):
        raise unknown(f"{function}() argument", keyword, known)


def bind(call: Call) -> tuple[tuple[Expr, ...], dict[str, Expr]]:
    """The call's inputs, and its options by name. Keywords are matched first, then the rest by position."""
    inputs, options = parameters(call.function)
    if inputs == ["..."]:
        named = {keyword: each for keyword, each in call.keywords if keyword in options}
        given = [each for keyword, each in call.keywords if keyword not in options] + list(call.args)
        if (
            call.function == "poly"
            and "degree" not in named
            and given[1:]
            and isinstance(given[-1], Constant)
        ):
            named["degree"] = given.pop()
        if not given and "...?" not in FUNCTIONS[call.function].signature:
            raise BattenError("a column is missing between the parentheses.")
        return tuple(given), named
    named = dict(call.keywords)
    free = [name for name in inputs + options if name not in named]
    if len(call.args) > len(free):
        raise BattenError(f"there are too many arguments. It takes {listing(inputs + options)}.")
    named.update(zip(free, call.args, strict=False))
    for name in FUNCTIONS[call.function].signature.replace(";", " ").split():
        if not name.endswith("?") and name not in named:
            raise BattenError(f"the argument `{name}` is missing.")
    return tuple(named.pop(name) for name in inputs if name in named), named


def as_options(named: dict[str, Expr]) -> Options:
    return Options({name: constant_value(each) for name, each in named.items()})
