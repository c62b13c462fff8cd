"""The result of `rating_table`: its tables, with methods that write, draw and apply them."""

from collections.abc import Iterable
from html import escape
from typing import TYPE_CHECKING, Any

import pandas as pd

from batten.data.table import Path
from batten.errors import methods_check_keywords, unknown
from batten.fitting.fit import Fit
from batten.formula.lists import list_text
from batten.inference.business.rating import Rates, apply_rates
from batten.inference.business.wording import base_classes, base_sentence, rule, sections
from batten.model.model import Model, fit_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@methods_check_keywords
class RatingTable:
    """A model as a base rate, and tables of the relativities that multiply it.

    Print it to see them all, or take one by its name, as in `book["age"]` or `book["age:sex"]`.
    """

    def __init__(self, model: Model, parameter: str | None, rates: Rates) -> None:
        # A model, unlike its fit, leaves the columns that it does not use out of a pickle.
        self._model, self._parameter, self._rates = model, parameter, rates

    @property
    def _fit(self) -> Fit:
        return fit_of(self._model).predictor(self._parameter)

    @property
    def base_rate(self) -> float:
        """The rate for one unit of exposure with every factor at its base. Under a logit, the odds."""
        return self._rates.base_rate

    @property
    def base(self) -> dict[str, str]:
        """The base class of each rating factor. The groups of a random effect have none."""
        return base_classes(self._rates)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Each table, with a column for each of its factors, then `relativity lower upper exposure`.

        A banded number `x` also has `x from` and `x to`, and `x at` for the value at which it is rated.
        """
        return self._rates.tables()

    @property
    def table(self) -> pd.DataFrame:
        """All the tables as one, with the columns `factor level relativity lower upper exposure`."""
        tables = [each.table.rename_axis("level") for each in sections(self._rates)]
        if not tables:
            return pd.DataFrame(columns=["factor", "level", "relativity", "lower", "upper"])
        return pd.concat(
            tables, keys=[each.name for each in self._rates.cells], names=["factor"]
        ).reset_index()

    def __getitem__(self, name: str) -> pd.DataFrame:
        if name not in (tables := self.tables):
            raise unknown("table", name, tables)
        return tables[name]

    def predict(
        self,
        new: Any = None,
        *,
        offset: Any = None,
        to: Any = None,
        keep: str | Iterable[str] | None = None,
        unseen: str = "error",
    ) -> Any:
        """Look each row up in the tables, and multiply. The options are those of the model's `predict`."""
        return apply_rates(self._fit, self._rates, new, offset, to, keep, unseen)

    def to_excel(self, path: Path) -> None:
        """Write a workbook, with the base on its first sheet and then a sheet for each table."""
        from batten.output.workbook import write_sheets

        facts = {
            "Model": list_text(self._fit.whole.formulas),
            "Rule": rule(self._fit, self._rates),
            "Base rate" if self._rates.link.name == "log" else "Base odds": self.base_rate,
        } | {f"Base of {name}": label for name, label in self.base.items()}
        first = pd.DataFrame({"item": list(facts), "value": list(facts.values())})
        write_sheets(path, {"(base)": first} | self.tables)

    def plot(
        self, tables: str | Iterable[str] | None = None, *, color: Any = None, ax: Any = None
    ) -> "Figure":
        """Draw each table's relativities over bars of its exposure, or those of the named `tables`."""
        from batten.plots import style
        from batten.plots.business import plot_rates

        with style.coloured(color):
            return plot_rates(self._rates, tables, ax)

    def __repr__(self) -> str:
        return "\n\n".join([base_sentence(self._rates), *(each.text() for each in sections(self._rates))])

    def _repr_html_(self) -> str:
        return "".join(
            [f"<p>{escape(base_sentence(self._rates))}</p>", *(each.html() for each in sections(self._rates))]
        )
