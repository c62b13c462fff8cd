"""The classes that a model file can hold, by the names that it knows them by.

A name is part of the format and never changes; its class is free to move or be renamed. Reading a file
imports and builds nothing but these. They are given as text so that only those in use are imported.
"""

from dataclasses import dataclass, fields, is_dataclass
from functools import cached_property
from importlib import import_module
from typing import Any


@dataclass(frozen=True)
class Record:
    home: str
    """The class, as `module:name` within the package."""
    cached: tuple[str, ...] = ()
    """Cached properties that are stored too, because they cannot be worked out without the rows."""
    dropped: tuple[str, ...] = ()
    """Fields that are not stored, and are None once loaded."""

    @cached_property
    def cls(self) -> Any:
        module, _, name = self.home.partition(":")
        return getattr(import_module(f"batten.{module}"), name)

    @cached_property
    def fields(self) -> list[str]:
        """The names of the stored fields."""
        cls = self.cls
        names = [each.name for each in fields(cls)] if is_dataclass(cls) else cls._fields
        return [name for name in names if name not in self.dropped]


_FROM_ROWS = ("goodness", "null", "profile", "means", "likelihood", "missing")

MODELS = {
    "model": Record("model.model:Model", _FROM_ROWS, ("data",)),
    "backfit": Record("smoothers.backfitting.model:Backfit", _FROM_ROWS, ("data",)),
    "loess": Record("smoothers.loess:Loess"),
    "lowess": Record("smoothers.lowess:Lowess"),
    "ksmooth": Record("smoothers.ksmooth:KernelSmooth"),
    "smooth_spline": Record("smoothers.spline.saved:BareSpline"),
}
"""What a file can have at its root."""

_PARTS = {
    "request": "fitting.request:Request",
    "penalties": "fitting.penalties:Penalties",
    "goodness": "fitting.goodness:Goodness",
    "null": "fitting.goodness:Null",
    "profile": "fitting.profile:Profile",
    "formula": "formula.terms:Formula",
    "formula.term": "formula.terms:Term",
    "expr.name": "formula.expr:Name",
    "expr.constant": "formula.expr:Constant",
    "expr.call": "formula.expr:Call",
    "expr.learned": "formula.expr:Learned",
    "rule.scale": "formula.bases:Scale",
    "rule.recurrence": "formula.bases:Recurrence",
    "rule.polynomial": "formula.bases:Polynomial",
    "rule.spline": "formula.bases:Spline",
    "rule.categories": "formula.factors:Categories",
    "rule.interaction": "formula.factors:Interaction",
    "rule.intervals": "formula.factors:Intervals",
    "rule.numeric": "formula.factors:Numeric",
    "design": "design.design:Design",
    "design.frame": "design.frame:Frame",
    "design.selection": "design.selection:Selection",
    "design.variable": "design.variables:Variable",
    "design.coded": "design.parametric:Coded",
    "design.parametric": "design.parametric:Parametric",
    "design.whitening": "design.whitening:Whitening",
    "smooth": "smooths.smooth:Smooth",
    "smooth.part": "smooths.smooth:Part",
    "smooth.penalty": "smooths.smooth:Penalty",
    "smooth.groups": "smooths.smooth:Groups",
    "basis.bsplines": "engine.splines:BSplines",
    "basis.curve": "smooths.local:Curve",
    "basis.slope": "smooths.local:Slope",
    "basis.indicator": "smooths.local:Indicator",
    "basis.product": "smooths.local:Product",
    "basis.projected": "smooths.local:Projected",
    "basis.scaled": "smooths.local:Scaled",
    "basis.surface": "smooths.bases.radial:Surface",
    "solution": "engine.problem:Solution",
    "solution.optimum": "engine.problem:Optimum",
    "matrix.gram": "engine.hessian:Gram",
    "matrix.dense": "engine.symmetric:Dense",
    "matrix.grouped": "engine.symmetric:Grouped",
    "family.gaussian": "families.gaussian:Gaussian",
    "family.binomial": "families.binomial:Binomial",
    "family.poisson": "families.poisson:Poisson",
    "family.gamma": "families.gamma:Gamma",
    "family.inverse_gaussian": "families.inverse_gaussian:InverseGaussian",
    "family.quasipoisson": "families.quasipoisson:QuasiPoisson",
    "family.quasibinomial": "families.quasibinomial:QuasiBinomial",
    "family.negative_binomial": "families.negative_binomial:NegativeBinomial",
    "family.tweedie": "families.tweedie:Tweedie",
    "family.beta": "families.beta:Beta",
    "family.scaled_t": "families.scaled_t:ScaledT",
    "link.identity": "families.links:Identity",
    "link.log": "families.links:Log",
    "link.logit": "families.links:Logit",
    "link.probit": "families.links:Probit",
    "link.cloglog": "families.links:CLogLog",
    "link.cauchit": "families.links:Cauchit",
    "link.sqrt": "families.links:Sqrt",
    "link.inverse": "families.links:Inverse",
    "link.inverse_squared": "families.links:InverseSquared",
    "smoother.sample": "smoothers.sample:Sample",
    "smoother.summary": "smoothers.base:SmootherSummary",
    "spline.basis": "smoothers.spline.basis:SplineBasis",
    "spline.fit": "smoothers.spline.problem:SplineFit",
    "kernel.average": "smoothers.ksmooth:KernelAverage",
    "kernel.masses": "smoothers.ksmooth:Masses",
    "local.regression": "smoothers.local.regression:LocalRegression",
    "local.prepared": "smoothers.local.regression:Prepared",
    "local.response": "smoothers.local.windows:Response",
    "local.windows": "smoothers.local.windows:Windows",
    "local.line": "smoothers.local.one_predictor:Line",
    "local.lines": "smoothers.lowess:Lines",
    "local.surface": "smoothers.local.interpolation:Surface",
    "local.patch": "smoothers.local.interpolation:Patch",
}

RECORDS = MODELS | {name: Record(home) for name, home in _PARTS.items()}

_NAMES = {f"batten.{record.home}": name for name, record in RECORDS.items()}


def name_of(cls: type) -> str | None:
    """The name of exactly this class. A subclass has none, as it may behave differently."""
    return _NAMES.get(f"{cls.__module__}:{cls.__qualname__}")
