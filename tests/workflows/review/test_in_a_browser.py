"""Takes an archive through review in a real browser, and on to a better model."""

import contextlib
import re
import signal
import subprocess
import sys

import pytest
from playwright.sync_api import expect, sync_playwright

from jcxr.io.masks import read_mask
from tests.support import CHROMIUM, TINY, rows_of

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="no Chromium on PATH")


@contextlib.contextmanager
def serving(results):
    """Runs `jcxr review`, and gives its process and its address."""
    words = [sys.executable, "-c", "from jcxr.cli import start; start()", "review", results]
    with subprocess.Popen([*words, "--no-browser"], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, re.search(r"http://127\.0\.0\.1:\S+", process.stdout.readline())[0]
        finally:
            process.kill()


@pytest.fixture
def page():
    """Gives a page, and fails if it had a fault or asked for anything from another host."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        page, faults, requests = browser.new_page(viewport={"width": 1200, "height": 640}), [], []
        page.on("pageerror", faults.append)
        page.on("request", lambda request: requests.append(request.url))
        expect.set_options(timeout=60_000)
        yield page
        assert not faults
        assert all(url.startswith(("http://127.0.0.1:", "file:", "data:")) for url in requests)
        browser.close()


def press(page, key, reviewed):
    """Presses a key that decides a film, and waits until the next film is shown."""
    page.keyboard.press(key)
    expect(page.locator("#progress")).to_contain_text(f"{reviewed} of 12 reviewed")
    expect(page.locator("body")).to_have_attribute("aria-busy", "false")


def drag(page, *points):
    """Drags the mouse through pixels (x, y) of a 64-pixel film that fits the canvas."""
    frame = page.locator("#film").bounding_box()
    scale = frame["height"] / 64
    for index, (x, y) in enumerate(points):
        page.mouse.move(
            frame["x"] + frame["width"] / 2 + scale * (x - 31.5), scale * (y + 0.5), steps=3
        )
        if not index:
            page.mouse.down()
    page.mouse.up()


def test_from_an_archive_through_review_to_a_comparison(page, predict, run, tmp_path, jcxr_cli):
    before, out, data = (
        predict("--dicom", "--keep-tags=Modality"),
        tmp_path / "out",
        tmp_path / "data",
    )
    ctr = page.locator("#ctr")

    def shown():
        """Returns the film's id, the x and y of its heart's right end, and its two widths."""
        name = page.inner_text("#name")
        heart = read_mask(f"{out}/masks/heart/{name}.png")
        x = heart.any(0).nonzero()[0][-1]
        widths = (int(before[name][f"{each}_width_px"]) for each in ("heart", "chest"))
        return name, int(x), int(heart[:, x].nonzero()[0].mean()), *widths

    with serving(out) as (process, address):
        assert "token in this address is wrong" in page.goto(f"{address[:-2]}/").text()
        page.goto(address)
        expect(ctr).to_contain_text("CTR 0.")
        painted, x, y, heart, chest = shown()
        page.keyboard.press("3")
        page.locator("#brush").fill("2")
        drag(page, (x, y), (x + 3, y))
        for key, added in ((None, 3), ("z", 0), ("y", 3)):
            if key:
                page.keyboard.press(key)
            expect(ctr).to_have_text(f"CTR {(heart + added) / chest:.3f}")
        page.keyboard.press("ArrowRight")
        expect(page.locator("#alert")).to_contain_text("has changes")
        press(page, "a", reviewed=1)

        moved, x, y, heart, chest = shown()
        page.keyboard.press("m")
        drag(page, (x, y), (x - 2, y))
        expect(ctr).to_have_text(f"CTR {(heart - 2) / chest:.3f}")
        press(page, "a", reviewed=2)

        rejected = page.inner_text("#name")
        page.keyboard.press("r")
        page.keyboard.type("<b>rotated</b>")
        press(page, "Enter", reviewed=3)
        process.kill()
        process.wait()
        page.keyboard.press("a")
        expect(page.locator("#alert")).to_contain_text("not answering")

    with serving(out) as (process, address):
        page.goto(address)
        expect(ctr).to_contain_text("CTR 0.")
        pictures = set()
        for keys in ([], ["h"], ["+"]):
            for key in keys:
                page.keyboard.press(key)
            pictures.add(page.locator("#film").screenshot())
        page.keyboard.press("w")
        drag(page, (30, 30), (20, 35))
        assert len({*pictures, page.locator("#film").screenshot()}) == 4
        for count in range(4, 13):
            press(page, "a", reviewed=count)
        page.select_option("#filter", "rejected")
        expect(page.locator("#message")).to_contain_text("rejected this: <b>rotated</b>.")
        process.send_signal(signal.SIGTERM)
        assert "9 accepted, 2 corrected, 1 rejected, 0 to do." in process.stdout.read()
        assert process.wait() == 0

    rows = {row["id"]: row for row in rows_of(out / "results.csv")}
    widths = {
        n: int(rows[n]["heart_width_px"]) - int(before[n]["heart_width_px"])
        for n in (painted, moved)
    }
    assert (widths, rows[rejected]["ctr"]) == ({painted: 3, moved: -2}, "")
    assert predict("--dicom", "--keep-tags=Modality") == rows
    assert len(list(out.glob("dicom/sr/*/*/*"))) == 11

    page.goto((out / "report.html").as_uri())
    assert page.locator(".trends svg").count() == 5
    page.click("th:has-text('CTR')")
    ratios = [cell[:5] for cell in page.locator("#results td:nth-child(3)").all_inner_texts()]
    assert ratios == [*sorted(filter(None, ratios)), ""]
    page.fill("#search", "corrected")
    assert page.locator("#results tbody tr:visible:has-text('DX')").count() == 2

    assert jcxr_cli("import", "reviewed", out, data).status == 0
    tuned, study = tmp_path / "tuned", tmp_path / "study"
    words = "--init", run, "--data", data, "--workdir", tuned, "--config.train.steps=20"
    assert jcxr_cli("train", *TINY, *words).status == 0
    result = jcxr_cli("study", "--model", run, tuned, "--data", data, "--split=all", "--out", study)
    assert result.status == 0 and f"the output of {run} that a person accepted" in result.err
    assert f"output of {tuned}" not in result.err
    for row in rows_of(study / "changed.csv"):
        assert (row["arm"], row["against"]) == (str(tuned), str(run)) and row["before"] != row[
            "after"
        ]
    assert (study / "table.md").read_text().startswith("| arm | structure |")
    assert (study / "table.tex").read_text().endswith("\\end{tabular}\n")
