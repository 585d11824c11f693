import json
import subprocess
import sys

import pytest

from jcxr.runtime import user_cache

PREDICT = """
import json, sys
from jcxr.cli import main
assert main(["predict", *sys.argv[1:]]) == 0
print(json.dumps([name for name in ("jax", "flax", "scipy") if name in sys.modules]))
"""


def test_an_entry_serves_until_it_is_damaged_or_the_code_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert user_cache.cached_bytes("a", lambda: b"1") == b"1"
    assert user_cache.cached_bytes("a", lambda: b"2") == b"1"
    (entry,) = tmp_path.glob("jcxr/traced/*")
    entry.write_bytes(entry.read_bytes()[:-1])
    assert user_cache.cached_bytes("a", lambda: b"3") == b"3"
    assert user_cache.cached_bytes("b", lambda: b"4") == b"4"
    monkeypatch.setattr(user_cache, "_code_digest", lambda: "upgraded")
    assert user_cache.cached_bytes("a", lambda: b"5") == b"5"


def test_a_cache_that_cannot_be_made_costs_only_time(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    assert [user_cache.cached_bytes("a", lambda x=x: x) for x in (b"1", b"2")] == [b"1", b"2"]


@pytest.mark.parametrize(("model", "needed"), [("default", ["jax"]), ("unsupervised", ["scipy"])])
def test_a_second_prediction_imports_only_what_it_needs(model, needed, phantoms, tmp_path):
    film = phantoms / "images/synthetic_0000.png"
    for out in (tmp_path / "a", tmp_path / "b"):
        words = [sys.executable, "-c", PREDICT, film, "--model", model, "--out", out]
        imported = json.loads(subprocess.check_output(words).splitlines()[-1])
    assert imported == needed
    assert (tmp_path / "a/results.csv").read_bytes() == (tmp_path / "b/results.csv").read_bytes()
