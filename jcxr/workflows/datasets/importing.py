"""Makes a data set folder from a public download, or from a labelling tool's files."""

import collections
import importlib
import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from jcxr.data.case import check_size
from jcxr.data.folder import new_dataset
from jcxr.data.importers.items import ImportItem, ImportListing, ImportRequest
from jcxr.data.importers.labels import LabelMapping
from jcxr.errors import InputError, bullets, suggest
from jcxr.imaging.contrast import stretch
from jcxr.imaging.kinds import Kinds, declared_without_masks, describe_kinds, lesions_among
from jcxr.imaging.morphology import border_fraction
from jcxr.imaging.structures import ANATOMY, side_offsets, sort_structures
from jcxr.imaging.upright import find_turned_mask
from jcxr.io.files import atomic_path, picture_id
from jcxr.io.masks import write_mask
from jcxr.io.reader import read
from jcxr.io.tables import write_table
from jcxr.runtime.parallel import map_films
from jcxr.workflows.predict.inputs import listed_rows

# Each one's module and function in `jcxr.data.importers`, imported only if it is wanted.
LAYOUTS = {
    "jsrt": ("published", "jsrt"),
    "montgomery": ("published", "montgomery"),
    "shenzhen": ("published", "shenzhen"),
    "yang": ("yang", "yang"),
    "wingspan": ("published", "wingspan"),
    "via": ("via", "via"),
    "coco": ("coco", "coco"),
    "labelme": ("labelme", "labelme"),
    "cvat": ("cvat", "cvat"),
    "labelmap": ("label_maps", "labelmap"),
    "nifti": ("label_maps", "volumes"),
    "slicer": ("label_maps", "volumes"),
    "nnunet": ("nnunet", "nnunet"),
    "dicom-seg": ("dicom_seg", "dicom_seg"),
    "rle": ("run_lengths", "run_lengths"),
}


class ImportResult(NamedTuple):
    """Holds what an import wrote.

    Attributes:
        films: how many.
        mask_counts: by structure.
        kinds_note: which structures are taken for lesions, if any is.
        notes: how the source was understood, where it left that open.
        failures: a message for each film that was left out.
    """

    films: int
    mask_counts: dict[str, int]
    kinds_note: str
    notes: list[str]
    failures: list[str]


class _WrittenFilm(NamedTuple):
    item: ImportItem
    structures: list[str]


def import_dataset(layout: str, request: ImportRequest, folder: Path) -> ImportResult:
    """Makes the data set `folder`, whole or not at all, from a source in one of `LAYOUTS`.

    A film that cannot be imported is a failure, and the rest go on.
    """
    if layout not in LAYOUTS:
        raise InputError(f"There is no layout {layout}. {suggest(layout, [*LAYOUTS, 'reviewed'])}")
    labels = LabelMapping(request.labels)
    listing = _list_source(layout, request)
    id_counts = collections.Counter(item.id.casefold() for item in listing.items)
    listed_cells = _listed_cells(request, listing.items)
    with new_dataset(folder, request.kinds) as draft:

        def attempt(item: ImportItem) -> _WrittenFilm | str:
            try:
                if id_counts[item.id.casefold()] > 1:
                    raise InputError(f"Several films or masks are called {item.id}. Keep one.")
                return _write(draft, item, labels, request.kinds, published=listing.published)
            except InputError as error:
                return naming_file(error, str(item.image))

        results = list(map_films(attempt, listing.items, "Importing"))
        written = [result for result in results if isinstance(result, _WrittenFilm)]
        failures = [*listing.failures, *(result for result in results if isinstance(result, str))]
        counts = collections.Counter(name for film in written for name in film.structures)
        if not counts:
            cause = ". See docs/import.md for its files."
            if failures:
                cause = f":{bullets(failures, 3)}"
            raise InputError(f"{request.source} gave no film with a mask as {layout}{cause}")
        if unknown := declared_without_masks(request.kinds, counts):
            advice = suggest(unknown[0], counts)
            raise InputError(f"--kinds names {unknown[0]}, which no film has. {advice}")
        _write_cases(draft, [film.item for film in written], listed_cells)

    names = sort_structures(counts)
    lesions = lesions_among(names, request.kinds)
    return ImportResult(
        films=len(written),
        mask_counts={name: counts[name] for name in names},
        kinds_note=describe_kinds(names, lesions, request.kinds) if lesions else "",
        notes=sorted(set(listing.notes)),
        failures=failures,
    )


def naming_file(error: InputError, file: str) -> str:
    """Returns the message of `error`, with `file` in front unless it names that already."""
    return str(error) if file in str(error) else f"{file}: {error}"


def copy_film(source: Path, target: Path) -> None:
    """Copies a film to `target`, with its own extension added."""
    extension = source.name.removeprefix(picture_id(source.name))
    with atomic_path(Path(f"{target}{extension}")) as temporary:
        shutil.copyfile(source, temporary)


def _list_source(layout: str, request: ImportRequest) -> ImportListing:
    module, function = LAYOUTS[layout]
    return getattr(importlib.import_module(f"jcxr.data.importers.{module}"), function)(request)


def _write(
    folder: Path, item: ImportItem, labels: LabelMapping, kinds: Kinds, *, published: bool
) -> _WrittenFilm:
    """Copies or converts one film into `folder`, and writes its masks."""
    source = str(item.image)
    pixels = stretch(item.convert()) if item.convert else read(source).pixels
    masks = _masks(item, pixels.shape, labels, kinds, published=published)
    target = folder / "images" / item.id
    target.parent.mkdir(parents=True, exist_ok=True)
    if item.convert:
        Image.fromarray(np.rint(65535 * pixels).astype(np.uint16)).save(f"{target}.png")
    else:
        copy_film(item.image, target)
    for structure, mask in masks.items():
        write_mask(folder / "masks" / structure / f"{item.id}.png", mask)
    return _WrittenFilm(item, list(masks))


def _masks(
    item: ImportItem, shape: tuple[int, ...], labels: LabelMapping, kinds: Kinds, *, published: bool
) -> dict[str, np.ndarray]:
    """Draws a film's masks, and checks them."""
    masks = {name: np.zeros(shape, bool) for name in map(labels.structure, item.checked) if name}
    for label, mask in item.draw(shape):
        check_size("its mask", mask, "the film", shape)
        if name := labels.structure(label):
            masks[name] = masks.get(name, False) | mask
    return check_masks(masks, kinds, published=published)


def check_masks(
    masks: dict[str, np.ndarray], kinds: Kinds, *, published: bool
) -> dict[str, np.ndarray]:
    """Returns a film's masks as labels. Every chest has its organs, so an empty one is left out.

    Args:
        published: whether sides that are swapped may be put right, and not refused.

    Raises:
        InputError: if a mask is inverted, turned or on the wrong side.
    """
    for name, mask in masks.items():
        if border_fraction(mask) > 0.9:
            raise InputError(
                f"Its {name} is marked all round its rim, as a background would be. Make the "
                "background black, or give its label as --labels LABEL=background."
            )
    organs = {name: mask for name, mask in masks.items() if name in ANATOMY}
    for (left, right), (down, across) in side_offsets(organs).items():
        if abs(down) > abs(across):
            raise InputError(f"Its {left} and {right} lie one above the other. Turn the masks.")
        if across < 0 and not published:
            raise InputError(
                f"Its {left} lies on the picture's left, but sides are the patient's. If they all "
                "do, swap them with --labels."
            )
        if across < 0:
            masks[left], masks[right] = masks[right], masks[left]
    if turned := find_turned_mask(masks):
        raise InputError(f"Its mask of the {turned[0]} {turned[1]}. Set film and masks upright.")
    lesions = lesions_among(masks, kinds)
    return {name: mask for name, mask in masks.items() if name in lesions or mask.any()}


def _listed_cells(request: ImportRequest, items: Sequence[ImportItem]) -> dict[str, dict[str, str]]:
    """Reads each film's cells from any `cases.csv` of the source, by the film's new id."""
    files = {item.id: os.path.abspath(item.image) for item in items}
    listed = listed_rows([request.images or request.source], files.values())
    cells: dict[str, dict[str, str]] = {name: {} for name in files}
    for name, file in files.items():
        for table, line in listed.get(file, ()):
            cells[name] |= table.cells(line)
    return cells


def _write_cases(
    folder: Path, items: Sequence[ImportItem], listed: Mapping[str, Mapping[str, str]]
) -> None:
    """Writes `cases.csv`, if there is more to say of the films than their ids."""
    rows = [{"id": item.id, **item.columns, **listed[item.id]} for item in items]
    columns = list(dict.fromkeys(column for row in rows for column in row))
    if len(columns) > 1:
        write_table(folder / "cases.csv", columns, rows)
