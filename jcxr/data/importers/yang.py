"""The outlines that Yang et al. (2022) drew on the Shenzhen set, in the classes that jcxr uses."""

import collections
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from jcxr.data.importers import published, via
from jcxr.data.importers.documents import find_documents
from jcxr.data.importers.films import Films
from jcxr.data.importers.items import Drawn, ImportRequest, Item, Listing, Shape
from jcxr.data.importers.labels import Labels
from jcxr.errors import InputError
from jcxr.io.formats import DATASET

# By the first words of Yang's labels. Every outline is a `lesion` too.
CLASSES = {
    "small_infiltrate": "infiltration",
    "moderate_infiltrate": "infiltration",
    "clustered_nodule": "infiltration",
    "linear_density": "infiltration",
    "severe_infiltrate": "opacity",
}
_STRUCTURES = ("lesion", *dict.fromkeys(CLASSES.values()))
_ALL_IN_ONE = "annotations_allinone_json.json"


def yang(request: ImportRequest) -> Listing:
    """A normal film is free of lesions. Another film that the outlines leave out is unlabelled."""
    folder = request.images or (
        request.source if request.source.is_dir() else request.source.parent
    )
    films = published.shenzhen(ImportRequest(folder)).items
    paths, notes = {film.image for film in films}, list[str]()
    entries = _read_entries(request.source, notes)
    listing = via.list_entries(entries, Films(folder, lambda path: path not in paths), Labels(()))
    listing.notes += notes
    drawers = collections.defaultdict(list)
    for item in listing.items:
        drawers[item.image].append(item.draw)
    listing.items = []
    for film in films:
        checked = _STRUCTURES if drawers[film.image] or film.id.endswith("_0") else ()
        draw = _classified(drawers[film.image])
        listing.items.append(Item(film.id, film.image, draw, film.columns, checked))
    return listing


def _read_entries(source: Path, notes: list[str]) -> list[via.Entry]:
    """Reads the outlines. NLM gives them twice: in one file, and in a file for each film."""
    found = find_documents(source, ".json") if source.is_dir() else [source]
    found = [path for path in found if path.name != DATASET.file]
    # Some copies of the download have a second, different set, in `Annotations-2`.
    first_set = [path for path in found if "Annotations-2" not in path.parts] or found
    if len(first_set) < len(found):
        notes.append("The outlines in Annotations-2 are not read. To use them, give it as SOURCE.")
    separate = [path for path in first_set if path.parent.name.lower() == "separatefiles"]
    joint = [path for path in first_set if path not in separate]
    joint = [path for path in joint if path.name.lower() == _ALL_IN_ONE] or joint
    if len(joint) > 1 or not first_set:
        raise InputError(f"{source} holds {len(joint)} JSON files. Give one of them as SOURCE.")
    entries = via.read_entries(joint[0]) if joint else []
    known = {entry.name: entry.regions for entry in entries}
    for entry in (entry for path in separate for entry in via.read_entries(path)):
        if entry.name not in known:
            entries.append(entry)
        elif entry.regions != known[entry.name]:
            notes.append(f"{entry.path} differs from {joint[0].name}, which is used.")
    return entries


def _classified(drawers: Sequence[Callable[[Shape], Drawn]]) -> Callable[[Shape], Drawn]:
    def classified(shape: Shape) -> Drawn:
        for draw in drawers:
            for label, mask in draw(shape):
                yield "lesion", mask
                if kind := CLASSES.get("_".join(re.findall("[a-z]+", label)[:2])):
                    yield kind, mask

    return classified
