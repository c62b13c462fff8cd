"""One HTML page of a model: its summary, figures and checks, with nothing to fetch and no script."""

import base64
import io
from collections.abc import Callable
from dataclasses import dataclass
from importlib import metadata, resources
from typing import Any

import jinja2
from matplotlib.figure import Figure

from batten.data.table import Path
from batten.errors import BattenError, held_warnings
from batten.fitting.fit import Fit
from batten.fitting.joint import JointFit
from batten.formula.lists import list_text
from batten.inference.degrees_of_freedom import aic
from batten.inference.diagnostics.checks import Diagnosis
from batten.inference.printing import LEGEND, Section, number, printable
from batten.inference.summaries.summary import Summary, summarise
from batten.output.replacing import check_report_path, replacing
from batten.plots.checks import plot_check
from batten.plots.survival import plot_average
from batten.plots.terms import plot_terms

DPI = 160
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


def write_report(fit: Fit, path: Path) -> None:
    check_report_path(path)
    with replacing(path) as temporary:
        temporary.write_text(_page(fit), encoding="utf-8", errors="replace")


def _page(fit: Fit) -> str:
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
        figure.savefig(file := io.BytesIO(), format="png", dpi=DPI, facecolor="white")
    return Picture(
        base64.b64encode(file.getvalue()).decode(), round(96 * figure.get_figwidth()), tuple(notes)
    )
