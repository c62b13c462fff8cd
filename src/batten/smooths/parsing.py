"""From a call to s, te, ti or t2 to its checked options."""

import math
import re
from functools import lru_cache
from itertools import accumulate
from typing import Any

from batten.errors import BattenError, listing, unknown
from batten.formula import Call, Constant, Expr, NamedList, column_names, constant
from batten.formula.expr import Learned
from batten.formula.functions import BAR
from batten.formula.lags import dlag_variables
from batten.smooths.bars import BarSpec
from batten.smooths.bases import BASES
from batten.smooths.covariates import MAX_K, NO_EXTRAS, BasisType, Margin
from batten.smooths.options import TermOptions, is_absent, items
from batten.smooths.shapes import check_shape
from batten.smooths.spec import FUNCTIONS, Form, SmoothSpec

COMMON_OPTIONS = ("k", "bs", "m", "by", "id", "fx", "sp", "period", "xt", "shape", "pc")


def parse_smooth(call: Call) -> SmoothSpec:
    """The checked options of a call to s, te, ti or t2."""
    if call.function == BAR:
        return BarSpec.of(call)
    # The text is part of the cache's key, because 1 and TRUE are equal and are not the same option.
    return _parse(call, call.label)


@lru_cache(maxsize=256)
def _parse(call: Call, text: str) -> SmoothSpec:
    options, by = _options(call)
    form = FUNCTIONS[call.function]
    variables = dlag_variables(call) if form.lagged else call.args
    labels = tuple(each.label for each in variables)
    if not labels or not all(column_names(each) for each in call.args):
        raise options.error("needs columns as its unnamed arguments. Name each option, as in s(x, k = 5).")
    if len(set(labels)) < len(labels):
        raise options.error("repeats a variable. Name each once.")
    if form.lagged and len(column_names(call.args[0])) > 1:
        raise options.error("needs one column, or a function of one. Compute the exposure as a column.")
    groups = _margin_variables(labels, options) if form.product else [labels]
    shape = _shapes(form, len(groups), options)
    kinds = _kinds(form.product, groups, bool(shape), options)
    auto = options.given.get("k") == "auto"
    spec = SmoothSpec(
        function=call.function,
        label=f"{call.function}({','.join(each.label for each in call.args)})",
        text=text,
        variables=variables,
        by=by,
        margins=_margins(form.product, groups, kinds, auto, options),
        id=_id(options),
        sp=tuple(None if each is None or each < 0 else each for each in options.numbers("sp")),
        shape=shape,
        point=_point(call.args, options),
        auto=auto and not all(each.of_levels for each in kinds),
        by_values=options.one("np", options.flags("np"), True),
        centred_margins=options.spread("mc", options.flags("mc"), len(groups), form.interaction),
        full=options.one("full", options.flags("full"), False),
        ordered_by=by is not None and _says_ordered(by),
    )
    _check(spec, options)
    return spec


def _check(spec: SmoothSpec, options: TermOptions) -> None:
    """Refuse options that do not go together."""
    fixed = any(each.fixed for each in spec.margins)
    if spec.shape and spec.form.interaction:
        raise options.error("cannot have a shape, as it averages zero along each variable. Use te().")
    for margin, shape in zip(spec.margins, spec.shape, strict=False):
        kind = margin.kind
        ordered = (kind.numeric and not kind.cyclic) or kind.ordered_levels
        if shape and kind.numeric and not kind.splines:
            raise options.error(f'cannot have a `shape` with bs = "{kind.name}". Leave `bs` out.')
        if shape:
            check_shape(spec.text, shape, ordered and len(margin.variables) == 1)
    if spec.point and (spec.form.interaction or not spec.is_numeric):
        raise options.error(
            "cannot have `pc`, which takes the place of centring a curve or surface. Remove it."
        )
    if fixed and (spec.is_random or spec.form.by_blocks):
        raise options.error(
            "cannot do without its penalties. Remove `fx`, and use plain terms or te() instead."
        )
    if spec.auto and fixed:
        raise options.error('has no penalty to hold k = "auto" in check. Remove `fx`, or give k.')


def _shapes(form: Form, count: int, options: TermOptions) -> tuple[tuple[str, ...], ...]:
    """Each margin's shapes. A product has an entry for each margin, or one for all; `dlag` shapes only x."""
    given = options.vector("shape")
    entries = options.spread("shape", given, count, None) if form.product and not form.lagged else (given,)
    shapes = tuple(tuple(name for name in items(each) if not is_absent(name)) for each in entries)
    if not all(isinstance(name, str) for each in shapes for name in each):
        raise options.wrong("shape", "a name in quotes")
    return shapes + ((),) * (count - len(shapes)) if any(shapes) else ()


def _point(variables: tuple[Expr, ...], options: TermOptions) -> tuple[float, ...]:
    """`pc`: a value for each variable, in order or by name."""
    given, names = options.given.get("pc"), [getattr(each, "name", each.label) for each in variables]
    if given is None:
        return ()
    if isinstance(given, NamedList):
        given = tuple(map(given.get, names)) if len(given.names) == len(names) else ()
    point = options.numbers("pc", given)
    if len(point) != len(names) or None in point:
        raise options.wrong("pc", f"a number for each of {listing(names)}")
    return tuple(each for each in point if each is not None)


def _options(call: Call) -> tuple[TermOptions, Expr | None]:
    if call.function not in FUNCTIONS:
        raise BattenError(f"{call.label} belongs to backfit(). In gam(), use s() or te().")
    options = TermOptions(call.label, {}, {})
    by, known = None, (*COMMON_OPTIONS, *FUNCTIONS[call.function].options)
    for name, value in call.keywords:
        if name in ("df", "spar"):
            raise options.error(
                f"has `{name}`, which belongs to backfit(). In gam(), use k, with fx = TRUE to fix the df."
            )
        if name not in known:
            raise options.error(f"has an unknown option. {unknown('option', name, known)}")
        if name in options.written:
            raise options.error(f"has `{name}` twice. Give it once.")
        options.written[name] = value.label
        if name != "by":
            try:
                options.given[name] = constant(value)
            except BattenError as error:
                raise options.error(f"has a bad `{name}`: {error}") from None
        elif column_names(value):
            by = value
        elif not (isinstance(value, Constant) and is_absent(value.value)):
            raise options.wrong("by", "a column, without quotes,")
    return options, by


def _says_ordered(by: Expr) -> bool:
    """Whether it is a call such as `ordered(g)` or `factor(g, ordered = TRUE)`."""
    return isinstance(by, Call | Learned) and bool(re.search(r"^(as\.)?ordered\(|, ordered\w* = T", by.label))


def _margin_variables(labels: tuple[str, ...], options: TermOptions) -> list[tuple[str, ...]]:
    sizes = [each or 0 for each in options.wholes("d")] or [1] * len(labels)
    if min(sizes) < 1 or sum(sizes) != len(labels):
        raise options.wrong("d", f"the margins' numbers of variables, which add up to {len(labels)},")
    return [labels[end - size : end] for size, end in zip(sizes, accumulate(sizes), strict=True)]


def _kinds(
    product: bool, groups: list[tuple[str, ...]], shaped: bool, options: TermOptions
) -> list[BasisType]:
    # A surface keeps its usual basis, so that it is refused for its shape and not for a `bs` nobody wrote.
    default = "cr" if product else "ps" if shaped and len(groups[0]) == 1 else "tp"
    if "period" in options.given and len(groups) == 1 and not shaped:
        default = "cc"
    kinds = []
    for name, group in zip(
        options.spread("bs", options.texts("bs"), len(groups), default), groups, strict=True
    ):
        if (kind := BASES.get(name)) is None:
            raise options.error(f"has an unknown `bs`. {unknown('basis', name, BASES)}")
        if product and not kind.one_penalty:
            raise options.error(
                f'cannot have a margin with bs = "{name}", which has several penalties. Use "cr".'
            )
        if kind.numeric and len(group) > 1 + kind.pairs and not kind.isotropic:
            if not product:
                raise options.error(
                    f'has several variables, and bs = "{name}" takes one{" or two" * kind.pairs}. '
                    'Use te(), or bs = "tp".'
                )
            kind = BASES[kind.surface]
        kinds.append(kind)
    return kinds


def _curve(kind: BasisType, options: TermOptions) -> BasisType | None:
    """The basis of each curve, for a term that has one for each group."""
    given = options.given.get("xt")
    name = given.get("bs") if isinstance(given, NamedList) else given
    if not (kind.of_curves or isinstance(name, str)):
        return None
    curve = BASES.get("tp" if name is None else name)
    if not (kind.of_curves and curve and curve.numeric and curve.one_penalty):
        raise options.error('can name a basis in `xt` only for bs = "fs" or "sz", as in xt = "cr".')
    return curve


def _extras(kinds: list[BasisType], options: TermOptions) -> list[NamedList]:
    """Each margin's `xt`, from one list for them all or a list of one for each."""
    given = options.given.get("xt")
    known = [(*each.extras, *(["bs"] if isinstance(given, NamedList) else [])) for each in kinds]
    if given is None or isinstance(given, str):
        return [NO_EXTRAS] * len(kinds)
    lists: list[Any]
    if isinstance(given, NamedList) and (len(kinds) == 1 or set(given.names) & set().union(*known)):
        lists, known = [given] * len(kinds), [sum(known, ())] * len(kinds)
    else:
        own = given.values if isinstance(given, NamedList) else options.vector("xt")
        lists = [
            NO_EXTRAS if is_absent(each) else each for each in options.spread("xt", own, len(kinds), None)
        ]
    for kind, names, each in zip(kinds, known, lists, strict=True):
        if not isinstance(each, NamedList):
            raise options.wrong("xt", "a list with names, such as list(nb = nb),")
        for name in each.names:
            if name not in names and not kind.extras:
                raise options.error(f'has `{name}` in `xt`, of which bs = "{kind.name}" reads nothing.')
            if name not in names:
                raise options.error(f"has a bad `xt`. {unknown('entry', name, kind.extras)}")
    return lists


def _margins(
    product: bool, groups: list[tuple[str, ...]], kinds: list[BasisType], auto: bool, options: TermOptions
) -> tuple[Margin, ...]:
    count, curve = len(groups), _curve(kinds[0], options)
    if any(isinstance(each, str) for each in options.vector("k")) and not auto:
        raise options.wrong("k", 'whole numbers or "auto"')
    asked = () if auto else options.wholes("k")
    further_k = tuple(each or 0 for each in asked[1:]) if kinds[0].several_k and not product else ()
    sizes = options.spread("k", asked[: len(asked) - len(further_k)], count, None)
    # A random effect's size is that of its groups, whatever k is.
    sizes = tuple(
        None if k == -1 or (kind.random and kind.of_levels) else k
        for k, kind in zip(sizes, kinds, strict=True)
    )
    if math.prod(abs(each or 1) for each in sizes) > MAX_K:
        raise options.error(f"is too large: a smooth has at most {MAX_K:,} columns. Use a smaller k.")
    own_kinds = [curve or each for each in kinds]
    given = options.spread("m", options.vector("m"), count, ()) if product else [options.vector("m")]
    orders = [
        options.wholes("m", m) if kind.whole_m else () for m, kind in zip(given, own_kinds, strict=True)
    ]
    extras = _extras(own_kinds, options)
    fixed = options.spread("fx", options.flags("fx"), count, False)
    defaults = [5 ** len(group) if product else None for group in groups]
    periods = _periods([each.cyclic for each in own_kinds], options)
    return tuple(
        Margin(
            groups[i],
            kinds[i],
            sizes[i],
            orders[i],
            periods[i],
            fixed[i],
            defaults[i],
            curve=curve,
            parameters=options.numbers("m", given[i]),
            xt=extras[i],
            further_k=further_k,
        )
        for i in range(count)
    )


def _periods(cyclic: list[bool], options: TermOptions) -> list[float | None]:
    """A period for each margin, from one for every margin or for every cyclic one."""
    given = options.numbers("period")
    if any(each is not None and each <= 0 for each in given):
        raise options.wrong("period", "a positive number")
    if len(given) != len(cyclic) and any(cyclic):
        remaining = iter(options.spread("period", given, sum(cyclic), None))
        return [next(remaining) if each else None for each in cyclic]
    periods = options.spread("period", given, len(cyclic), None)
    if any(period and not each for period, each in zip(periods, cyclic, strict=True)):
        raise options.error('has a `period` for a basis that is not cyclic. Use bs = "cc" or "cp".')
    return list(periods)


def _id(options: TermOptions) -> str | None:
    value = options.one("id", options.vector("id"), None)
    return None if is_absent(value) else f"{value:g}" if isinstance(value, float) else str(value)
