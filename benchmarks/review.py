"""Times the way from an archive through review to a data set, with the peak memory of each step.

    python -m benchmarks.review FILMS --counts 1000 10000

The page is timed in Chromium, from a key's press until the next film is drawn. The reviewer looks
at each film for `--pause` seconds. With `--kind dcm` the films have about 3,000 pixels a side.
"""

import argparse
import os
import re
import shutil
import signal
import statistics
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks.predict.__main__ import JCXR, KINDS, make_films

# Presses a key, and gives the milliseconds until another film has been drawn.
_PRESS = """async (key) => {
  const name = () => document.getElementById("name").textContent;
  const [before, start] = [name(), performance.now()];
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
  do await new Promise(requestAnimationFrame); while (name() === before);
  return performance.now() - start;
}"""


def start(*words: str | Path) -> subprocess.Popen[str]:
    """Starts a command of jcxr's."""
    command = [*JCXR[:-1], *words]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)


def finish(process: subprocess.Popen[str], since: float) -> str:
    """Waits for a command, and returns its seconds and its peak memory as text."""
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, process.args
    return f"{time.perf_counter() - since:.1f} s, {usage.ru_maxrss / 2**20:.2f} GB"


def timed(*words: str | Path) -> str:
    """Runs a command, and returns what `finish` does."""
    since = time.perf_counter()
    return finish(start(*words), since)


def review(results: Path, decisions: int, pause: float) -> dict[str, str]:
    """Reviews some films in a browser, and returns the time of each part by its name."""
    figures = {}
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        since, server = time.perf_counter(), start("review", results, "--no-browser")
        try:
            assert server.stdout
            page.goto(re.findall(r"http\S+", server.stdout.readline())[0])
            page.wait_for_selector("#ctr:has-text('CTR')", timeout=0)
            figures["review, to its first film"] = f"{time.perf_counter() - since:.1f} s"
            for title, key in (("accepting", "a"), ("the next film", "ArrowRight")):
                waits = []
                for _ in range(decisions):
                    time.sleep(pause)
                    waits.append(page.evaluate(_PRESS, key))
                figures[title] = f"{statistics.median(waits):.0f} ms, at most {max(waits):.0f}"
        finally:
            since = time.perf_counter()
            server.send_signal(signal.SIGTERM)
    return figures | {"ending the review": finish(server, since)}


def main(argv: Sequence[str] | None = None) -> None:
    """Prints a line for each number of films and each step."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("films", type=Path, help="a folder of real films")
    parser.add_argument("--counts", type=int, nargs="+", default=[1000, 10_000])
    parser.add_argument("--kind", choices=KINDS, default="png")
    parser.add_argument("--model", default="default")
    parser.add_argument("--decisions", type=int, default=20)
    parser.add_argument("--pause", type=float, default=1)
    args = parser.parse_args(argv)
    for count in args.counts:
        with tempfile.TemporaryDirectory() as scratch:
            films, results, data = (Path(scratch, name) for name in ("films", "results", "data"))
            make_films(sorted(args.films.iterdir()), films, args.kind, count)
            predict = "predict", films, "--model", args.model, "--out", results
            figures = {"predict": timed(*predict), **review(results, args.decisions, args.pause)}
            figures["predict again"] = timed(*predict)
            figures["import reviewed"] = timed("import", "reviewed", results, data)
        for step, figure in figures.items():
            print(f"{count:6} films  {step:26} {figure}", flush=True)


if __name__ == "__main__":
    main()
