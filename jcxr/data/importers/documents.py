"""Finds and reads the files in which labelling tools keep their annotations."""

import collections
import contextlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from jcxr.data.importers.films import FilmFinder
from jcxr.data.importers.items import ImportRequest, Shape
from jcxr.errors import InputError

JsonObject = Mapping[str, Any]


def find_documents(folder: Path, extension: str) -> list[Path]:
    """Lists the files below `folder` that end in `extension`, sorted and without hidden ones."""

    def is_hidden(path: Path) -> bool:
        return any(part.startswith(".") for part in path.relative_to(folder).parts)

    paths = [path for path in folder.rglob("*") if path.suffix.lower() == extension]
    return [path for path in sorted(paths) if not is_hidden(path)]


def find_only_document(source: Path, extension: str) -> Path:
    """Returns `source` if it is a file, or else the one file below it that ends in `extension`.

    Raises:
        InputError: if `source` does not exist, or is a folder with no such file or with several.
    """
    if not source.exists():
        raise InputError(f"There is no file {source}. Check the path.")
    if not source.is_dir():
        return source
    paths = find_documents(source, extension)
    if len(paths) != 1:
        kind = extension[1:].upper()
        raise InputError(f"{source} holds {len(paths)} {kind} files. Give one of them as SOURCE.")
    return paths[0]


def find_films(request: ImportRequest) -> FilmFinder:
    """Indexes the films that a source's annotations may be of.

    They are in the first of these that applies: `--images`; `images/` in the source's folder;
    `images/` beside that folder, if it is called `annotations`; the source's folder itself.
    """
    if request.images:
        return FilmFinder(request.images)
    folder = request.source if request.source.is_dir() else request.source.parent
    if (folder / "images").is_dir():
        return FilmFinder(folder / "images")
    beside = folder.absolute().parent / "images"
    if folder.name.lower() == "annotations" and beside.is_dir():
        return FilmFinder(beside)
    return FilmFinder(folder)


def read_json(path: Path) -> Any:
    """Parses a JSON file.

    Raises:
        InputError: if it is missing, is not JSON, or is nested too deeply; or if one object gives
            a key twice, since one of the values would be lost.
    """

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        content = dict(pairs)
        if len(content) < len(pairs):
            key_counts = collections.Counter(key for key, _ in pairs)
            repeated, _ = key_counts.most_common(1)[0]
            raise InputError(f"{path} gives the key {repeated!r} twice in one object. Keep one.")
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
def report_malformed(path: Path, format_name: str) -> Iterator[None]:
    """Turns the errors that malformed content causes in the block into an `InputError`.

    Args:
        path: the file whose content the block reads.
        format_name: what the file should hold, such as "COCO annotations".
    """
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
        raise InputError(
            f"{path} cannot be read as {format_name} ({cause}). Export it again."
        ) from None


def check_annotated_size(height: Any, width: Any, shape: Shape) -> None:
    """Refuses a film that is not of the size that its annotations state, if they state one.

    Args:
        height: the stated height in pixels, as a number or as text; None or 0 if there is none.
        width: the stated width, in the same forms.
        shape: the film's (H, W).
    """
    stated_height = float(height or shape[0])
    stated_width = float(width or shape[1])
    if (stated_height, stated_width) != shape:
        raise InputError(
            f"It is {shape[1]}x{shape[0]}, but was annotated at {stated_width:g}x"
            f"{stated_height:g}. Give the pictures that were annotated as --images."
        )
