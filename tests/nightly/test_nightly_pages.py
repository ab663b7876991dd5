import pytest
from nightly.made_up import cell, write_run
from report.browser import CHROMIUM, Browser
from support.runner import benchrun

HOSTILE = "</script><img src=x onerror=alert(1)>"


@pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium")
def test_both_pages_draw_their_charts_and_keep_labels_as_text(tmp_path):
    for day in range(1, 7):
        cells = [cell(1, 2e-3 if day > 3 else 1e-3, impl=HOSTILE, seed=day), cell(2, seed=day)]
        write_run(tmp_path / f"{day}", cells, day=day, torch=f"{HOSTILE}{day}")
    benchrun("compare", tmp_path / "1", tmp_path / "6", "--output", tmp_path / "compare.html")
    benchrun("history", tmp_path, "--output", tmp_path / "history.html")
    charts = "Object.keys(Chart.instances).length"
    with Browser() as browser:
        for name in ("compare.html", "history.html"):
            browser.open(tmp_path / name)
            text = browser.evaluate("document.body.innerText")
            assert "1 cell got worse" in text
            assert HOSTILE in text
            assert browser.evaluate("document.images.length") == 0
            assert browser.evaluate(charts) == 1
            browser.evaluate(
                "var row = [...document.querySelectorAll('tbody tr')].at(-1);"
                "row.scrollIntoView(); row.click()"
            )
            browser.settle()
            assert browser.evaluate(charts) == 2
        assert not browser.errors
