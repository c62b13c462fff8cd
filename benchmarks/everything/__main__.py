"""Time the calls and print their tables. That of a whole group, with R, is written into the manual."""

import argparse
import functools
import math
import tempfile
import warnings
from importlib import import_module
from pathlib import Path

import matplotlib.pyplot as plt
import polars as pl

import batten as bt
from benchmarks import table
from benchmarks.everything import in_python, in_r
from benchmarks.everything.call import simulate

GROUPS = (
    "fits",
    "terms",
    "models",
    "inference",
    "smoothers",
    "figures",
    "interfaces",
    "explaining",
    "business",
    "paper",
)
HEADER = (
    "| Call | Rows | ms | R, ms | ms at 10× the rows | R, ms | Least ratio | MB | MB at 10× |\n"
    "| --- |" + " ---: |" * 8
)


def patience(seconds):
    """How long R may take: enough to show that it is over twice as slow."""
    return max(1.5, 2.5 * seconds)


def group_table(group, calls, data, with_r):
    """The table of some calls of one module."""
    for call in calls:
        in_python.warm_up(call, group.GIVEN, data(call.rows[0]))
    ours, theirs = {}, {}
    for rows in sorted({rows for call in calls for rows in call.rows}):
        always, sized = data(rows), [call for call in calls if rows in call.rows]
        ours |= {(call, rows): in_python.measure(call, group.GIVEN, always) for call in sized}
        limits = {call: patience(ours[call, rows][0]) for call in sized if call.r and with_r}
        if limits:
            times = in_r.measure(limits, group.GIVEN, always["csv"], always["folder"])
            theirs |= {(call, rows): seconds for call, seconds in times.items()}
    return "\n".join([HEADER, *(row(call, ours, theirs) for call in calls)])


def row(call, ours, theirs):
    cells, ratios = [call.name, f"{call.rows[0]:,}"], []
    for rows in call.rows:
        seconds, rival = ours[call, rows][0], theirs.get((call, rows))
        cells += [figure(1000 * seconds), ""]
        if rival is not None:
            mark, rival = (">", patience(seconds)) if math.isinf(rival) else ("", rival)
            cells[-1] = mark + figure(1000 * rival)
            ratios.append((rival / seconds, mark))
    cells.append(f"{min(ratios)[1]}{figure(min(ratios)[0])}×" if ratios else "")
    cells += [figure(ours[call, rows][1] / 1e6) for rows in call.rows]
    return f"| {' | '.join(cells)} |"


def figure(value):
    """Two significant digits."""
    return f"{float(f'{value:.2g}'):,.2f}".rstrip("0").rstrip(".")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.everything", description=__doc__)
    parser.add_argument("--only", nargs="+", help="groups, or text in the names of calls")
    parser.add_argument("--no-r", action="store_true", help="leave R out; nothing is written")
    options = parser.parse_args()
    warnings.simplefilter("ignore", bt.BattenWarning)
    plt.switch_backend("agg")
    with tempfile.TemporaryDirectory() as folder:

        @functools.cache
        def data(rows):
            d, csv = simulate(rows), Path(folder) / f"{rows}.csv"
            pl.from_pandas(d).write_csv(csv, float_precision=8)
            return {"d": d, "csv": csv, "folder": Path(folder)}

        for name in GROUPS:
            group = import_module(f"benchmarks.everything.{name}")
            wanted = options.only or [name]
            texts = [text for text in wanted if text not in GROUPS]
            calls = [c for c in group.CALLS if name in wanted or any(text in c.name for text in texts)]
            if calls:
                text = f"## {group.TITLE}\n\n{group_table(group, calls, data, not options.no_r)}"
                print(text, end="\n\n", flush=True)
                if name in wanted and not options.no_r:
                    table.publish(name, text, table.PAGE.with_name("every-call.md"))


if __name__ == "__main__":
    main()
