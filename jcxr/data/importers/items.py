"""What every importer is given, and what it gives."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jcxr.data.importers.films import Films, are_uploads
from jcxr.errors import InputError
from jcxr.imaging.kinds import Kinds

Shape = tuple[int, ...]
# Masks under the source's own labels. One label may have several.
Drawn = Iterable[tuple[str, np.ndarray]]


@dataclasses.dataclass(frozen=True)
class ImportRequest:
    """The flags of `jcxr import`.

    Attributes:
        images: where the films are, if not in `source`.
        labels: `OLD=NEW` pairs.
        test_fold: of a layout that comes in folds.
        orientation: how NIfTI and NRRD files store their pixels; None to find that out.
        kinds: those that are declared for the new data set.
    """

    source: Path
    images: Path | None = None
    labels: Sequence[str] = ()
    test_fold: int = 2
    orientation: str | None = None
    kinds: Kinds = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Item:
    """One film.

    Attributes:
        draw: gives its masks from the film's shape, or raises `InputError`.
        columns: its cells of `cases.csv`.
        checked: labels that its annotator looked for, so that a missing one means "absent".
        convert: gives its pixels (H, W), if `image` is of a kind that no data set can hold.
    """

    id: str
    image: Path
    draw: Callable[[Shape], Drawn]
    columns: Mapping[str, object] = dataclasses.field(default_factory=dict)
    checked: Sequence[str] = ()
    convert: Callable[[], np.ndarray] | None = None


class Annotation(NamedTuple):
    """Holds an item's `draw` and `checked`, while its film is known only by a name."""

    film: str
    draw: Callable[[Shape], Drawn]
    checked: Sequence[str]


@dataclasses.dataclass
class Listing:
    """All that a source holds.

    Attributes:
        failures: entries that could not be matched with a film.
        published: whether sides may be told by their places, as copies of public sets differ.
        notes: what the user should know of entries that did not fail. `Item.draw` may add some.
    """

    items: list[Item] = dataclasses.field(default_factory=list)
    failures: list[str] = dataclasses.field(default_factory=list)
    published: bool = False
    notes: list[str] = dataclasses.field(default_factory=list)

    def match(self, films: Films, annotations: Sequence[Annotation]) -> None:
        """Adds an item for each of `annotations`, or a failure if its film cannot be told."""
        among_uploads = are_uploads(annotation.film for annotation in annotations)
        for name, draw, checked in annotations:
            try:
                path = films.find(name, among_uploads=among_uploads)
                self.items.append(Item(films.id(path), path, draw, checked=checked))
            except InputError as error:
                self.failures.append(str(error))
