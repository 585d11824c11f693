import pytest
from playwright.sync_api import sync_playwright

from tests.support import CHROMIUM, chest, picture, save, save_masks, summary_of

MARKUP = '<img src=x onerror=alert(1)> & "$x^$"'

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="no Chromium on PATH")


@pytest.fixture
def show():
    """Opens a report offline, and fails if it asks for anything else or shows a broken picture."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)

        def open_report(folder):
            page, requests, errors = browser.new_page(offline=True), [], []
            page.on("request", lambda request: requests.append(request.url))
            page.on("console", lambda message: errors.append(message.text))
            page.goto((folder / "report.html").as_uri())
            assert ([url for url in requests if not url.startswith("data:")], errors) == (
                [page.url],
                [],
            )
            assert page.evaluate("[...document.images].every(image => image.naturalWidth > 100)")
            assert page.inner_text("body").count("not a medical device") == 1
            return page

        yield open_report
        browser.close()


def test_training_report(show, run):
    page = show(run)
    dice = summary_of(run)["structures"]["heart"]["dice"]["mean"]
    assert f"{dice:.4f} [" in page.locator(".overview tr", has_text="heart").inner_text()
    for title in ("Loss curves", "Validation Dice curves", "Bland-Altman plot"):
        assert page.get_by_alt_text(title).is_visible()
    assert page.get_by_text("Worst 1:").count() == page.get_by_text("Best 1:").count() == 5
    assert "synthetic" in page.inner_text(".notice")
    assert not page.is_visible("#cases")
    page.click("text=Scores, worst first")
    assert page.locator("#cases tr:visible").count() == 1 + 16
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_users_text_stays_text(show, run, tmp_path, jcxr_cli):
    save(tmp_path / "images" / f"{MARKUP}.png", picture(0))
    save_masks(tmp_path, MARKUP, chest())
    jcxr_cli("score", tmp_path, tmp_path, "--by=dataset", "--out", tmp_path / "scored")
    assert MARKUP in show(tmp_path / "scored").inner_text("body")
    jcxr_cli("predict", tmp_path / "images", "--model", run, "--out", tmp_path / "predicted")
    assert show(tmp_path / "predicted").inner_text("#results td") == MARKUP
