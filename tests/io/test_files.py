"""Tests finding pictures, atomic writes and the escaping of CSV cells."""

import errno

import pytest

from jcxr.io.files import atomic_path, find_pictures, picture_id
from jcxr.io.tables import write_table


def test_only_a_known_extension_is_cut():
    assert picture_id("a/b.c.JPEG") == "a/b.c"
    assert picture_id("1.2.840.10008") == "1.2.840.10008"


def test_side_files_and_link_loops_are_passed_over(tmp_path):
    (tmp_path / "sub").mkdir()
    for name in ("b.png", "sub/1.2.3", ".DS_Store", "._b.png", "Thumbs.db", "DICOMDIR", "a.txt"):
        (tmp_path / name).touch()
    (tmp_path / "sub" / "up").symlink_to(tmp_path)
    assert find_pictures(tmp_path) == ["b.png", "sub/1.2.3"]


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "kept"
    path.write_text("old")
    with pytest.raises(OSError, match="kept"), atomic_path(path) as temporary:
        temporary.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert [p.read_text() for p in tmp_path.iterdir()] == ["old"]


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    rows = [
        {"id": "=1+1", "x": -0.5},
        {"id": "-1", "x": "-1+A1"},
        {"id": 'a,"b"', "x": float("nan")},
    ]
    write_table(tmp_path / "t.csv", ["id", "x"], rows)
    assert (tmp_path / "t.csv").read_text() == 'id,x\n\'=1+1,-0.5\n-1,\'-1+A1\n"a,""b""",\n'
