"""Speed and agreement of batten beside other tools. See docs/benchmarks.md."""
