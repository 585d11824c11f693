"""Defines the request that every importer takes, and the listing that it returns."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jcxr.data.importers.films import FilmFinder, has_upload_prefix
from jcxr.errors import InputError
from jcxr.imaging.kinds import Kinds

Shape = tuple[int, ...]
# Pairs of a label, as the source spells it, and a boolean mask (H, W). A label may be repeated.
LabelledMasks = Iterable[tuple[str, np.ndarray]]
# Draws one film's masks, given the film's shape.
MaskDrawer = Callable[[Shape], LabelledMasks]


@dataclasses.dataclass(frozen=True)
class ImportRequest:
    """Holds the arguments of `jcxr import` that an importer needs.

    Attributes:
        source: the file or folder to import.
        images: the folder of the films, if they are not in `source`.
        labels: `OLD=NEW` pairs that rename the source's labels.
        test_fold: the fold that becomes the test split, in a layout that comes in folds.
        orientation: how NIfTI and NRRD files store their pixels; None to infer it for each file.
        kinds: the kinds of structure, organ or lesion, that are declared for the new data set.
    """

    source: Path
    images: Path | None = None
    labels: Sequence[str] = ()
    test_fold: int = 2
    orientation: str | None = None
    kinds: Kinds = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class ImportItem:
    """Describes one film to import, and how to draw its masks.

    Attributes:
        id: the film's id in the new data set.
        image: the file that holds the film.
        draw: returns the film's masks, given its shape, or raises `InputError`.
        columns: the film's cells of `cases.csv`.
        checked: the labels that its annotator looked for. One of these with no mask is absent
            from the film, whereas any other is unlabelled.
        convert: returns the film's pixels (H, W), if `image` is of a kind that no data set can
            hold; None if the file can be copied.
    """

    id: str
    image: Path
    draw: MaskDrawer
    columns: Mapping[str, object] = dataclasses.field(default_factory=dict)
    checked: Sequence[str] = ()
    convert: Callable[[], np.ndarray] | None = None


class FilmAnnotation(NamedTuple):
    """Holds one film's annotations, before the film's file has been found.

    Attributes:
        film_name: the name, path or URL that the labelling tool gives the film.
        draw: becomes its item's `draw`.
        checked: becomes its item's `checked`.
    """

    film_name: str
    draw: MaskDrawer
    checked: Sequence[str]


@dataclasses.dataclass
class ImportListing:
    """Holds all that an importer found in its source.

    Attributes:
        items: the films to import.
        failures: a message for each entry that could not be matched with a film.
        published: whether the source is a public data set. Copies of those differ in which side
            they call left, so the sides may be told from the masks' positions.
        notes: what the user should know of entries that did not fail. Drawing may add some.
    """

    items: list[ImportItem] = dataclasses.field(default_factory=list)
    failures: list[str] = dataclasses.field(default_factory=list)
    published: bool = False
    notes: list[str] = dataclasses.field(default_factory=list)

    def add_annotations(self, films: FilmFinder, annotations: Sequence[FilmAnnotation]) -> None:
        """Adds an item for each annotation, or a failure if its film is missing or ambiguous."""
        among_uploads = has_upload_prefix(annotation.film_name for annotation in annotations)
        for film_name, draw, checked in annotations:
            try:
                path = films.find(film_name, among_uploads=among_uploads)
                self.items.append(ImportItem(films.id(path), path, draw, checked=checked))
            except InputError as error:
                self.failures.append(str(error))
