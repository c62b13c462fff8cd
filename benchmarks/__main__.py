"""Time batten beside its peers. A run of every row and tool also rewrites docs/benchmarks.md."""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks import table
from benchmarks.figures import FIGURES, Figure
from benchmarks.runner import run_workload
from benchmarks.workloads import WORKLOADS

NAMES = [*(workload.name for workload in WORKLOADS), *FIGURES]
TOOLS = sorted({"batten"}.union(*(workload.peers + workload.slow for workload in WORKLOADS)))


def parse_options():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", metavar="ROW", help=f"rows, or the starts of their names: {', '.join(NAMES)}")
    add("--tools", nargs="+", metavar="TOOL", choices=TOOLS, help=", ".join(TOOLS))
    add("--threads", nargs="+", type=int, default=[1, 2], help="thread counts to try for each peer")
    add("--slow", action="store_true", help="add the peers that take several times as long as the fastest")
    options = parser.parse_args()
    for start in options.only or []:
        if not any(name.startswith(start) for name in NAMES):
            parser.error(f"no row starts with {start!r}. The rows are: {', '.join(NAMES)}")
    return options


def tools_for(workload, options):
    if options.tools:
        return [tool for tool in ["batten", *workload.peers, *workload.slow] if tool in options.tools]
    return ["batten", *workload.peers, *(workload.slow if options.slow else ())]


def measure_figures(name):
    with tempfile.TemporaryDirectory() as folder:
        try:
            return list(FIGURES[name](Path(folder)))
        except ChildProcessError as error:
            print(error, file=sys.stderr)
            return [Figure(name, "failed", "", False)]


def main():
    options = parse_options()
    starts = tuple(options.only or [""])
    rows, figures = [], []
    for workload in WORKLOADS:
        if workload.name.startswith(starts) and (tools := tools_for(workload, options)):
            if not rows:
                print(table.ROW_HEADER)
            rows.append(run_workload(workload, tools, options.threads))
            print(table.row_line(rows[-1]), flush=True)
    # With --tools, only the figures that --only asks for.
    for name in FIGURES if options.only or not options.tools else []:
        if name.startswith(starts):
            if not figures:
                print(f"\n{table.FIGURE_HEADER}")
            figures += (measured := measure_figures(name))
            print(*map(table.figure_line, measured), sep="\n", flush=True)
    if not options.only and not options.tools:
        table.publish("speed", table.report(rows, figures))
        print(f"\nWrote {table.PAGE}")


if __name__ == "__main__":
    main()
