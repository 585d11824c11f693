"""The films that a user points `predict` at, each with an id of its own."""

import collections
import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

from jcxr.data.folder import list_cases
from jcxr.errors import InputError
from jcxr.io.files import find_pictures, picture_id
from jcxr.io.film import named_view

OUTPUT_FOLDERS = ("masks", "heat", "suppressed", "stages", "overlays", "dicom/seg", "dicom/sr")


def find_inputs(paths: Sequence[Path], out: Path) -> dict[str, str]:
    """Paths by id. An id is the path below the given folder, less a known image extension.

    Files that would share an id keep their extensions, and then get `~2`, `~3` and so on.
    """
    names: dict[str, str] = {}
    for path in paths:
        if not path.exists():
            raise InputError(f"There is no file or folder {path}. Check the path.")
        for name in _films_in(path, out) if path.is_dir() else [path.name]:
            names.setdefault(os.path.abspath(path / name if path.is_dir() else path), name)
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


def listed_views(paths: Sequence[Path]) -> dict[str, str]:
    """Views by file, from the `cases.csv` of any data set among `paths`, or of its `images`."""
    views = {}
    for path in map(Path, map(os.path.abspath, paths)):
        folder = path.parent if path.name == "images" else path
        if (folder / "images").is_dir():
            with contextlib.suppress(InputError):  # Then it is no data set.
                for case in list_cases(folder, faults=[]):
                    views[str(case.image)] = named_view(case.columns.get("view", ""))
    return views


def _films_in(folder: Path, out: Path) -> list[str]:
    """Leaves out what `predict` wrote, and the labels of a data set folder."""
    written = (out.resolve() / name for name in OUTPUT_FOLDERS)
    skipped = [os.path.relpath(path, folder.resolve()).replace(os.sep, "/") for path in written]
    skipped += ["masks", "targets"] if (folder / "images").is_dir() else []
    prefixes = tuple(f"{name}/" for name in skipped)
    return [name for name in find_pictures(folder) if not name.startswith(prefixes)]
