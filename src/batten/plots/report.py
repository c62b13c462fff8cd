"""One HTML page of a model: its summary, figures and checks, with nothing to fetch and no script."""

import base64
import io
from collections.abc import Callable
from dataclasses import dataclass
from importlib import metadata, resources
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure

from batten.data.table import Path, Table
from batten.errors import BattenError, held_warnings
from batten.families import Distribution
from batten.fitting.fit import Fit
from batten.fitting.joint import JointFit
from batten.fitting.predict import open_like
from batten.fitting.scoring import Rules
from batten.formula import column_names
from batten.formula.lists import list_text
from batten.inference.business.experience import Portfolio, actual_expected, lift_table
from batten.inference.business.rating import rates
from batten.inference.business.wording import base_sentence, sections
from batten.inference.degrees_of_freedom import aic
from batten.inference.diagnostics.checks import Diagnosis
from batten.inference.diagnostics.validation import holdout_error
from batten.inference.printing import LEGEND, Section, number, printable
from batten.inference.summaries.summary import Summary, summarise
from batten.output.replacing import check_report_path, replacing
from batten.plots import business
from batten.plots.checks import plot_check
from batten.plots.survival import plot_average
from batten.plots.terms import plot_terms

DPI = 160
MOST_COLUMNS = 24
"""Held-out rows are shown by so many of the model's columns."""
_KINDS = {
    "lm": "Linear model",
    "glm": "Generalised linear model",
    "gam": "Generalised additive model",
    "backfit": "Additive model, by backfitting",
}


@dataclass(frozen=True)
class Picture:
    """A PNG in base 64, or only `notes` that say why there is none."""

    png: str = ""
    width: int = 0
    notes: tuple[str, ...] = ()


def write_report(fit: Fit, path: Path, holdout: Any = None, exposure: Any = None) -> None:
    check_report_path(path)
    if exposure is not None and not isinstance(exposure, str):
        raise BattenError("In a report, `exposure` must be a column's name or an expression.")
    with replacing(path) as temporary:
        temporary.write_text(_page(fit, holdout, exposure), encoding="utf-8", errors="replace")


def _page(fit: Fit, holdout: Any, exposure: str | None) -> str:
    held = None if holdout is None else _holdout(fit, open_like(fit, holdout), exposure)
    summary = summarise(fit)
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["printable"] = printable
    template = resources.files("batten.plots").joinpath("report.html").read_text(encoding="utf-8")
    return environment.from_string(template).render(
        kind="Survival model" if fit.family.censored else _KINDS[fit.request.kind],
        formula=list_text(fit.formulas),
        link="log hazard"
        if fit.family.has_baseline
        else "link"
        if len(fit.predictor_views) > 1
        else fit.family.link.name,
        facts=_facts(fit, summary),
        summary=summary,
        legend=LEGEND,
        terms=_picture(lambda: plot_terms(fit, managed=False)),
        survival=_picture(lambda: plot_average(fit)) if fit.family.censored and fit.data else None,
        rates=_relativities(fit, exposure),
        holdout=held,
        version=metadata.version("batten"),
        **_checks(fit),
    )


def _facts(fit: Fit, summary: Summary) -> dict[str, str]:
    explained = (
        "Variation explained" if fit.family.linear or isinstance(fit, JointFit) else "Deviance explained"
    )
    facts = {
        "Rows used": f"{fit.nobs:,}" if fit.total % 1 == 0 else number(fit.total, 6),
        explained: f"{100 * summary.deviance_explained:.1f}%",
        "Concordance": number(summary.concordance, 3),
        "Degrees of freedom used": number(fit.edf, 3),
        "AIC": number(aic(fit), 5),
    }
    return {name: value for name, value in facts.items() if value not in ("NA", "nan%")}


def _relativities(fit: Fit, exposure: str | None) -> dict[str, Any] | None:
    """For a mean that is a product of relativities, or notes on why they cannot be listed."""
    family = fit.family
    multiplies = not family.censored and (not isinstance(family, Distribution) or family.mean_is_first)
    if not multiplies or (view := fit.predictor()).family.link.name != "log" or not view.design.terms:
        return None
    try:
        found = rates(view, None, None, None if fit.data is None else exposure, 0.95)
    except BattenError as error:
        return {"base": "", "picture": Picture(notes=(str(error),)), "sections": []}
    picture = _picture(lambda: business.plot_rates(found, None, None, managed=False))
    return {"base": base_sentence(found), "picture": picture, "sections": sections(found)}


def _holdout(fit: Fit, table: Table, exposure: str | None) -> dict[str, Any]:
    """The error on new rows and, if they can be set against a mean, the lift and actual against expected."""
    with held_warnings() as notes:
        error = holdout_error(fit, table, None, None, skip_unseen=True)
        found: dict[str, Any] = {"lift": None, "columns": None}
        facts = {"Rows": f"{error['rows']:,.0f}", "Mean deviance": number(error["deviance"], 4)}
        facts["Root mean squared error"] = number(error["rmse"], 4)
        if not (fit.family.censored or fit.family.calibrated or fit.frame.classes):
            portfolio = Portfolio(table, exposure, rules=Rules("missing"))
            lift, rate = lift_table(fit, portfolio, 10, 0.95), business.rate_name(fit, exposure)
            facts["Gini index"] = number(lift.attrs["gini"], 3)
            facts["Actual / expected"] = number(lift.actual.sum() / (lift.expected.sum() or np.nan), 4)
            found["lift"] = _picture(lambda: business.plot_lift(lift, rate, None, managed=False))
            names = {name: None for e in fit.design.needed() for name in column_names(e.expr)}
            if sets := [[name] for name in names if fit.kinds.get(name) != "matrix"][:MOST_COLUMNS]:
                tables = actual_expected(fit, portfolio, sets, None, 0.95)
                found["columns"] = _picture(lambda: business.plot_actual_expected(tables, rate, None, False))
    facts = {name: value for name, value in facts.items() if value != "NA"}
    return found | {"facts": facts, "notes": list(dict.fromkeys(notes))}


def _checks(fit: Fit) -> dict[str, Any]:
    check = Diagnosis.of(fit, 0)
    headers = {"k": "k′", "edf": "edf", "k_index": "k-index", "p_value": "p-value"}
    return {
        "has_rows": fit.data is not None,
        "problems": check.problems,
        "basis": Section("Is each smooth's basis large enough?", check.basis, headers),
        "hazards": check.hazards_section(),
        "residuals": _picture(lambda: plot_check(check, None, managed=False)),
    }


def _picture(draw: Callable[[], Figure]) -> Picture:
    with held_warnings() as notes:
        try:
            figure = draw()
        except BattenError as error:
            return Picture(notes=(str(error),))
        figure.savefig(file := io.BytesIO(), format="png", dpi=DPI)
    return Picture(
        base64.b64encode(file.getvalue()).decode(), round(96 * figure.get_figwidth()), tuple(notes)
    )
