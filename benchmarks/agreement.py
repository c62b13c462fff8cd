"""Compare batten with mgcv on random models. A run of the default seeds rewrites docs/benchmarks.md."""

import argparse
from collections import defaultdict

from benchmarks import table
from benchmarks.comparison import VERDICTS, compare
from benchmarks.mgcv_fits import mgcv_fits
from benchmarks.random_models import draw

DEFAULT_SEEDS = range(3000, 5000)
"""The search's rules were chosen on lower seeds, so these are a fair test."""
FAULTS = ("worse", "worse-separated", "unmatched", "refused", "crash")


def parse_options():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.agreement", description=__doc__)
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--seed", type=int, nargs="+", help="rerun these seeds, and print every detail")
    choice.add_argument("--range", type=int, nargs=2, metavar=("START", "STOP"), help="run these seeds")
    parser.add_argument("--rows", type=int, nargs="+", help="draw from these sizes; nothing is written")
    return parser.parse_args()


def report(seeds_by_verdict, total):
    lines = [f"| Outcome on {total} random models | Models | Share |", "| --- | ---: | ---: |"]
    for verdict, meaning in VERDICTS.items():
        count = len(seeds_by_verdict[verdict])
        lines.append(f"| {meaning} | {count} | {count / total:.1%} |")
    return "\n".join(lines)


def main():
    options = parse_options()
    seeds = options.seed or (range(*options.range) if options.range else DEFAULT_SEEDS)
    if not seeds:
        raise SystemExit("--range needs a START below its STOP.")
    models, seeds_by_verdict = [draw(seed, options.rows) for seed in seeds], defaultdict(list)
    for model, reference in zip(models, mgcv_fits(models), strict=True):
        verdict, detail = compare(model, reference)
        seeds_by_verdict[verdict].append(model.seed)
        if options.seed or verdict in FAULTS:
            shown = detail if options.seed else detail.partition("\n")[0]
            print(f"{model.seed} {verdict}: {model}\n    {shown}", flush=True)

    text = report(seeds_by_verdict, len(models))
    print(f"\n{text}\n")
    for verdict, found in seeds_by_verdict.items():
        if found and verdict != "same":
            print(f"{verdict}:", *found)
    if seeds is DEFAULT_SEEDS and not options.rows:
        table.publish("agreement", text)


if __name__ == "__main__":
    main()
