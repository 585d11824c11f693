"""Tests that commands lock their folders, and replace only their own unchanged files."""

import os
import signal
import subprocess
import sys

import pytest

from jcxr import InputError
from jcxr.io.new_folder import new_folder
from jcxr.io.output_folder import OutputFolder
from tests.support import until


def test_a_later_job_replaces_and_deletes_what_is_unchanged_even_in_a_copy(tmp_path):
    OutputFolder(tmp_path / "out").write({"a/one": "1", "two": "2"})
    copy = (tmp_path / "out").rename(tmp_path / "moved")
    os.utime(copy / "two", (0, 0))
    later = OutputFolder(copy)
    assert later.offer("a/one", b"new")
    later.remove("two")
    assert ((copy / "a/one").read_text(), (copy / "two").exists()) == ("new", False)


@pytest.mark.parametrize("how", ["edited", "added", "another of jcxr's", "a link", "a folder"])
def test_any_other_file_stays(how, tmp_path):
    OutputFolder(tmp_path).write({"edited": "1", "another of jcxr's": "2", "third": "3"})
    path = tmp_path / how
    if how == "a link":
        path.symlink_to("nowhere")
    elif how == "a folder":
        path.mkdir()
    else:
        path.write_text("3")
        os.utime(path, (0, 0))
    before, later = os.lstat(path), OutputFolder(tmp_path)
    later.remove(how)
    assert not later.offer(how, b"new")
    with pytest.raises(InputError, match="was changed, or is not jcxr's"):
        later.write({"third": "new", how: "new"})
    assert os.lstat(path)[:2] == before[:2]
    assert (tmp_path / "third").read_text() == "3"


def test_a_file_that_is_only_presumed_ours_is_set_aside(tmp_path):
    (tmp_path / "a.csv").write_text("old")
    (tmp_path / "a.earlier.csv").write_text("older")
    OutputFolder(tmp_path).adopt(["a.csv"], known=False)
    for text in ("new", "newer"):
        OutputFolder(tmp_path).write({"a.csv": text})
    contents = {path.name: path.read_text() for path in tmp_path.glob("*.csv")}
    assert contents == {"a.csv": "newer", "a.earlier.csv": "older", "a.earlier1.csv": "old"}


def test_a_ledger_that_was_cut_short_still_serves(tmp_path):
    OutputFolder(tmp_path).write({"a": "1"})
    with next(tmp_path.glob(".jcxr/written-*")).open("a") as ledger:
        ledger.write('["b", "12')
    assert not OutputFolder(tmp_path).is_foreign("a")


@pytest.mark.parametrize(
    ("first", "second", "shared"),
    [
        ((), (), False),
        (("job", "0"), (), False),
        ((), ("job", "0"), False),
        (("job", "0"), ("job", "0"), False),
        (("job", "0"), ("other", "1"), False),
        (("job", "0"), ("job", "1"), True),
    ],
)
def test_only_other_parts_of_one_job_share_a_folder(first, second, shared, tmp_path):
    def is_admitted():
        try:
            with OutputFolder(tmp_path).claimed(*second):
                return True
        except InputError:
            return False

    with OutputFolder(tmp_path).claimed(*first):
        assert is_admitted() == shared
    assert is_admitted()


_HOLD = """
import pathlib, sys, time
from jcxr.io.new_folder import new_folder
from jcxr.io.output_folder import OutputFolder
root = pathlib.Path(sys.argv[1])
with OutputFolder(root / "out").claimed(), new_folder(root / "sets/new") as draft:
    (draft / "film.png").touch()
    time.sleep(200)
"""


def test_a_killed_job_leaves_no_draft_and_no_lock(tmp_path):
    with subprocess.Popen([sys.executable, "-c", _HOLD, tmp_path]) as job:
        try:
            until(lambda: list(tmp_path.glob("sets/*/draft/film.png")))
            with pytest.raises(InputError, match="Another"), new_folder(tmp_path / "sets/new"):
                pass
        finally:
            job.send_signal(signal.SIGKILL)
    until(lambda: not os.listdir(tmp_path / "sets"))
    with OutputFolder(tmp_path / "out").claimed(), new_folder(tmp_path / "sets/new") as draft:
        (draft / "film.png").touch()
    assert os.listdir(tmp_path / "sets") == ["new"]
