"""The expression that is being written: its dialect, its columns' names, and the values that it shares."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from batten.errors import BattenError, import_extra, listing, unknown
from batten.sql.text import Unwritable

sqlglot = import_extra("sqlglot", "sql")
exp = sqlglot.exp

_SECONDS = "CAST(EXTRACT(EPOCH FROM CAST({0} AS %s)) AS DOUBLE PRECISION)"
_PART = "CAST(EXTRACT(%s FROM TO_TIMESTAMP({0}) AT TIME ZONE {1}) AS DOUBLE PRECISION)"
_POSTGRES = {
    "bytewise": '{0} COLLATE "C"',
    "read": "CAST(SUBSTRING({0} FROM '^ *[-+]?(?:[0-9]+[.]?[0-9]*|[.][0-9]+)(?:[eE][-+]?[0-9][0-9]?)? *$') "
    "AS DOUBLE PRECISION)",
    "date": _SECONDS % "TIMESTAMP",
    "instant": _SECONDS % "TIMESTAMPTZ",
    **{name: _PART % part for name, part in {"year": "YEAR", "month": "MONTH", "yday": "DOY"}.items()},
    "hour": _PART % "HOUR",
    "wday": f"({_PART % 'DOW'} + 1)",
}
_SQLITE_SECONDS = "(ROUND((JULIANDAY({0}) - 2440587.5) * 864e5) / 1e3)"
_SQLITE_PART = "CAST(STRFTIME('%%%s', {0}, 'unixepoch') AS REAL)"
IDIOMS = {
    "postgres": _POSTGRES,
    "duckdb": _POSTGRES | {"read": "TRY_CAST({0} AS DOUBLE)"},
    "sqlite": {
        "bytewise": "{0} COLLATE BINARY",
        "read": "CASE WHEN CAST({0} AS REAL) = {0} THEN CAST({0} AS REAL) END",
        "date": _SQLITE_SECONDS,
        "instant": _SQLITE_SECONDS,
        **{name: _SQLITE_PART % part for name, part in {"year": "Y", "month": "m", "yday": "j"}.items()},
        "hour": _SQLITE_PART % "H",
        "wday": f"({_SQLITE_PART % 'w'} + 1)",
    },
}
"""What SQLGlot cannot translate without changing the answer, for the engines on which it is tested.

`bytewise` text sorts as Python's does. `read` gives the number in a text, or NULL. `date` and `instant` give
seconds since 1970, and the calendar's parts take those and a zone.
"""
DIALECTS = (*IDIOMS, "bigquery", "databricks", "mysql", "redshift", "snowflake", "spark", "trino", "tsql")


@cache
def _template(dialect: str, function: str, count: int) -> str:
    """The dialect's form of a standard function or a cast, with `{0}` for its first argument."""
    arguments = ", ".join(f"_{k}_" for k in range(count))
    if function in ("LEAST", "GREATEST"):
        # They are never given NULL, so they need none of the care that SQLGlot would take over it.
        name = {"LEAST": "MIN", "GREATEST": "MAX"}[function] if dialect == "sqlite" else function
        text = f"{name}({arguments})"
    else:
        call = (
            f"CAST({arguments} AS {function})"
            if function in ("DOUBLE", "TEXT")
            else f"{function}({arguments})"
        )
        text = sqlglot.transpile(call, write=dialect)[0]
    for k in range(count):
        text = text.replace(f"_{k}_", f"{{{k}}}")
    return text


class Query:
    """All of a user's text enters the SQL through `column` and `string`, where SQLGlot quotes it."""

    def __init__(
        self, dialect: str, names: Iterable[str], columns: Mapping[str, str], table: str | None
    ) -> None:
        """`names` are the columns that are read, and `columns` has the database's for any that differ."""
        self.dialect, self._table = (
            {"postgresql": "postgres"}.get(str(dialect).lower(), str(dialect).lower()),
            table,
        )
        if self.dialect not in DIALECTS:
            raise unknown("dialect", dialect, DIALECTS)
        self._columns = {name: columns.get(name, name) for name in names}
        for name in [*self._columns.values(), *([] if table is None else [table])]:
            if not isinstance(name, str) or not name or "\0" in name:
                raise BattenError(f"{name!r} cannot be the name of a column or a table in SQL.")
        self._refuse_lookalikes()
        self._layers: list[dict[str, str]] = []
        self._prefix = "batten_"
        while any(each.lower().startswith(self._prefix) for each in [*self._columns.values(), table or ""]):
            self._prefix += "_"

    def _refuse_lookalikes(self) -> None:
        engine, seen = sqlglot.Dialect.get_or_raise(self.dialect), dict[str, str]()
        for name in self._columns.values():
            folded = engine.normalize_identifier(exp.to_identifier(name, quoted=True)).name
            if (first := seen.setdefault(folded, name)) != name:
                raise BattenError(
                    f"The columns {listing([first, name])} are one and the same to {self.dialect}, which "
                    "ignores case. Give the database's name for each with `columns=`."
                )

    def column(self, name: str) -> str:
        # SQLite reads a double-quoted name that matches no column as text. In backticks it is an error.
        quoting = "mysql" if self.dialect == "sqlite" else self.dialect
        return str(exp.column(self._columns[name], self._table, quoted=True).sql(quoting))

    def string(self, text: str) -> str:
        if "\0" in text:
            raise Unwritable(f"the label {text!r} has a null character")
        node: Any = exp.National(this=text) if self.dialect == "tsql" else exp.Literal.string(text)
        return str(node.sql(self.dialect))

    def call(self, function: str, *arguments: str) -> str:
        """A function of standard SQL, or a cast to `DOUBLE` or `TEXT`."""
        return _template(self.dialect, function, len(arguments)).format(*arguments)

    @property
    def has_idioms(self) -> bool:
        return self.dialect in IDIOMS

    def idiom(self, name: str, *arguments: str) -> str:
        if not self.has_idioms:
            raise Unwritable(
                f"dates, and numbers within text, are read only in {listing(IDIOMS)}. Fit to plain numbers"
            )
        return IDIOMS[self.dialect][name].format(*arguments)

    def share(self, text: str) -> str:
        """A name for a value, which is then worked out once for each row however often it is used."""
        for layer in self._layers:
            if text in layer:
                return layer[text]
        if not self._layers or any(name in text for name in self._layers[-1].values()):
            self._layers.append({})
        name = self._layers[-1][text] = f"{self._prefix}{len(self._layers)}_{len(self._layers[-1])}_"
        return name

    def finish(self, text: str) -> str:
        """The whole expression. If any value is shared, it is a subquery with a step for each layer."""
        text = self.call("DOUBLE", text)
        if not self._layers:
            return text
        # Without this, these two would copy each value back into every place that uses it.
        fence = "MATERIALIZED " if self.dialect in ("postgres", "sqlite") else ""
        steps, source = [], ""
        for k, layer in enumerate(self._layers):
            values = ",\n".join(f"{value} AS {name}" for value, name in layer.items())
            steps.append(f"{self._prefix}{k} AS {fence}(SELECT {'*, ' if k else ''}{values}{source})")
            source = f" FROM {self._prefix}{k}"
        return "(WITH " + ",\n".join(steps) + f"\nSELECT {text}{source})"
