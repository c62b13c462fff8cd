"""Compare batten with mgcv and lme4 on random models. A run with no options rewrites docs/benchmarks.md."""

import argparse
from collections import Counter
from functools import partial

from benchmarks import table
from benchmarks.agreement.comparison import VERDICTS, compare
from benchmarks.agreement.hostile import draw_hostile
from benchmarks.agreement.mixed import draw_mixed
from benchmarks.agreement.oracle import fits_in_r
from benchmarks.agreement.random_models import draw, draw_distribution, draw_response, draw_terms

FIRST_SEED = 5000
"""Try out a rule of the search on lower seeds, so that those from here on stay a fair test."""
# How each kind of model is drawn, and how many of them a full run takes.
KINDS = {
    "ordinary": (draw, 2000),
    "terms": (draw_terms, 300),
    "responses": (draw_response, 300),
    "distributions": (draw_distribution, 200),
    "mixed": (draw_mixed, 200),
    "hostile": (draw_hostile, 200),
}


def parse_options():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.agreement", description=__doc__)
    parser.add_argument("--kind", nargs="+", choices=KINDS, help="run only these kinds of model")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--seed", type=int, nargs="+", help="rerun these seeds, and print every detail")
    choice.add_argument("--range", type=int, nargs=2, metavar=("START", "STOP"), help="run these seeds")
    parser.add_argument("--rows", type=int, nargs="+", help="draw ordinary models of these sizes")
    options = parser.parse_args()
    if options.range and not range(*options.range):
        parser.error("--range needs a START below its STOP.")
    return options


def run(kind, options):
    """Count the verdicts on one kind of model, and print those that are not the same as R's."""
    generator, count = KINDS[kind]
    generator = partial(draw, sizes=options.rows) if generator is draw else generator
    seeds = options.seed or range(*(options.range or (FIRST_SEED, FIRST_SEED + count)))
    models, counts = [generator(seed) for seed in seeds], Counter()
    for model, reference in zip(models, fits_in_r(models), strict=True):
        verdict, detail = compare(model, reference)
        counts[verdict] += 1
        if options.seed or verdict != "same":
            shown = detail if options.seed else detail.partition("\n")[0]
            print(f"{kind} {model.seed} {verdict}: {model}\n    {shown}", flush=True)
    return counts


def report(counts):
    rows = [["Outcome", *map(str.capitalize, counts)], ["---", *["---:"] * len(counts)]]
    rows += [[meaning, *(each[verdict] for each in counts.values())] for verdict, meaning in VERDICTS.items()]
    rows += [["All", *(each.total() for each in counts.values())]]
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)


def main():
    options = parse_options()
    text = report({kind: run(kind, options) for kind in options.kind or KINDS})
    print(f"\n{text}")
    if not any(vars(options).values()):
        table.publish("agreement", text)


if __name__ == "__main__":
    main()
