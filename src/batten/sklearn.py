"""GAMs as scikit-learn estimators."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from batten.arrays import Array, Mask
from batten.data import missing, open_table
from batten.errors import BattenError, held_warnings, import_extra, listing, unknown
from batten.families import Classes, Family, Link, resolve_family
from batten.formula import Name, column_names, parse_formula
from batten.formula.checking import require_text
from batten.formula.parser import formula_trees
from batten.formula.tokens import tokenize
from batten.learning.dots import written_out
from batten.model.fitters import gam
from batten.model.model import Model, fit_of
from batten.tabular import Response, choose_terms
from batten.threads import single_blas

if TYPE_CHECKING:
    from matplotlib.figure import Figure

import_extra("sklearn", "sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin  # noqa: E402
from sklearn.utils import check_array, check_consistent_length, column_or_1d  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402

__all__ = ["GAMClassifier", "GAMRegressor"]

_WEIGHTINGS = {"frequency": "frequencies", "precision": "weights"}


class _GAM(BaseEstimator):
    formula: str | None
    link: str | Link | None
    interactions: int | None
    k: int | None
    method: str
    gamma: float
    select: bool
    weighting: str

    def _fit(self, X: Any, y: Any, weights: Array | None, offset: Any, family: str | Family) -> Self:
        if self.weighting not in _WEIGHTINGS:
            raise unknown("weighting", self.weighting, _WEIGHTINGS)
        columns, offset = self._columns(X, reset=True), _offset(offset)
        check_consistent_length(X, y, offset)
        used = np.ones(len(y), bool) if weights is None else weights > 0
        if used.sum() < 2:
            raise BattenError("There is only 1 sample to fit. Give more rows.")
        if (
            weights is not None
            and self.weighting == "frequency"
            and np.isclose(weights.sum(), 1.0, rtol=1e-6)
        ):
            # These are shares of the rows, as AdaBoost passes, and would otherwise stand for one row.
            weights = weights * used.sum()
        by_row: dict[str, Any] = {_WEIGHTINGS[self.weighting]: weights, "offset": offset}

        def fitted(terms: str) -> tuple[Model, str]:
            response, formula = _with_response(terms, columns)
            options: dict[str, Any] = {"method": self.method, "gamma": self.gamma, "select": self.select}
            return gam(formula, columns | {response: y}, family, self.link, **by_row, **options), formula

        if self.formula is None:
            # NumPy and SciPy each have a BLAS, and at these sizes their threads get in each other's way.
            with single_blas():
                model, formula = fitted(self._default_terms(columns, y, used, by_row, fitted))
        else:
            _refuse_gaps(self.formula, columns, used)
            model, formula = fitted(self.formula)
        fit = fit_of(model)
        if fit.rows < used.sum():
            raise _missing(used.sum() - fit.rows)
        if fit.total < fit.rows and model.df_residual <= 0 and not model.family.known_scale:
            raise BattenError(
                f"`sample_weight` counts as only {fit.total:.3g} rows, too few to estimate the noise. If "
                'the weights are relative, or exposures in a large unit, use weighting="precision".'
            )
        self.model_, self.formula_ = model, formula
        return self

    def _default_terms(
        self,
        columns: dict[str, Any],
        y: Any,
        used: Mask,
        by_row: dict[str, Any],
        fitted: Callable[[str], tuple[Model, str]],
    ) -> str:
        _require_whole("k", self.k, 3)
        _require_whole("interactions", self.interactions, 0)
        table = open_table(columns, snapshot=False)
        kinds = {name: str(table.kind(name)) for name in columns}
        values = {name: column[used] for name, column in table.columns(columns).items() if name in kinds}

        def terms(model: Model, interactions: int | None) -> str:
            response = Response.of(model.family, np.asarray(y), **by_row).take(np.flatnonzero(used))
            return choose_terms(values, kinds, response, interactions, self.k, self.gamma)

        # The constant model checks the response and the options, before any time is spent.
        with held_warnings():
            model = fitted("1")[0]
            if len(model.family.free):
                # A family's own parameters set the rows' weights, and are only right beside the main effects.
                model = fitted(terms(model, 0))[0]
        return terms(model, self.interactions)

    def importance(self, X: Any = None, **options: Any) -> pd.DataFrame:
        """How much each column, and each pair of them, moves the predictions. See `Model.importance`."""
        new = self._rows(X)
        return self.model_.importance(new, **{"by": "columns", **options})

    def contributions(self, X: Any, row: int | None = None, **options: Any) -> pd.DataFrame:
        """One row's prediction, split by column and by pair. See `Model.contributions`."""
        new = self._rows(X)
        return self.model_.contributions(new, row, **self._explaining | options)

    def plot_importance(self, X: Any = None, **options: Any) -> "Figure":
        """Draw `importance` as bars."""
        new = self._rows(X)
        return self.model_.plot_importance(new, **{"by": "columns", **options})

    def plot_contributions(self, X: Any, row: int | None = None, **options: Any) -> "Figure":
        """Draw `contributions` as a waterfall."""
        new = self._rows(X)
        return self.model_.plot_contributions(new, row, **self._explaining | options)

    @property
    def _beyond(self) -> str:
        """The default curves are level beyond the data, so a far value there is nothing to warn of."""
        return "constant" if self.formula is None else "linear"

    @property
    def _explaining(self) -> dict[str, Any]:
        return {"by": "columns", "beyond": self._beyond}

    def _rows(self, X: Any) -> dict[str, Any] | None:
        check_is_fitted(self, "model_")
        return None if X is None else self._columns(X, reset=False)

    def _predict(self, X: Any, type: str, offset: Any) -> Array:
        check_is_fitted(self, "model_")
        columns = self._columns(X, reset=False)
        values = np.asarray(self.model_.predict(columns, type, offset=_offset(offset), beyond=self._beyond))
        if (absent := np.isnan(values).reshape(len(values), -1).any(axis=1)).any():
            raise _missing(absent.sum())
        return values

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.allow_nan = self.formula is None
        return tags

    def _columns(self, X: Any, reset: bool) -> dict[str, Any]:
        """By the names seen in `fit`, or as `x0`, `x1`, ... A frame's columns keep their types."""
        if hasattr(X, "columns") and hasattr(X, "dtypes"):
            validate_data(self, X, reset=reset, skip_check_array=True)
            values = [X.iloc[:, j].array if hasattr(X, "iloc") else X[:, j] for j in range(X.shape[1])]
        else:
            finite = "allow-nan" if self.formula is None else True
            values = list(
                validate_data(self, X, reset=reset, dtype=np.float64, order="F", ensure_all_finite=finite).T
            )
        names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(len(values))])
        if self.formula is None:
            # No formula can spell these two.
            names = [f"x{j}_" if name in ("", ".") else name for j, name in enumerate(names)]
        return dict(zip(names, values, strict=True))


class GAMRegressor(RegressorMixin, _GAM):
    """A generalised additive model of a numeric target.

    Args:
        formula: The terms, as in `"s(age) + sex"`, with or without a `y ~` before them. An array's columns
            are `x0`, `x1`, ... By default, the terms are chosen from the table as it comes.
        family: As in `batten.gam`, like `link`, `method`, `gamma` and `select`.
        interactions: The most pairs of columns that may interact in the default formula. By default, as many
            as the data supports; 0 gives a purely additive model.
        k: The most knots that a curve of the default formula may have, by default 33.
        weighting: What `sample_weight` is: `"frequency"`, scikit-learn's meaning, or `"precision"`.

    Attributes:
        model_: The fitted `batten.Model`, with its summary, intervals and plots.
        formula_: The formula that was fitted.
    """

    def __init__(
        self,
        formula: str | None = None,
        *,
        family: str | Family = "gaussian",
        link: str | Link | None = None,
        interactions: int | None = None,
        k: int | None = None,
        method: str = "REML",
        gamma: float = 1.0,
        select: bool = False,
        weighting: str = "frequency",
    ) -> None:
        self.formula, self.family, self.link = formula, family, link
        self.interactions, self.k = interactions, k
        self.method, self.gamma, self.select, self.weighting = method, gamma, select, weighting

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Fit the model. An `offset` is added to each row's linear predictor, as a log exposure is."""
        if isinstance(family := resolve_family(self.family), Classes):
            raise BattenError(
                f"The {family.name} family predicts classes, and a regressor predicts a number. "
                "Use `batten.gam`."
            )
        y = _target(y, np.float64)
        return self._fit(X, y, _weights(sample_weight, len(y)), offset, self.family)

    def predict(self, X: Any, offset: Any = None) -> Array:
        """The mean of the target. It needs an `offset` if `fit` had one."""
        return self._predict(X, "response", offset)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        with suppress(BattenError):  # It is for `fit` to refuse a family that does not exist.
            tags.target_tags.positive_only = resolve_family(self.family).mean_range[0] >= 0
        return tags


class GAMClassifier(ClassifierMixin, _GAM):
    """A generalised additive model of classes: binomial for two, and multinomial for more.

    Its arguments and attributes are those of `GAMRegressor`.
    """

    def __init__(
        self,
        formula: str | None = None,
        *,
        link: str | Link | None = None,
        interactions: int | None = None,
        k: int | None = None,
        method: str = "REML",
        gamma: float = 1.0,
        select: bool = False,
        weighting: str = "frequency",
    ) -> None:
        self.formula, self.link, self.interactions, self.k = formula, link, interactions, k
        self.method, self.gamma, self.select, self.weighting = method, gamma, select, weighting

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Fit the model. An `offset` is added to the log odds of each class against the first."""
        y = _target(y, None)
        check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
        weights = _weights(sample_weight, len(y))
        present = np.unique(codes if weights is None else codes[weights > 0])
        if len(present) == 1:
            raise BattenError(
                "y has only one class among the rows with any weight. Give rows of two classes."
            )
        if len(present) == 2:
            self._fit(X, (codes == present[1]).astype(float), weights, offset, "binomial")
        else:
            # Numbers become labels in their own order, and text in that of `np.unique`.
            self._fit(X, y if y.dtype.kind in "iufU" else pd.Categorical(y), weights, offset, "multinomial")
        self.classes_, self._present = classes, present
        return self

    def decision_function(self, X: Any, offset: Any = None) -> Array:
        """For two classes, the linear predictor, shifted if need be so that it is 0 at even odds.

        For more, the log of each one's probability.
        """
        check_is_fitted(self, "model_")
        if len(self.classes_) > 2:
            return np.log(self.predict_proba(X, offset).clip(np.finfo(float).tiny))
        return self._predict(X, "link", offset) - self.model_.family.link.link(np.array([0.5]))

    def predict_proba(self, X: Any, offset: Any = None) -> Array:
        """The probability of each of `classes_`. That of a class with no weight in `fit` is 0."""
        found = self._predict(X, "response", offset)
        probabilities = np.zeros((len(found), len(self.classes_)))
        probabilities[:, self._present] = found if found.ndim == 2 else np.column_stack([1 - found, found])
        return probabilities

    def predict(self, X: Any, offset: Any = None) -> Any:
        """The likeliest class."""
        likeliest = self.predict_proba(X, offset).argmax(axis=1)
        return self.classes_[likeliest]


def _require_whole(name: str, value: Any, least: int) -> None:
    if value is not None and (not isinstance(value, int | np.integer) or value < least):
        raise BattenError(f"{name} is {value!r}. It must be a whole number, {least} or more.")


def _offset(given: Any) -> Array | None:
    if given is None:
        return None
    return column_or_1d(check_array(given, ensure_2d=False, dtype=np.float64, input_name="offset"))


def _refuse_gaps(terms: str, columns: dict[str, Any], used: Mask) -> None:
    """Name the columns whose missing values the formula does not handle, before their loss upsets the fit."""
    response, text = _with_response(terms, columns)
    table = open_table(columns | {response: used}, snapshot=False)
    formula = parse_formula(written_out(text, table)[0], table.names)
    exprs = [each for term in formula.terms for each in term.plain_variables]
    exprs += [each for term in formula.terms if term.smooth for _, each in term.smooth.arguments]
    names = list({each.name: None for each in exprs if isinstance(each, Name)})
    gaps = {name: missing(column[used]) for name, column in table.columns(names).items()}
    if lacking := [name for name in names if gaps[name] is not None]:
        raise BattenError(
            f"X has a missing value (NaN) in {listing(lacking)}. In the formula, write impute(x) for a "
            "number or addNA(g) for a factor. Or drop those rows, or give no formula."
        )


def _with_response(formula: str, columns: Mapping[str, Any]) -> tuple[str, str]:
    """The name under which the target joins the columns, and the whole formula."""
    has_tilde = any(token.text == "~" for token in tokenize(require_text(formula)))
    text = formula if has_tilde else f"~ {formula}"
    left, right = formula_trees(text)
    if left is None:
        name = "y"
        while name in columns or name in column_names(right):
            name += "_"
        return name, f"{name} {text.strip()}"
    if not isinstance(left, Name):
        raise BattenError(
            f"The response is the `y` given to `fit`, so it cannot be `{left.label}`. Write only the terms, "
            "and transform y with `TransformedTargetRegressor`."
        )
    return left.name, text


def _target(y: Any, dtype: Any) -> Any:
    if y is None:
        raise BattenError("A GAM requires y to be passed, but the target y is None.")
    return column_or_1d(check_array(y, ensure_2d=False, dtype=dtype, input_name="y"), warn=True)


def _weights(given: Any, rows: int) -> Array | None:
    if given is None:
        return None
    given = np.full(rows, given) if np.isscalar(given) else given
    weights = check_array(given, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (rows,):
        raise BattenError(f"`sample_weight` has the shape {weights.shape}. Give one for each of {rows} rows.")
    if (weights < 0).any() or not weights.any():
        raise BattenError("`sample_weight` must have no negative weight, and not all can be zero.")
    return weights


def _missing(rows: int) -> BattenError:
    return BattenError(
        f"X has a missing value (NaN) in {rows} of its rows, or one outside the formula's `cut` or `levels`. "
        "Impute them, or drop those rows."
    )
