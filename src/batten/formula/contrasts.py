"""`C()`: a factor with its own choice of contrasts."""

from dataclasses import dataclass, replace

from batten.data.columns import Column, Factor
from batten.errors import BattenError, unknown
from batten.formula.arguments import LearningRows, Options
from batten.formula.expr import Call, Constant, Expr, Name
from batten.formula.factors import Categories, OneColumn, factor

CODINGS = ("treatment", "sum", "helmert", "poly", "SAS")


@dataclass(frozen=True)
class Contrasts(OneColumn):
    """The factor of `categories`, to be coded by the first `count` columns of a `coding`, or by all."""

    categories: Categories
    coding: str
    base: str
    """The level with which treatment contrasts compare the others."""
    count: int | None

    def apply(self, columns: list[Column]) -> Factor:
        return self.categories.apply(columns)


def quoted(call: Call) -> Call:
    """The call with the name of its contrasts as text: `contr.sum` is no column.

    Of `contr.treatment(3, base = 2)` only the base matters, as the data gives the number of levels.
    """
    given = dict(call.keywords).get("contr", call.args[1] if len(call.args) > 1 else None)
    keywords = call.keywords
    if isinstance(given, Call) and given.function.startswith("contr."):
        options = (*(("base", each) for each in given.args[1:]), *given.keywords)
        if any(name not in ("n", "base") for name, _ in options):
            raise BattenError(f"{given.function}() takes only `base` here.")
        keywords += tuple(each for each in options if each[0] == "base")
        name = given.function
    elif isinstance(given, Name) and given.name.lower().removeprefix("contr.") in map(str.lower, CODINGS):
        name = given.name
    elif isinstance(given, Name) and given.name.startswith("contr."):
        raise _unknown(given.name)
    else:
        return call

    def swapped(expr: Expr) -> Expr:
        return Constant(name, expr.label) if expr is given else expr

    return replace(call, keywords=keywords).mapped(swapped)


def _unknown(name: object) -> BattenError:
    return unknown("kind of contrast", name, [f"contr.{each}" for each in CODINGS])


def choose(training: LearningRows, options: Options) -> Contrasts:
    """As in R, `base` is a level's position; text is its label. Numbers become levels, as in `factor`."""
    categories, base = factor(training, Options({})), options.get("base")
    levels, given = categories.levels, options.get("contr")
    name = ("poly" if categories.ordered and base is None else "treatment") if given is None else given
    spellings = {each.lower(): each for each in CODINGS}
    if (coding := spellings.get(str(name).lower().removeprefix("contr."))) is None:
        raise _unknown(name)
    if base is not None and coding != "treatment":
        raise BattenError(f"`base` belongs to contr.treatment, and this is contr.{coding}. Remove it.")
    if not levels:
        raise BattenError("every value is missing.")
    if isinstance(base, str) and base not in levels:
        raise unknown("level", base, levels)
    first = len(levels) if coding == "SAS" else 1
    level = base if isinstance(base, str) else levels[options.whole("base", first, 1, len(levels)) - 1]
    count = None if options.get("how.many") is None else options.whole("how.many", 1, 1, len(levels) - 1)
    return Contrasts(categories, coding, level, count)
