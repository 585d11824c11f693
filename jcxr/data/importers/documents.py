"""Finds and reads the files in which labelling tools keep their annotations."""

import collections
import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jcxr.data.importers.films import Films
from jcxr.data.importers.items import ImportRequest, Shape
from jcxr.errors import InputError


def find_documents(folder: Path, extension: str) -> list[Path]:
    """Lists the files below `folder` that end in `extension`, less hidden ones."""
    found = [path for path in folder.rglob("*") if path.suffix.lower() == extension]
    return [
        path
        for path in sorted(found)
        if not any(part.startswith(".") for part in path.relative_to(folder).parts)
    ]


def locate(request: ImportRequest, extension: str) -> tuple[Path, Films]:
    """Finds a source's one file of annotations, and the films that it is of."""
    path = request.source
    if not path.exists():
        raise InputError(f"There is no file {path}. Check the path.")
    if path.is_dir():
        found = find_documents(path, extension)
        if len(found) != 1:
            kind = extension[1:].upper()
            raise InputError(f"{path} holds {len(found)} {kind} files. Give one of them as SOURCE.")
        path = found[0]
    return path, films_near(request)


def films_near(request: ImportRequest) -> Films:
    """Lists the films in `--images`, or else in or beside the source's own folder."""
    folder = request.source if request.source.is_dir() else request.source.parent
    beside = [p for p in (folder / "images", folder.absolute().parent / "images") if p.is_dir()]
    in_own_folder = folder.name.lower() == "annotations" or folder / "images" in beside
    return Films(request.images or (beside[0] if beside and in_own_folder else folder))


def read_json(path: Path) -> Any:
    """Parses a JSON file. A key that is given twice is refused, as one value would be lost."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        content = dict(pairs)
        if len(content) < len(pairs):
            key = collections.Counter(key for key, _ in pairs).most_common(1)[0][0]
            raise InputError(f"{path} gives the key {key!r} twice in one object. Keep one.")
        return content

    try:
        return json.loads(path.read_bytes(), object_pairs_hook=without_repeats)
    except ValueError as error:
        raise InputError(f"{path} is not JSON ({error}). Export it again.") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply for annotations. Export it again.") from None
    except FileNotFoundError:
        raise InputError(f"There is no file {path}. Check the path.") from None


@contextlib.contextmanager
def understanding(path: Path, kind: str) -> Iterator[None]:
    """Turns the errors of content that is not laid out as `kind` into an `InputError`."""
    try:
        yield
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path} cannot be read as {kind} ({cause}). Export it again.") from None


def check_annotated_size(height: Any, width: Any, shape: Shape) -> None:
    """Refuses a film that is not of the size that its annotations state, if they state one."""
    size = float(height or shape[0]), float(width or shape[1])
    if size != shape:
        raise InputError(
            f"It is {shape[1]}x{shape[0]}, but was annotated at {size[1]:g}x{size[0]:g}. "
            "Give the pictures that were annotated as --images."
        )
