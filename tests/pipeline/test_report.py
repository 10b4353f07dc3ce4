import json
import re
import subprocess
import sys
import warnings

import pytest
from markupsafe import escape
from sklearn.linear_model import LogisticRegression

from sparsefx.components import load_matrix
from sparsefx.pipeline import evaluate, export_model
from sparsefx.pipeline.report.page import StepTime, render_report
from sparsefx.pipeline.report.plots import histogram
from sparsefx.schemas.manifest import Manifest
from sparsefx.schemas.record import from_json
from tests.pipeline.browser import CHROMIUM, launch
from tests.pipeline.hostile import IMAGE, LABEL, SCRIPT


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not CHROMIUM:
        pytest.skip("no Chromium is installed; on Debian, `apt-get install chromium`")
    with launch(tmp_path_factory.mktemp("profile")) as browser:
        yield browser


def test_hostile_text_stays_text(browser, hostile):
    browser.open(hostile / "out" / "report.html")
    text = browser.evaluate("document.body.textContent")
    for given in (IMAGE, SCRIPT, LABEL, "{{7*7}}", r"\x1b[2J", r"\u202e"):
        assert given in text
    assert all(character.isprintable() or character == "\n" for character in text)
    assert browser.evaluate("document.title") == "sparsefx report"
    assert (
        browser.evaluate("document.querySelectorAll('script, img, a, link, h3 b, [src], [href]').length") == 0
    )


def test_nothing_is_requested_and_the_policy_would_block_it(browser, hostile, tmp_path):
    page = hostile / "out" / "report.html"
    browser.open(page)
    assert [e["request"]["url"] for e in browser.events("Network.requestWillBeSent")] == [page.as_uri()]

    (tmp_path / "unescaped.html").write_text(page.read_text().replace("<main>", f"<main>{IMAGE}{SCRIPT}"))
    browser.open(tmp_path / "unescaped.html")
    assert browser.evaluate("document.title") == "sparsefx report"
    assert {event.get("blockedReason") for event in browser.events("Network.loadingFailed")} == {"csp"}


@pytest.mark.parametrize("width", [320, 400, 760, 1400])
@pytest.mark.parametrize("folder", ["out", "applied"])
def test_nothing_scrolls_sideways(browser, hostile, folder, width):
    browser.open(hostile / folder / "report.html", width)
    too_wide = (
        "[...document.querySelectorAll('html, .scroll')].filter(e => e.scrollWidth > e.clientWidth).length"
    )
    assert browser.evaluate("innerWidth") == width
    assert browser.evaluate(too_wide) == 0


def test_colours_follow_the_scheme(browser, hostile):
    def brightness(key):
        return sum(browser.evaluate(rf"getComputedStyle(document.body).{key}.match(/\d+/g).map(Number)"))

    for scheme, sign in (("light", 1), ("dark", -1)):
        browser.open(hostile / "out" / "report.html", scheme=scheme)
        assert sign * (brightness("backgroundColor") - brightness("color")) > 500


def test_concerns_stand_first_and_the_steps_are_listed(hostile):
    page = (hostile / "out" / "report.html").read_text()
    top = page[: page.index('id="splits"')]
    for topic in ("Empty rows", "Unseen labels", "Unseen categories", "Drift", "Warning"):
        assert f"<b>{topic}</b>" in top
    assert all(f">{step}<" in page for step in ("ExampleGen", "SpecGen", "Transform"))
    assert page.count("<svg") == 2


def test_an_applied_folder_stands_beside_the_fitted_train(hostile):
    page = (hostile / "applied" / "report.html").read_text()
    assert "120 rows in apply" in page and "(fitted)" in page and "were not looked for" not in page
    assert str(escape(SCRIPT)) in page


def test_episodes_and_means_are_shown(hostile):
    manifest = json.loads((hostile / "out" / "manifest.json").read_text())
    episodes = {"rows": 6001, "tasks": 77, "shards": [], "left_out": {"count": 0, "names": []}}
    traffic = dict.fromkeys(["bytes_before", "bytes_after", "value_bytes_before", "value_bytes_after"], 0)
    manifest["episodes"] = {"splits": {"eval": episodes}}
    manifest["means"] = {"features": [IMAGE], "groups": 4321} | traffic
    page = render_report(from_json(Manifest, manifest), [StepTime("MeanGen", 12.34, cached=True)])
    for shown in ("<td>6,001</td>", "4,321 groups", "<td>12.3</td><td>cached</td>"):
        assert shown in page
    assert IMAGE not in page


@pytest.mark.parametrize(
    "counts", [[[5]], [[0, 0, 9], []], [[1] * 200, [0] * 200], [[3, 2], [1, 1, 1]], [[6, 4]]]
)
def test_a_histogram_has_an_outline_for_each_split(counts):
    svg = histogram("caption", counts, str).svg
    assert svg.count('class="outline') == len(counts) and "nan" not in svg.lower()


def test_rendering_imports_nothing_heavy():
    code = (
        "import sys, sparsefx.pipeline.report.page; print({'apache_beam', 'tensorflow'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_histogram_has_no_more_bins_than_it_can_show():
    from sparsefx.pipeline.report.plots import histogram

    plot = histogram("rows", [[1] * 65_536, [2] * 100], str)
    assert len(plot.svg) < 50_000 and ">0<" in plot.svg


@pytest.fixture(scope="module")
def evaluation(hostile, tmp_path_factory):
    folder, train = tmp_path_factory.mktemp("evaluation"), load_matrix(hostile / "out")
    export_model(LogisticRegression().fit(train.X, train.y), folder / "<i>model", features=train)
    with warnings.catch_warnings(action="ignore"):
        evaluate(folder / "<i>model", hostile / "out", by=["渠道", "a text"], out=folder / "page.html")
    return folder / "page.html"


@pytest.mark.parametrize("width", [320, 1400])
def test_the_evaluation_keeps_hostile_text_as_text_and_fits_the_window(browser, evaluation, width):
    browser.open(evaluation, width)
    text = browser.evaluate("document.body.textContent")
    for given in (IMAGE, SCRIPT, LABEL, "<i>model", r"\x1b[2J", "Confusion matrix", "Calibration"):
        assert given in text
    assert all(character.isprintable() or character == "\n" for character in text)
    assert browser.evaluate("document.querySelectorAll('script, img, a, i, [src], [href]').length") == 0
    assert browser.evaluate("document.documentElement.scrollWidth") <= width


def test_the_confusion_matrix_counts_every_row_under_its_true_class(evaluation):
    rows = re.findall(r"<tr><th scope=\"row\"><small>.*?</tr>", evaluation.read_text())
    counts = [sum(map(int, re.findall(r"<span>(\d+)</span>", row))) for row in rows]
    assert [count for count in counts if count] == [40, 40, 40]
