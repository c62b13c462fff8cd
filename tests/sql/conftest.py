"""Three real databases, each of which can run an expression over the rows of a frame."""

import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import psycopg
import pytest
from pandas.api import types


@contextmanager
def _postgres():
    """Debian's server in a temporary folder. It listens only on a socket in that folder."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if programs is None:
        pytest.skip("Debian's postgresql package is not installed.")
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        for name in [each for each in os.environ if each.startswith("PG")]:
            patch.delenv(name)
        # The server refuses to run as root.
        user = "postgres" if os.geteuid() == 0 else None
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [programs.with_name(program), "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, capture_output=True)

        run("initdb", "-U", "batten", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync")
        run("pg_ctl", "start", "-l", f"{folder}/log", "-o", f"-F -h '' -k {folder} -c jit=off")
        try:
            with psycopg.connect(
                host=folder, user="batten", dbname="postgres", autocommit=True
            ) as connection:
                connection.execute("SET TIME ZONE 'Asia/Tokyo'")
                yield connection
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


CONNECTIONS = {
    "sqlite": lambda: closing(sqlite3.connect(":memory:")),
    "duckdb": lambda: duckdb.connect(config={"threads": 1}),
    "postgres": _postgres,
}


class Database:
    def __init__(self, dialect, connection):
        self.dialect, self.connection = dialect, connection

    def _type(self, column):
        if isinstance(column.dtype, pd.CategoricalDtype):
            column = column.cat.categories
        if types.is_datetime64_any_dtype(column):
            return "TIMESTAMP" if column.dt.tz is None else "TIMESTAMPTZ"
        if types.is_numeric_dtype(column):
            return {"b": "BOOLEAN", "i": "INTEGER", "f": "DOUBLE PRECISION"}[column.dtype.kind]
        # Text is sorted otherwise than in Python, as it is on most servers.
        return 'TEXT COLLATE "en-x-icu"' if self.dialect == "postgres" else "TEXT"

    def load(self, frame):
        """Make the table `new`, with the columns' own types and NULL for what is missing."""
        frame = frame.assign(row_number=np.arange(len(frame)))
        columns = [f'"{name.replace(chr(34), chr(34) * 2)}" {self._type(frame[name])}' for name in frame]
        self.connection.execute("DROP TABLE IF EXISTS new")
        self.connection.execute(f"CREATE TABLE new ({', '.join(columns)})")
        rows = [[_cell(each) for each in row] for row in frame.astype(object).to_numpy()]
        marks = ", ".join(["%s" if self.dialect == "postgres" else "?"] * len(columns))
        values = ", ".join([f"({marks})"] * len(rows))
        self.connection.execute(f"INSERT INTO new VALUES {values}", [each for row in rows for each in row])

    def select(self, expression, source="new"):
        rows = self.connection.execute(f"SELECT {expression} FROM {source} ORDER BY row_number").fetchall()
        assert all(value is None or (isinstance(value, float) and np.isfinite(value)) for (value,) in rows)
        return np.array([value for (value,) in rows], float)

    def predict(self, model, **options):
        return self.select(model.to_sql(self.dialect, **options))


def _cell(value):
    if pd.isna(value):
        return None
    return (
        str(value) if isinstance(value, pd.Timestamp) else value.item() if hasattr(value, "item") else value
    )


@pytest.fixture(scope="session", params=CONNECTIONS)
def database(request):
    with CONNECTIONS[request.param]() as connection:
        yield Database(request.param, connection)
