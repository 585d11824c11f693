"""Reads the lesion outlines that Yang et al. (2022) drew on the Shenzhen set."""

import collections
import functools
import re
from collections.abc import Sequence
from pathlib import Path

from jcxr.data.importers import published, via
from jcxr.data.importers.documents import find_documents
from jcxr.data.importers.films import FilmFinder
from jcxr.data.importers.items import (
    ImportItem,
    ImportListing,
    ImportRequest,
    LabelledMasks,
    MaskDrawer,
    Shape,
)
from jcxr.data.importers.labels import LabelMapping
from jcxr.errors import InputError
from jcxr.io.formats import DATASET

# jcxr's class for the first two words of Yang's label. Every outline is a `lesion` too.
CLASSES = {
    "small_infiltrate": "infiltration",
    "moderate_infiltrate": "infiltration",
    "clustered_nodule": "infiltration",
    "linear_density": "infiltration",
    "severe_infiltrate": "opacity",
}
_STRUCTURES = ("lesion", *dict.fromkeys(CLASSES.values()))
_ALL_IN_ONE_FILE = "annotations_allinone_json.json"


def yang(request: ImportRequest) -> ImportListing:
    """Lists the Shenzhen films, with Yang's outlines as `lesion`, `infiltration` and `opacity`.

    A normal film is free of lesions. Any other film that the outlines leave out is unlabelled.
    """
    source_folder = request.source if request.source.is_dir() else request.source.parent
    film_folder = request.images or source_folder
    films = published.shenzhen(ImportRequest(film_folder)).items
    film_paths = {film.image for film in films}
    entries, notes = _read_entries(request.source)
    finder = FilmFinder(film_folder, skip=lambda path: path not in film_paths)
    # The drawers add to this listing's notes later, so it is the one that must be returned.
    listing = via.list_entries(entries, finder, LabelMapping(()))
    listing.notes += notes
    drawers = collections.defaultdict(list)
    for item in listing.items:
        drawers[item.image].append(item.draw)
    listing.items = []
    for film in films:
        is_normal = film.id.endswith("_0")
        checked = _STRUCTURES if drawers[film.image] or is_normal else ()
        draw = functools.partial(_draw_classes, drawers[film.image])
        listing.items.append(ImportItem(film.id, film.image, draw, film.columns, checked))
    return listing


def _read_entries(source: Path) -> tuple[list[via.ViaEntry], list[str]]:
    """Reads the outlines, and returns them with notes on any that were passed over.

    NLM gives them twice: in one combined file, which wins, and in a separate file for each film.
    """
    notes = []
    paths = find_documents(source, ".json") if source.is_dir() else [source]
    paths = [path for path in paths if path.name != DATASET.file]
    # Some copies of the download have a second, different set, in `Annotations-2`.
    first_set = [path for path in paths if "Annotations-2" not in path.parts] or paths
    if len(first_set) < len(paths):
        notes.append("The outlines in Annotations-2 are not read. To use them, give it as SOURCE.")
    separate = [path for path in first_set if path.parent.name.lower() == "separatefiles"]
    combined = [path for path in first_set if path not in separate]
    combined = [path for path in combined if path.name.lower() == _ALL_IN_ONE_FILE] or combined
    if len(combined) > 1 or not first_set:
        raise InputError(f"{source} holds {len(combined)} JSON files. Give one of them as SOURCE.")
    entries = via.read_entries(combined[0]) if combined else []
    combined_regions = {entry.film_name: entry.regions for entry in entries}
    for path in separate:
        for entry in via.read_entries(path):
            if entry.film_name not in combined_regions:
                entries.append(entry)
            elif entry.regions != combined_regions[entry.film_name]:
                notes.append(f"{entry.path} differs from {combined[0].name}, which is used.")
    return entries, notes


def _draw_classes(drawers: Sequence[MaskDrawer], shape: Shape) -> LabelledMasks:
    """Yields each of a film's outlines as a `lesion`, and again under its class if it has one."""
    for draw in drawers:
        for label, mask in draw(shape):
            yield "lesion", mask
            first_words = "_".join(re.findall("[a-z]+", label)[:2])
            if first_words in CLASSES:
                yield CLASSES[first_words], mask
