"""From a call to s, te, ti or t2 to its checked options."""

import math
from dataclasses import replace
from functools import lru_cache
from itertools import accumulate

from batten.errors import BattenError, unknown
from batten.formula import Call, Constant, Expr, column_names, constant
from batten.smooths.bases import BASES
from batten.smooths.options import Options, is_absent
from batten.smooths.request import MAX_K, Margin
from batten.smooths.shapes import check_shape
from batten.smooths.spec import SmoothSpec

GROUPED = ("re", "fs", "sz")
_COMMON = ("k", "bs", "m", "by", "id", "fx", "sp", "period", "shape")
KEYWORDS = {
    "s": (*_COMMON, "xt"),
    "te": (*_COMMON, "d", "np"),
    "ti": (*_COMMON, "d", "np", "mc"),
    "t2": (*_COMMON, "d", "full"),
}


def parse_smooth(call: Call) -> SmoothSpec:
    """The checked options of a call to s, te, ti or t2."""
    # The text is part of the cache's key, because 1 and TRUE are equal and are not the same option.
    return _parse(call, call.label)


@lru_cache(maxsize=256)
def _parse(call: Call, text: str) -> SmoothSpec:
    options, by = _options(call)
    labels = tuple(each.label for each in call.args)
    if not labels or not all(column_names(each) for each in call.args):
        raise options.error("needs columns as its unnamed arguments. Name each option, as in s(x, k = 5).")
    if len(set(labels)) < len(labels):
        raise options.error("repeats a variable. Name each once.")
    shape = options.texts("shape")
    groups = _margin_variables(call.function, labels, options)
    bases = _bases(call.function, groups, bool(shape), options)
    auto = options.given.get("k") == "auto"
    margins = _margins(call.function, groups, bases, auto, options)
    wiggly_only = call.function == "s" and bases == ("tp",) and margins[0].m[1:] == (0,)
    spec = SmoothSpec(
        function=call.function,
        label=f"{call.function}({','.join(labels)})",
        text=text,
        variables=call.args,
        by=by,
        bases=bases,
        margins=(replace(margins[0], m=margins[0].m[:1]),) if wiggly_only else margins,
        wiggly_only=wiggly_only,
        id=_id(options),
        sp=tuple(None if each is None or each < 0 else each for each in options.numbers("sp")),
        shape=shape,
        auto=auto,
        by_values=options.one("np", options.flags("np"), True),
        centred_margins=options.spread("mc", options.flags("mc"), len(groups), call.function == "ti"),
        full=options.one("full", options.flags("full"), False),
    )
    _check(spec, options)
    return spec


def _check(spec: SmoothSpec, options: Options) -> None:
    """Refuse options that do not go together."""
    fixed = any(each.fixed for each in spec.margins)
    if spec.shape:
        check_shape(spec.text, spec.shape, spec.kind if len(spec.variables) == 1 else None)
    if spec.kind == "re" and {"k", "m"} & options.given.keys():
        raise options.error("is a random effect, with one coefficient for each level. Remove `k` and `m`.")
    if fixed and spec.kind in ("re", "fs", "t2"):
        raise options.error(
            "cannot do without its penalties. Remove `fx`, and use plain terms or te() instead."
        )
    if spec.auto and fixed:
        raise options.error('has no penalty to hold k = "auto" in check. Remove `fx`, or give k.')


def _options(call: Call) -> tuple[Options, Expr | None]:
    if call.function not in KEYWORDS:
        raise BattenError(f"{call.label} belongs to backfit(). In gam(), use s() or te().")
    options = Options(call.label, {}, {})
    by = None
    for name, value in call.keywords:
        if name in ("df", "spar"):
            raise options.error(
                f"has `{name}`, which belongs to backfit(). In gam(), use k, with fx = TRUE to fix the df."
            )
        if name not in KEYWORDS[call.function]:
            raise options.error(f"has an unknown option. {unknown('option', name, KEYWORDS[call.function])}")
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


def _margin_variables(function: str, labels: tuple[str, ...], options: Options) -> list[tuple[str, ...]]:
    if function == "s":
        return [labels]
    sizes = [each or 0 for each in options.wholes("d")] or [1] * len(labels)
    if min(sizes) < 1 or sum(sizes) != len(labels):
        raise options.wrong("d", f"the margins' numbers of variables, which add up to {len(labels)},")
    return [labels[end - size : end] for size, end in zip(sizes, accumulate(sizes), strict=True)]


def _bases(function: str, groups: list[tuple[str, ...]], shaped: bool, options: Options) -> tuple[str, ...]:
    default = "cr" if function != "s" else "ps" if shaped else "tp"
    if "period" in options.given and len(groups) == 1 and not shaped:
        default = "cc"
    names = list(options.spread("bs", options.texts("bs"), len(groups), default))
    for index, (name, group) in enumerate(zip(names, groups, strict=True)):
        if name not in BASES and name not in GROUPED:
            raise options.error(f"has an unknown `bs`. {unknown('basis', name, [*BASES, *GROUPED])}")
        if function != "s" and name != "re" and not (name in BASES and BASES[name].one_penalty):
            raise options.error(
                f'cannot have a margin with bs = "{name}", which has several penalties. Use "cr".'
            )
        if name in BASES and len(group) > 1 and not BASES[name].isotropic:
            if function == "s":
                raise options.error(
                    f'has several variables, and bs = "{name}" takes one. Use te(), or bs = "tp".'
                )
            names[index] = "ts" if name == "cs" else "tp"
    return tuple(names)


def _margins(
    function: str, groups: list[tuple[str, ...]], bases: tuple[str, ...], auto: bool, options: Options
) -> tuple[Margin, ...]:
    count = len(groups)
    if "xt" in options.given or bases[0] in ("fs", "sz"):
        curve = options.one("xt", options.texts("xt"), "tp")
        if bases[0] not in ("fs", "sz") or curve not in BASES or not BASES[curve].one_penalty:
            raise options.error('can use `xt` only to name the basis of bs = "fs" or "sz", as in xt = "cr".')
        bases = (curve,)
    if any(isinstance(each, str) for each in options.vector("k")) and not auto:
        raise options.wrong("k", 'whole numbers or "auto"')
    sizes = options.spread("k", () if auto else options.wholes("k"), count, None)
    if math.prod(abs(each or 1) for each in sizes) > MAX_K:
        raise options.error(f"is too large: a smooth has at most {MAX_K:,} columns. Use a smaller k.")
    if function == "s":
        orders = [options.wholes("m")]
    else:
        orders = [options.wholes("m", each) for each in options.spread("m", options.vector("m"), count, ())]
    fixed = options.spread("fx", options.flags("fx"), count, False)
    defaults = [None if function == "s" else 5 ** len(group) for group in groups]
    periods = _periods(bases, options)
    return tuple(
        Margin(groups[i], bases[i], None if k == -1 else k, orders[i], periods[i], fixed[i], defaults[i])
        for i, k in enumerate(sizes)
    )


def _periods(bases: tuple[str, ...], options: Options) -> list[float | None]:
    """A period for each margin, from one for every margin or for every cyclic one."""
    cyclic = [name in BASES and BASES[name].cyclic for name in bases]
    given = options.numbers("period")
    if any(each is not None and each <= 0 for each in given):
        raise options.wrong("period", "a positive number")
    if len(given) != len(bases) and any(cyclic):
        remaining = iter(options.spread("period", given, sum(cyclic), None))
        return [next(remaining) if each else None for each in cyclic]
    periods = options.spread("period", given, len(bases), None)
    if any(period and not each for period, each in zip(periods, cyclic, strict=True)):
        raise options.error('has a `period` for a basis that is not cyclic. Use bs = "cc" or "cp".')
    return list(periods)


def _id(options: Options) -> str | None:
    value = options.one("id", options.vector("id"), None)
    return None if is_absent(value) else f"{value:g}" if isinstance(value, float) else str(value)
