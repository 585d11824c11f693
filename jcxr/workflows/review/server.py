"""Serves the review page and one folder's films, to this machine's own browser alone.

Every address starts with a secret token. The Host header must name the loopback address, so that
no other site can reach the server by pointing its own name there. Any Origin must be the page's.
"""

import errno
import secrets
from pathlib import Path

import flask
from werkzeug.exceptions import HTTPException

from jcxr.errors import JcxrError
from jcxr.workflows.review.desk import Desk, Outdated

HOST = "127.0.0.1"

_PAGE = Path(__file__).with_name("page")
_MAX_REQUEST_BYTES = 64_000_000
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def make_app(desk: Desk, token: str) -> flask.Flask:
    """Returns the application that serves `desk` below `/<token>/`."""
    app = flask.Flask(__name__, static_folder=_PAGE, static_url_path=f"/{token}/page")
    app.config["MAX_CONTENT_LENGTH"] = _MAX_REQUEST_BYTES
    app.json.sort_keys = False  # type: ignore[attr-defined]

    @app.before_request
    def guard() -> flask.Response | None:
        request = flask.request
        host = request.headers.get("Host", "")
        is_own = request.headers.get("Origin", f"http://{host}") == f"http://{host}"
        if not is_own or host.partition(":")[0] not in (HOST, "localhost"):
            return _message(403, "This server answers only its own page, on this machine.")
        given = request.path.removeprefix("/").partition("/")[0]
        if not secrets.compare_digest(given.encode(), token.encode()):
            return _message(
                403, "The token in this address is wrong. Open the one that `jcxr review` printed."
            )
        return None

    @app.after_request
    def add_headers(response: flask.Response) -> flask.Response:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(Exception)
    def explain(error: Exception) -> flask.Response | HTTPException:
        if isinstance(error, HTTPException):
            return error
        if isinstance(error, JcxrError):
            return _message(409 if isinstance(error, Outdated) else 422, str(error))
        if isinstance(error, OSError):
            is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
            advice = "Free some disk space" if is_full else "Check the folder and its permissions"
            return _message(507, f"Not saved: {error.strerror}. {advice}, and try again.")
        return _message(400, f"The request was not understood ({type(error).__name__}).")

    films = f"/{token}/films/<key>"
    routes = {
        ("GET", f"/{token}/"): lambda: app.send_static_file("index.html"),
        ("GET", f"/{token}/queue"): desk.queue,
        ("GET", films): desk.film,
        ("GET", f"{films}/pixels"): lambda key: flask.Response(
            desk.pixels(key), mimetype="application/octet-stream"
        ),
        ("POST", f"{films}/measure"): lambda key: desk.measure(key, flask.request.get_json()),
        ("POST", f"{films}/decision"): lambda key: desk.decide(key, flask.request.get_json()),
    }
    for (method, rule), view in routes.items():
        app.add_url_rule(rule, rule, view, methods=[method])  # type: ignore[arg-type]
    return app


def _message(status: int, text: str) -> flask.Response:
    return flask.Response(text.encode(errors="backslashreplace"), status, mimetype="text/plain")
