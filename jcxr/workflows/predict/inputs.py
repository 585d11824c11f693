"""Finds the films that a user points `predict` at, each with an id of its own and any view."""

import collections
import contextlib
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from jcxr.data.cases_table import CasesTable, find_table
from jcxr.errors import InputError, refuse_faults
from jcxr.io.files import digest_of, find_pictures, picture_id
from jcxr.io.own_folders import is_written_by_jcxr
from jcxr.io.patient_names import is_placeholder


class Listed(NamedTuple):
    """Holds the view of a film that a `cases.csv` lists, and a digest of its patient there."""

    view: str = ""
    patient: str = ""


def is_dicomdir(path: Path) -> bool:
    """Says whether `path` is the index of a DICOM disc or export."""
    return path.name.upper() == "DICOMDIR" and path.is_file()


def find_inputs(paths: Sequence[Path]) -> dict[str, str]:
    """Lists absolute paths by id. An id is the path below the given folder, less its extension.

    Files that would share an id keep their extensions, and then get `~2`, `~3` and so on.
    """
    names: dict[str, str] = {}
    for path in paths:
        if not path.exists():
            raise InputError(f"There is no file or folder {path}. Check the path.")
        if path.is_dir():
            for name in find_pictures(path, _holds_no_films):
                names.setdefault(os.path.abspath(path / name), name)
        elif is_dicomdir(path):
            from jcxr.io.dicom.directory import list_directory  # Others need not wait for pydicom.

            for name in list_directory(path):
                names.setdefault(os.path.abspath(path.parent / name), name)
        else:
            names.setdefault(os.path.abspath(path), path.name)
    if not names:
        raise InputError(f"There are no films in {', '.join(map(str, paths))}. Check the path.")
    # Letter case is ignored, as on many file systems.
    wanted = collections.Counter(picture_id(name).casefold() for name in names.values())
    uses = collections.Counter[str]()
    inputs = {}
    for file, name in names.items():
        stem = picture_id(name) if wanted[picture_id(name).casefold()] == 1 else name
        unique = stem
        while uses[unique.casefold()]:
            uses[stem.casefold()] += 1
            unique = f"{stem}~{uses[stem.casefold()]}"
        uses[unique.casefold()] += 1
        inputs[unique] = file
    return inputs


def listed_facts(paths: Sequence[Path], files: Iterable[str]) -> dict[str, Listed]:
    """Reads the views and patients of `files` from their `listed_rows`. The nearest table wins."""
    facts = {}
    for file, rows in listed_rows(paths, files).items():
        found = Listed()
        for table, line in rows:
            found = found._replace(view=table.view_of(table.rows[line]) or found.view)
            if not is_placeholder(name := table.patient_of(line)):
                # Two tables may give one name to two people.
                found = found._replace(patient=digest_of((str(table.path), name.casefold())))
        facts[file] = found
    return facts


def listed_rows(
    paths: Sequence[Path], files: Iterable[str]
) -> dict[str, list[tuple[CasesTable, int]]]:
    """Finds the line of each of `files` in the `cases.csv` of each folder above it, from the top.

    Args:
        paths: as the user gave them. A table further up that cannot be used, or that names none
            of the films, is taken to be about something else, unless it is their data set's.

    Raises:
        InputError: if a table of the films cannot be used.
    """
    files_in = collections.defaultdict(list)
    for file in files:
        files_in[os.path.dirname(file)].append(file)
    files_below = collections.defaultdict[Path, list[str]](list)
    for parent, some in files_in.items():
        for folder in (Path(parent), *Path(parent).parents):
            files_below[folder] += some
    given = {Path(os.path.abspath(path if path.is_dir() else path.parent)) for path in paths}
    listed = collections.defaultdict(list)
    for folder in sorted(files_below, key=lambda folder: len(folder.parts)):
        is_dataset = folder / "images" in files_below
        is_theirs = is_dataset or not given.isdisjoint((folder, *folder.parents))
        ignored = (PermissionError,) if is_theirs else (PermissionError, InputError)
        with contextlib.suppress(*ignored):
            if path := find_table(folder):
                are_all_images = files_below.get(folder / "images") == files_below[folder]
                root = folder / "images" if are_all_images else folder
                table = CasesTable(path)
                for file, line in _lines(table, root, files_below[root], is_theirs).items():
                    listed[file].append((table, line))
    return listed


def _lines(table: CasesTable, root: Path, files: Sequence[str], is_theirs: bool) -> dict[str, int]:
    """Matches `files` below `root` to the lines of `table`."""
    ids = {file: picture_id(Path(file).relative_to(root).as_posix()) for file in files}
    faults: list[str] = []
    films = set(ids.values())
    lines = table.match(films, faults)
    is_exact = len(lines) == len(films) and all(
        picture_id(table.ids[line]) == film for film, line in lines.items()
    )
    if not is_exact and (lines or is_theirs):  # The rows may be meant for other films in `root`.
        all_films = {*map(picture_id, find_pictures(root, _holds_no_films)), *films}
        faults = []
        lines = table.match(all_films, faults)
        if not films <= lines.keys():
            faults += table.mismatch(sorted(films), lines)
    refuse_faults(faults[:1])
    return {file: lines[film] for file, film in ids.items() if film in lines}


def _holds_no_films(folder: Path) -> bool:
    """Says whether `folder` holds a data set's labels, or jcxr's own outputs."""
    is_labels = folder.name in ("masks", "targets") and (folder.parent / "images").is_dir()
    return is_labels or is_written_by_jcxr(folder)
