"""Runs the review page until it is stopped, and then brings the table and the report up to date."""

import collections
import contextlib
import logging
import secrets
import sys
import tempfile
import threading
import webbrowser
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import waitress

from jcxr.errors import InputError
from jcxr.io.output_folder import OutputFolder
from jcxr.workflows.predict import journal, publishing, results_folder, reviews
from jcxr.workflows.review.desk import Desk
from jcxr.workflows.review.server import HOST, make_app

_BUFFER_BYTES = sys.maxsize  # Waitress would put anything larger in a temporary file.


class ReviewResult(NamedTuple):
    """Holds how many films have each decision, and `notes` on what is left to do."""

    counts: dict[str, int]
    notes: list[str]


def review(
    folder: Path, port: int, announce: Callable[[str], None], *, browser: bool
) -> ReviewResult:
    """Serves the results in `folder` until Ctrl-C or a signal.

    Args:
        port: on the loopback address. With 0, any free one is taken.
        announce: is given the page's address once it can be opened.
        browser: whether to open it too.
    """
    out, token = OutputFolder(folder), secrets.token_urlsafe(24)
    app = make_app(Desk(out), token)
    logging.getLogger("waitress").setLevel(logging.ERROR)
    try:
        server = waitress.create_server(
            app, host=HOST, port=port, outbuf_overflow=_BUFFER_BYTES, inbuf_overflow=2**26
        )
    except OSError as error:
        raise InputError(
            f"Port {port} cannot be used ({error.strerror}). Leave out --port."
        ) from None
    address = f"http://{HOST}:{server.effective_port}/{token}/"
    with (
        contextlib.closing(server),
        _opened_in_browser(address) if browser else contextlib.nullcontext(),
        contextlib.suppress(KeyboardInterrupt),
    ):
        announce(address)
        server.run()
    return bring_up_to_date(out)


def bring_up_to_date(out: OutputFolder) -> ReviewResult:
    """Writes a folder's tables and report again, with every decision in them."""
    notes = []
    schema, entries, rows = results_folder.read_batch(out)
    try:
        with results_folder.claim(out.path, schema) as folder:
            schema, entries, rows = results_folder.read_batch(folder)
            pictures = publishing.ReportPictures(out.path, schema.lesions)
            for entry in entries:
                pictures.offer(entry.row, entry.picture)
            if all("status" in row for row in rows):
                notes.append(f"Report: {publishing.publish(folder, schema, rows, pictures).report}")
            else:
                publishing.write_rows(folder, schema, rows)
    except InputError as error:
        notes.append(f"The decisions are saved, but results.csv does not have them yet. {error}")
    if not all(journal.has_outputs(out.path, entry) for entry in entries):
        notes.append(
            "Run `jcxr predict` again, for these films' overlays, crops and DICOM objects."
        )
    films = [entry.row for entry in entries if "film" in entry.row[journal.FACTS]]
    found = collections.Counter(reviews.current_row(out.path, row).get("reviewed") for row in films)
    decisions = reviews.ACCEPTED, reviews.CORRECTED, reviews.REJECTED
    return ReviewResult({each: found[each] for each in decisions} | {"to do": found[None]}, notes)


@contextlib.contextmanager
def _opened_in_browser(address: str) -> Iterator[None]:
    """Opens `address` through a private file, since any user can read a browser's command line."""
    with tempfile.NamedTemporaryFile("w", suffix=".html") as file:
        file.write(f'<meta http-equiv="refresh" content="0; url={address}">')
        file.flush()
        threading.Thread(
            target=webbrowser.open, args=[Path(file.name).as_uri()], daemon=True
        ).start()
        yield
