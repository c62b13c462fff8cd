import os
import shutil
import subprocess
from html.parser import HTMLParser

import matplotlib.pyplot as plt
import numpy as np
import pytest

import batten as bt
from batten.cli.commands import program

BROWSER = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
NAME, LABEL = "<b>{{ 7 * 7 }} $x$", '</td><script>document.title = "changed"</script><img src=x>'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def page_of(model, path):
    model.report(path)
    return Page(path.read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def rows():
    return bt.datasets.load("simulated")


@pytest.fixture(scope="module")
def report(rows, tmp_path_factory):
    rows = rows.assign(g=np.where(rows.g == "a", LABEL, "!")).rename(columns={"x1": NAME})
    path = tmp_path_factory.mktemp("report") / "report.html"
    bt.gam(f"y ~ g + s(`{NAME}`) + s(x2)", rows).report(path)
    return path


def assert_whole_and_inert(page):
    assert all(each in page.text for each in (NAME, LABEL, "Effects", "Summary", "Checks", "k-index"))
    assert not {"script", "b", "link"}.intersection(page.tags)
    assert [link[:22] for link in page.links] == ["data:image/png;base64,"] * 2


def test_the_page_is_self_contained_and_labels_stay_text(report):
    assert_whole_and_inert(Page(report.read_text(encoding="utf-8")))


@pytest.mark.skipif(BROWSER is None, reason="needs Chromium")
def test_in_a_browser(report, tmp_path):
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --window-size=1100,2600 --dump-dom"
    flags += " --no-sandbox" if hasattr(os, "geteuid") and os.geteuid() == 0 else ""
    paths = [
        f"--user-data-dir={tmp_path / 'profile'}",
        f"--screenshot={tmp_path / 'page.png'}",
        report.as_uri(),
    ]
    shown = subprocess.run([BROWSER, *flags.split(), *paths], capture_output=True, check=True, timeout=90)
    assert_whole_and_inert(Page(shown.stdout.decode()))
    # Only the curves are blue, so the figures were decoded and drawn.
    pixels = plt.imread(tmp_path / "page.png")[..., :3]
    assert (np.abs(pixels - np.array([0x00, 0x72, 0xB2]) / 255).max(axis=-1) < 0.03).sum() > 200


def test_problems_are_said_in_words(rows, tmp_path):
    model, figures = bt.glm("over ~ x1", rows, "poisson"), plt.get_fignums()
    assert model.check().problems[0] in page_of(model, tmp_path / "page.html").text
    assert plt.get_fignums() == figures


def test_a_loaded_model_and_one_with_no_terms(rows, tmp_path):
    bt.gam("y ~ s(x1)", rows).save(tmp_path / "model")
    loaded = page_of(bt.load(tmp_path / "model"), tmp_path / "page.html")
    assert (len(loaded.links), "were not checked" in loaded.text) == (1, True)
    assert "(Intercept)" in page_of(bt.lm("y ~ 1", rows), tmp_path / "page.html").text


def test_the_command_line_writes_it(rows, tmp_path):
    rows.to_parquet(tmp_path / "d.parquet")
    program(
        ["fit", "y ~ s(x1)", f"{tmp_path}/d.parquet", "--report", f"{tmp_path}/r.html"], standalone_mode=False
    )
    assert "s(x1)" in Page((tmp_path / "r.html").read_text(encoding="utf-8")).text


def test_relativities_and_held_out_rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    members = bt.datasets.load("rand_health")[::8].replace({"poor": LABEL})
    members[members.year == 1].to_csv("past.csv", index=False)
    later = members[members.year == 2]
    later.assign(health=later.health.replace("fair", "unknown")).to_csv("later.csv", index=False)
    arguments = ["visits ~ health + age + offset(log(exposure))", "past.csv", "--family", "poisson"]
    program(["fit", *arguments, "--report", "r.html", "--holdout", "later.csv"], standalone_mode=False)
    page, m = Page((tmp_path / "r.html").read_text(encoding="utf-8")), bt.glm(*arguments[:2], "poisson")
    known = later[later.health != "fair"]
    shown = (f"{m.rating_table().base_rate:.6g}", f"{m.lift(known).attrs['gini']:.3g}", f"Rows{len(known)}")
    assert all(each in page.text for each in ("Relativities", "Held-out data", LABEL, *shown))
    assert (page.tags.count("img"), page.tags.count("script")) == (5, 0)
    with pytest.raises(bt.BattenError, match="`visits`"):
        m.report("r.html", later.drop(columns="visits"))
