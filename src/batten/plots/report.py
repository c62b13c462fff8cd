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
from batten.inference.printing import LEGEND, Section, number, printable
from batten.inference.summarising.summary import Summary
from batten.output.replacing import check_report_path, replacing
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


def write_report(model: Any, path: Path) -> None:
    """`model` is a `Model`, whose own `summary` and `check` are shown."""
    check_report_path(path)
    with replacing(path) as temporary:
        temporary.write_text(_page(model), encoding="utf-8", errors="replace")


def _page(model: Any) -> str:
    summary = model.summary()
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["printable"] = printable
    template = resources.files("batten.plots").joinpath("report.html").read_text(encoding="utf-8")
    return environment.from_string(template).render(
        kind=_KINDS[model.request.kind],
        formula=str(model.formula),
        link=model.family.link.name,
        facts=_facts(model, summary),
        summary=summary,
        legend=LEGEND,
        terms=_picture(lambda: plot_terms(model, managed=False)),
        version=metadata.version("batten"),
        **_checks(model),
    )


def _facts(model: Any, summary: Summary) -> dict[str, str]:
    explained = "Variation explained" if model.family.linear else "Deviance explained"
    facts = {
        "Rows used": f"{model.nobs:,}" if model.total % 1 == 0 else number(model.total, 6),
        explained: f"{100 * summary.deviance_explained:.1f}%",
        "Degrees of freedom used": number(model.edf, 3),
        "AIC": number(model.aic, 5),
    }
    return {name: value for name, value in facts.items() if value not in ("NA", "nan%")}


def _checks(model: Any) -> dict[str, Any]:
    check = model.check()
    headers = {"k": "k′", "edf": "edf", "k_index": "k-index", "p_value": "p-value"}
    return {
        "has_rows": model.data is not None,
        "problems": check.problems,
        "basis": Section("Is each smooth's basis large enough?", check.basis, headers),
        "residuals": _picture(lambda: check.plot(managed=False)),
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
