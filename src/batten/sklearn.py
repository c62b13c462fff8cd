"""GAMs as scikit-learn estimators."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from batten.arrays import Array
from batten.data import Column, Columns, Factor, open_table
from batten.errors import BattenError, import_extra, listing, unknown
from batten.families import Classes, Family, Link, resolve_family
from batten.formula import Name, column_names
from batten.formula.checking import require_text
from batten.formula.parser import formula_trees
from batten.formula.tokens import tokenize
from batten.model.fitters import gam
from batten.model.model import fit_of

import_extra("sklearn", "sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin  # noqa: E402
from sklearn.utils import check_array, check_consistent_length, column_or_1d  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402

__all__ = ["GAMClassifier", "GAMRegressor"]

DEFAULT_K = 10
_WEIGHTINGS = {"frequency": "frequencies", "precision": "weights"}


class _GAM(BaseEstimator):
    formula: str | None
    link: str | Link | None
    k: int | None
    method: str
    gamma: float
    select: bool
    weighting: str

    def _fit(self, X: Any, y: Array, weights: Array | None, family: str | Family) -> Self:
        if self.weighting not in _WEIGHTINGS:
            raise unknown("weighting", self.weighting, _WEIGHTINGS)
        columns = self._columns(X, reset=True)
        check_consistent_length(X, y)
        used = np.ones(len(y), bool) if weights is None else weights > 0
        if used.sum() < 2:
            raise BattenError("There is only 1 sample to fit. Give more rows.")
        rows = used.sum()
        if weights is not None and self.weighting == "frequency":
            if np.isclose(weights.sum(), 1.0, rtol=1e-6):
                # These are shares of the rows, as AdaBoost passes, and would otherwise stand for one row.
                weights = weights * rows
            rows = max(weights.sum(), rows)
        if self.formula is None:
            terms = default_terms(open_table(columns, snapshot=False).columns(columns), used, rows, self.k)
            response, formula = _with_response(terms, columns)
        else:
            response, formula = _with_response(self.formula, columns)
        options: dict[str, Any] = {_WEIGHTINGS[self.weighting]: weights}
        options |= {"method": self.method, "gamma": self.gamma, "select": self.select}
        model = gam(formula, columns | {response: y}, family, self.link, **options)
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

    def _predict(self, X: Any, type: str) -> Array:
        check_is_fitted(self, "model_")
        values = self.model_.predict(self._columns(X, reset=False), type)
        if np.isnan(values).any():
            raise _missing(np.isnan(values).sum())
        return values

    def _columns(self, X: Any, reset: bool) -> dict[str, Any]:
        """By the names seen in `fit`, or as `x0`, `x1`, ... A frame's columns keep their types."""
        if hasattr(X, "columns") and hasattr(X, "dtypes"):
            validate_data(self, X, reset=reset, skip_check_array=True)
            values = [X.iloc[:, j].array if hasattr(X, "iloc") else X[:, j] for j in range(X.shape[1])]
        else:
            values = list(validate_data(self, X, reset=reset, dtype=np.float64, order="F").T)
        names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(len(values))])
        return dict(zip(names, values, strict=True))


class GAMRegressor(RegressorMixin, _GAM):
    """A generalised additive model of a numeric target.

    Args:
        formula: The terms, as in `"s(age) + sex"`, with or without a `y ~` before them. An array's columns
            are `x0`, `x1`, ... By default, a smooth of each numeric column and a factor of each other.
        family: As in `batten.gam`, like `link`, `method`, `gamma` and `select`.
        k: The basis size of the default formula's smooths: 10, or less if the rows are few.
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
        k: int | None = None,
        method: str = "REML",
        gamma: float = 1.0,
        select: bool = False,
        weighting: str = "frequency",
    ) -> None:
        self.formula, self.family, self.link, self.k = formula, family, link, k
        self.method, self.gamma, self.select, self.weighting = method, gamma, select, weighting

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        if isinstance(family := resolve_family(self.family), Classes):
            raise BattenError(
                f"The {family.name} family predicts classes, and a regressor predicts a number. "
                "Use `batten.gam`."
            )
        y = _target(y, np.float64)
        return self._fit(X, y, _weights(sample_weight, len(y)), self.family)

    def predict(self, X: Any) -> Array:
        """The mean of the target."""
        return self._predict(X, "response")


class GAMClassifier(ClassifierMixin, _GAM):
    """A binomial generalised additive model of two classes. Its arguments are those of `GAMRegressor`."""

    def __init__(
        self,
        formula: str | None = None,
        *,
        link: str | Link | None = None,
        k: int | None = None,
        method: str = "REML",
        gamma: float = 1.0,
        select: bool = False,
        weighting: str = "frequency",
    ) -> None:
        self.formula, self.link, self.k = formula, link, k
        self.method, self.gamma, self.select, self.weighting = method, gamma, select, weighting

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        y = _target(y, None)
        check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
        if len(classes) > 2:
            raise BattenError(
                f"Only binary classification is supported. y has the classes {listing(classes)}: "
                "use `sklearn.multiclass.OneVsRestClassifier(GAMClassifier())`."
            )
        weights = _weights(sample_weight, len(y))
        if np.ptp(codes if weights is None else codes[weights > 0]) == 0:
            raise BattenError(
                "y has only one class among the rows with any weight. Give rows of two classes."
            )
        self._fit(X, codes.astype(float), weights, "binomial")
        self.classes_ = classes
        return self

    def decision_function(self, X: Any) -> Array:
        """The linear predictor, shifted if need be so that it is 0 at even odds."""
        return self._predict(X, "link") - self.model_.family.link.link(np.array([0.5]))

    def predict_proba(self, X: Any) -> Array:
        """The probability of each of `classes_`."""
        second = self._predict(X, "response")
        return np.column_stack([1 - second, second])

    def predict(self, X: Any) -> Any:
        """The likelier class."""
        second = self.decision_function(X) > 0
        return self.classes_[second.astype(int)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


def default_terms(columns: Columns, used: Any, rows: float, k: int | None) -> str:
    """A smooth of each number with enough distinct values, and a plain term of each other column that varies.

    Unless `k` is given, the smooths share out at most one coefficient for every two rows.
    """
    counts = {name: _distinct(column, used) for name, column in columns.items()}
    curved = {name for name, count in counts.items() if count > 2 and not isinstance(columns[name], Factor)}
    if k is None:
        k = min(DEFAULT_K, 1 + int(rows / 2 / max(len(curved), 1)))
    elif not isinstance(k, int | np.integer) or k < 3:
        raise BattenError(f"k is {k!r}. It must be a whole number, 3 or more.")

    def term(name: str) -> str:
        label, size = Name(str(name)).label, min(k, counts[name])
        if name not in curved or size < 3:
            return label
        return f"s({label})" if size == DEFAULT_K else f"s({label}, k = {size})"

    return " + ".join(term(name) for name, count in counts.items() if count > 1) or "1"


def _distinct(column: Column, used: Any) -> int:
    return len(np.unique((column.codes if isinstance(column, Factor) else column)[used]))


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
