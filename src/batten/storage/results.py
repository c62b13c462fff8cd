"""What a fitted model reports, as a model file stores it. Each is a function that is marked `stored`."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any, NamedTuple

import numpy as np

from batten.arrays import Array
from batten.errors import BattenError
from batten.fitting.fit import Fit
from batten.fitting.fit_warnings import separated
from batten.fitting.goodness import Goodness, Null
from batten.fitting.profile import Profile
from batten.fitting.scoring import fixed_factors, level_shares
from batten.inference.coefficients import coefficient_tests
from batten.inference.comparisons.anova import is_one_regression, sums_of_squares
from batten.inference.degrees_of_freedom import edf2, reference_df, unpenalised_rank
from batten.inference.diagnostics.collinearity import has_vif, log_spreads
from batten.inference.effects.centring import finite_means
from batten.inference.groups import group_deviations, grouping_factors
from batten.inference.mixed.satterthwaite import Satterthwaite, fixed_columns, satterthwaite
from batten.inference.shape_bands import Widening, shape_widening
from batten.inference.summaries.smooth_tests import smooth_tests
from batten.inference.summaries.summary import r_squared_of
from batten.inference.summaries.variance_components import standard_deviations
from batten.inference.survival import proportional_hazards as hazards
from batten.inference.survival.concordance import concordance
from batten.inference.survival.curves import time_range
from batten.inference.uncertainty import corrected_covariance, has_posterior
from batten.storage.covariances import read_covariance, write_covariance
from batten.storage.entries import Document, Entry, attributes, pairs
from batten.storage.survival import read_baseline, write_baseline

LARGEST_SQUARED = 1e154


class Result(NamedTuple):
    """`write` gives None for a model that has no such result. `read` has the model, to check shapes by."""

    write: Callable[[Fit], Any]
    read: Callable[[Entry, Fit], Any]
    required: bool = False


def write_results(fit: Fit) -> Document:
    def written(result: Result) -> Any:
        try:
            return result.write(fit)
        except np.linalg.LinAlgError:
            # A fit that went astray can lack a test, and is still saved.
            return None
        except BattenError:
            if result.required or fit.data is not None:
                raise
            return None

    with np.errstate(all="ignore"):
        return {name: written(result) for name, result in RESULTS.items()}


def read_results(entry: Entry, fit: Fit) -> dict[str, Any]:
    return {
        name: result.read(entry[name], fit) if result.required else entry[name].optional(result.read, fit)
        for name, result in RESULTS.items()
    }


def _number(write: Callable[[Fit], float | None], required: bool = False) -> Result:
    return Result(write, lambda entry, _: entry.number(), required)


def _by_coefficient(write: Callable[[Fit], Array | None], required: bool = False) -> Result:
    return Result(write, lambda entry, fit: entry.numbers(fit.design.size), required)


def _sums(write: Callable[[Fit], Any], cls: Any) -> Result:
    """Numbers under the names of a record's fields."""
    names = [each.name for each in fields(cls)]

    def read(entry: Entry, fit: Fit) -> Any:
        sums = cls(*(entry[name].number() for name in names))
        # A summary squares these, and divides by the weight.
        squared = [getattr(sums, name, 0.0) for name in ("residual", "mean")]
        entry.require(not any(LARGEST_SQUARED < abs(each) < np.inf for each in squared), "is too large")
        return sums

    return Result(lambda fit: attributes(write(fit), *names), read, required=True)


def _table(
    write: Callable[[Fit], Array | None], columns: tuple[str, ...], rows: Callable[[Fit], int]
) -> Result:
    """An array whose columns are stored by name."""
    return Result(
        lambda fit: None if (table := write(fit)) is None else dict(zip(columns, table.T, strict=True)),
        lambda entry, fit: np.column_stack([entry[name].numbers(rows(fit)) for name in columns]),
    )


def write_profile(profile: Profile) -> Document:
    if profile.levels is not None:
        return attributes(profile, "kind", "levels", "ordered", "numbers", "commonest")
    names = ("median", "marks", "edges", "shares", "least_positive", "distinct", "commonest")
    return attributes(profile, "kind", *names, *(() if profile.row is None else ("row",))) | {
        "values": profile.values if profile.names_groups else None
    }


def _read_profile(entry: Entry) -> Profile:
    kind, levels = entry["kind"].text(), entry["levels"].optional(Entry.texts)
    if levels is not None:
        return Profile(
            kind,
            levels=levels,
            ordered=entry["ordered"].flag(),
            numbers=entry["numbers"].optional(Entry.numbers, len(levels)),
            commonest=entry["commonest"].whole(0, len(levels) - 1),
        )
    edges, values = entry["edges"].numbers(), entry["values"].optional(Entry.numbers)
    entry.require(len(edges) > 1 and len(entry["marks"].numbers()), "has no range")
    return Profile(
        kind,
        median=entry["median"].number(),
        row=entry["row"].optional(Entry.numbers),
        marks=entry["marks"].numbers(),
        edges=edges,
        shares=entry["shares"].numbers(len(edges) - 1),
        least_positive=entry["least_positive"].optional(Entry.number),
        distinct=entry["distinct"].optional(Entry.whole),
        values=values,
        names_groups=values is not None,
        commonest=entry["commonest"].whole(0, 0 if values is None else len(values) - 1),
    )


def _spans(fit: Fit, smooth: bool) -> list[Any]:
    return [span for span in fit.design.spans.values() if (span.part is not None) == smooth]


def _has_groups(fit: Fit) -> bool:
    return any(grouping_factors(fit.design, span) for span in fit.design.spans.values())


def _write_corrected(fit: Fit) -> Document | None:
    return write_covariance(corrected_covariance(fit), fit.solution.inverse) if has_posterior(fit) else None


def _write_widening(fit: Fit) -> Document | None:
    return None if (widening := shape_widening(fit)) is None else widening._asdict()


def _read_widening(entry: Entry, fit: Fit) -> Widening:
    factor = entry["factor"].numbers(fit.design.size, None)
    return Widening(factor, entry["core"].numbers(factor.shape[1], factor.shape[1]))


def _write_satterthwaite(fit: Fit) -> Document | None:
    return (
        None if (found := satterthwaite(fit)) is None else attributes(found, "covariance", "changes", "least")
    )


def _read_satterthwaite(entry: Entry, fit: Fit) -> Satterthwaite:
    columns, changes = fixed_columns(fit), entry["changes"].numbers(None, None, None)
    size = len(columns) if len(changes) else 0
    entry.require(changes.shape[1:] == (size, size), "needs a row for each fixed coefficient")
    return Satterthwaite(columns, entry["covariance"].numbers(size, size), changes, entry["least"].number())


def _write_shares(fit: Fit) -> Array | None:
    shares = [level_shares(fit)[each.label] for each in fixed_factors(fit.design)]
    return np.concatenate(shares) if shares else None


def _read_shares(entry: Entry, fit: Fit) -> dict[str, Array]:
    sizes = {each.label: len(each.levels or ()) for each in fixed_factors(fit.design)}
    shares = np.split(entry.finite(sum(sizes.values())), np.cumsum(list(sizes.values()))[:-1])
    entry.require(all(abs(each.sum() - 1) < 1e-6 for each in shares), "must add up to 1 for each factor")
    return dict(zip(sizes, shares, strict=False))


RESULTS = {
    "goodness": _sums(lambda fit: fit.goodness, Goodness),
    "null": _sums(lambda fit: fit.null, Null),
    "log_likelihood": _number(lambda fit: fit.likelihood, required=True),
    "missing": Result(lambda fit: fit.missing, lambda entry, _: entry.whole(0, 2**63), required=True),
    "means": _by_coefficient(lambda fit: fit.means, required=True),
    "profile": Result(
        lambda fit: pairs({name: write_profile(each) for name, each in fit.profile.items()}),
        lambda entry, _: entry.named(_read_profile),
        required=True,
    ),
    "level_shares": Result(_write_shares, _read_shares),
    "scale": _number(lambda fit: fit.scale),
    "noise_scale": _number(lambda fit: fit.noise_scale),
    "sp": Result(lambda fit: fit.smoothing, lambda entry, fit: entry.numbers(len(fit.penalties.labels))),
    "reference_df": _by_coefficient(reference_df),
    "aic_edf": _number(edf2),
    "r_squared": Result(r_squared_of, lambda entry, _: tuple(entry.numbers(2).tolist())),
    "separated": Result(separated, lambda entry, _: list(entry.texts())),
    "coefficient_tests": _table(
        coefficient_tests,
        ("estimate", "std_error", "statistic", "p_value"),
        lambda fit: sum(len(span.columns) for span in _spans(fit, smooth=False)),
    ),
    "smooth_tests": _table(
        lambda fit: smooth_tests(fit) if fit.nonlinear is None else None,
        ("edf", "ref_df", "statistic", "p_value"),
        lambda fit: len(_spans(fit, smooth=True)),
    ),
    "variance_components": _table(
        lambda fit: standard_deviations(fit) if fit.penalised else None,
        ("std_dev", "log_std_error"),
        lambda fit: len(fit.penalties.labels) + 1,
    ),
    "sums_of_squares": Result(
        lambda fit: sums_of_squares(fit) if is_one_regression(fit) else None,
        lambda entry, fit: entry.numbers(len(fit.design.terms)),
    ),
    "log_spreads": Result(
        lambda fit: log_spreads(fit) if has_vif(fit) else None,
        lambda entry, fit: entry.numbers(sum(each.term is not None for each in _spans(fit, smooth=False))),
    ),
    "finite_means": _by_coefficient(finite_means),
    "group_deviations": _by_coefficient(lambda fit: group_deviations(fit) if _has_groups(fit) else None),
    "corrected_covariance": Result(
        _write_corrected, lambda entry, fit: read_covariance(entry, fit.design, fit.solution.inverse)
    ),
    "baseline": Result(write_baseline, read_baseline),
    "concordance": _number(lambda fit: concordance(fit) if fit.family.censored else None),
    "time_range": Result(
        lambda fit: time_range(fit) if fit.family.censored else None, lambda entry, _: entry.finite(2)
    ),
    "proportional_hazards": _table(
        lambda fit: hazards.proportional_hazards(fit) if fit.family.has_baseline else None,
        hazards.COLUMNS,
        lambda fit: len(hazards.tested_terms(fit)) + 1,
    ),
    "satterthwaite": Result(_write_satterthwaite, _read_satterthwaite),
    "unpenalised_rank": Result(
        lambda fit: unpenalised_rank(fit) if fit.request.kind == "gam" else None,
        lambda entry, _: entry.whole(),
    ),
    "shape_widening": Result(_write_widening, _read_widening),
}
"""By the name that the file and `stored` both know it by."""
