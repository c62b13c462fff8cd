"""From a call to `s` or `lo` in a backfit's formula to its checked options."""

from dataclasses import dataclass

from batten.errors import BattenError, listing
from batten.formula import Call, Expr, column_names, constant
from batten.smooths import SmoothSpec
from batten.smooths.options import TermOptions

_KEYWORDS = {"s": ("df", "spar"), "lo": ("span", "degree")}
LEAST_SPANS = (0.02, 0.05)
"""For one variable and for two. Narrower windows would need a finer lattice than a model can hold."""


@dataclass(frozen=True)
class Spec:
    """`text` is the call as it was written. A spline with neither `df` nor `spar` takes the default df."""

    function: str
    text: str
    exprs: tuple[Expr, ...]
    df: float | None = None
    spar: float | None = None
    span: float = 0.5
    degree: int = 1

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(each.label for each in self.exprs)

    @property
    def label(self) -> str:
        return f"{self.function}({','.join(self.variables)})"

    def surveyed(self) -> SmoothSpec:
        """What the training passes must know of the term, which is only its variables."""
        return SmoothSpec(self.function, self.label, self.text, self.exprs, None, ())


def parse(call: Call) -> Spec:
    if call.function not in _KEYWORDS:
        raise BattenError(f"{call.label} belongs to gam(). In backfit(), use lo() for a surface.")
    exprs, keywords = call.args, list(call.keywords)
    if call.function == "s" and len(call.args) == 2 and not column_names(call.args[1]):
        exprs, keywords = call.args[:1], [("df", call.args[1]), *keywords]
    options = _options(call, keywords)
    if not exprs or not all(column_names(each) for each in exprs):
        raise options.error(
            "needs columns as its unnamed arguments. Name each option, as in lo(x, span = 0.5)."
        )
    if len({each.label for each in exprs}) < len(exprs):
        raise options.error("repeats a variable. Name each once.")
    if len(exprs) > (1 if call.function == "s" else 2):
        raise options.error("has too many variables: s() takes one and lo() up to two. For more, use gam().")

    df, spar, span, degree = (
        options.one(name, options.numbers(name), None) for name in ("df", "spar", "span", "degree")
    )
    if df is not None and df < 1:
        raise options.wrong("df", "at least 1, which is a straight line,")
    if df is not None and spar is not None:
        raise options.error("has both `df` and `spar`, which each set the smoothness. Give one of them.")
    if spar is not None and abs(spar) > 5:
        raise options.wrong("spar", "a number from -5 to 5 (0 to 1 is usual)")
    if span is not None and span < LEAST_SPANS[len(exprs) - 1]:
        raise options.wrong("span", f"at least {LEAST_SPANS[len(exprs) - 1]}")
    if degree not in (None, 1, 2):
        raise options.wrong("degree", "1 or 2")
    return Spec(call.function, call.label, exprs, df, spar, span or Spec.span, int(degree or Spec.degree))


def _options(call: Call, keywords: list[tuple[str, Expr]]) -> TermOptions:
    options, known = TermOptions(call.label, {}, {}), _KEYWORDS[call.function]
    for name, value in keywords:
        if name not in known:
            raise options.error(
                f"has the option `{name}`, and in backfit() it takes only {listing(known)}. "
                "For `k`, `bs`, `by` and the like, use gam()."
            )
        if name in options.written:
            raise options.error(f"has `{name}` twice. Give it once.")
        options.written[name] = value.label
        try:
            options.given[name] = constant(value)
        except BattenError as error:
            raise options.error(f"has a bad `{name}`: {error}") from None
    return options
