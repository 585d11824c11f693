"""What every importer is given, and what it gives."""

import collections
import dataclasses
import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from jcxr.errors import InputError
from jcxr.io.files import find_pictures, picture_id, require_folder

Shape = tuple[int, ...]
# Masks under the source's own labels. One label may have several.
Drawn = Iterable[tuple[str, np.ndarray]]


@dataclasses.dataclass(frozen=True)
class Request:
    """The flags of `jcxr import`.

    Attributes:
        images: where the films are, if not in `source`.
        labels: `OLD=NEW` pairs.
        test_fold: of a layout that comes in folds.
    """

    source: Path
    images: Path | None = None
    labels: Sequence[str] = ()
    test_fold: int = 2


@dataclasses.dataclass(frozen=True)
class Item:
    """One film.

    Attributes:
        draw: gives its masks from the film's shape, or raises `InputError`.
        columns: its cells of `cases.csv`.
        checked: labels that its annotator looked for, so that a missing one means "absent".
    """

    id: str
    image: Path
    draw: Callable[[Shape], Drawn]
    columns: Mapping[str, object] = dataclasses.field(default_factory=dict)
    checked: Sequence[str] = ()


@dataclasses.dataclass
class Listing:
    """All that a source holds.

    Attributes:
        failures: entries that could not be matched with a film.
        published: whether sides may be told by their places, as copies of public sets differ.
    """

    items: list[Item] = dataclasses.field(default_factory=list)
    failures: list[str] = dataclasses.field(default_factory=list)
    published: bool = False


class Films:
    """The films below a folder, to be found by the names that annotations give them."""

    def __init__(self, folder: Path, skip: Callable[[Path], bool] = lambda path: False) -> None:
        require_folder(folder)
        self.folder = folder
        self.paths = [path for name in find_pictures(folder) if not skip(path := folder / name)]
        self._by_stem = collections.defaultdict(list)
        for path in self.paths:
            self._by_stem[picture_id(path.name).casefold()].append(path)
        self._top = os.path.commonpath([path.parent for path in self.paths] or [folder])

    def id(self, path: Path) -> str:
        return picture_id(Path(os.path.relpath(path, self._top)).as_posix())

    def find(self, name: str) -> Path:
        """Of the films that `name` may mean, the one whose path ends most like it."""
        wanted = PurePosixPath(name.replace("\\", "/").casefold())

        def likeness(path: Path) -> tuple[int, bool]:
            folders = zip(path.parent.parts[::-1], wanted.parent.parts[::-1], strict=False)
            alike = [ours.casefold() == theirs for ours, theirs in folders]
            return [*alike, False].index(False), path.name.casefold() == wanted.name

        found = sorted(self._by_stem.get(picture_id(wanted.name), ()), key=likeness)
        if not found:
            raise InputError(f"There is no film {name} in {self.folder}. Add it, or give --images.")
        if found[1:] and likeness(found[-1]) == likeness(found[-2]):
            raise InputError(f"{name} may be {found[-2]} or {found[-1]}. Give --images.")
        return found[-1]

    def match(
        self, drawers: Iterable[tuple[str, Callable[[Shape], Drawn]]], checked: Sequence[str] = ()
    ) -> Listing:
        """An item for each pair of a film's name and what draws its masks."""
        listing = Listing()
        for name, draw in drawers:
            try:
                path = self.find(name)
                listing.items.append(Item(self.id(path), path, draw, checked=checked))
            except InputError as error:
                listing.failures.append(str(error))
        return listing


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is not JSON ({error}). Export it again.") from None
    except FileNotFoundError:
        raise InputError(f"There is no file {path}. Check the path.") from None
