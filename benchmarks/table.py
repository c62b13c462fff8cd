"""Results as Markdown, and their place in the manual."""

from benchmarks import machine

PAGE = machine.ROOT / "docs" / "benchmarks.md"
APPROXIMATE = {"bam", "cox.ph", "gam-efs", "superglm", "gamrs-fREML", "fastloess", "loess", "scikit-misc"}
# Bases, knots and approximations differ between tools, but two fits further apart than this are two jobs.
LARGEST_GAP = 0.1

ROW_HEADER = (
    "| Work | Rows | batten, ms | Peers, ms (threads) | Ratio | Target | Met | Gap |\n"
    "| --- | ---: | ---: | --- | ---: | ---: | --- | ---: |"
)
FIGURE_HEADER = "| Measure | Result | Target | Met |\n| --- | --- | --- | --- |"


def row_line(row):
    work, ratio = row.workload, row.ratio(row.rival)
    gap = max((gap for gap in map(row.gap, row.peers) if gap is not None), default=None)
    return _line(
        work.title,
        f"{work.rows:,}",
        _milliseconds(row.ours) if row.ours else "",
        ", ".join(map(_peer, row.peers)),
        _times(ratio),
        f"{work.target:g}×",
        _verdict(ratio and ratio >= work.target),
        "" if gap is None else f"{gap:.3f}" if gap <= LARGEST_GAP else f"**{gap:.3f}, another fit**",
    )


def figure_line(figure):
    return _line(figure.title, figure.measured, figure.target, _verdict(figure.met))


def report(rows, figures):
    versions = {timing.version for row in rows for timing in [row.ours, *row.peers] if timing} - {""}
    parts = [
        "\n".join([ROW_HEADER, *map(row_line, rows)]),
        "\n".join([FIGURE_HEADER, *map(figure_line, figures)]),
        f"Machine: {machine.describe()}. Versions: {', '.join(sorted(versions, key=str.lower))}.",
    ]
    return "\n\n".join(parts)


def publish(section, text, page=PAGE):
    """Replace what lies between a section's two markers on a page."""
    start, end = f"<!-- {section}:start -->", f"<!-- {section}:end -->"
    before, rest = page.read_text(encoding="utf-8").split(start)
    page.write_text(f"{before}{start}\n{text}\n{end}{rest.split(end)[1]}", encoding="utf-8")


def _line(*cells):
    return f"| {' | '.join(cells)} |"


def _rounded(value):
    return f"{float(f'{value:.3g}'):g}"


def _milliseconds(timing):
    return timing.problem or _rounded(1000 * timing.seconds)


def _times(ratio):
    return f"{_rounded(ratio)}×" if ratio else ""


def _peer(peer):
    if peer.problem:
        return f"{peer.tool} {peer.problem}"
    return f"{peer.tool} {'≈' * (peer.tool in APPROXIMATE)}{_milliseconds(peer)} ({peer.threads})"


def _verdict(met):
    return "" if met is None else "yes" if met else "**no**"
