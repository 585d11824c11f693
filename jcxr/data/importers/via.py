"""Reads the JSON of the VGG Image Annotator: an export or a whole project, of version 1 or 2."""

import collections
import functools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jcxr.data.importers import regions
from jcxr.data.importers.documents import locate, read_json, understanding
from jcxr.data.importers.films import Films
from jcxr.data.importers.items import Annotation, Drawn, ImportRequest, Listing, Shape
from jcxr.data.importers.labels import Labels, label_text
from jcxr.errors import InputError
from jcxr.imaging.structures import canonical_name

Fields = Mapping[str, Any]

_KIND = "VIA annotations"
_NAMING_KEYS = ("structure", "label", "name", "class", "category", "type", "organ")


class Entry(NamedTuple):
    """Holds what the file at `path` says of the film called `name`."""

    path: Path
    name: str
    regions: list[Fields]


def via(request: ImportRequest) -> Listing:
    """Lists the films of one VIA file."""
    path, films = locate(request, ".json")
    return list_entries(read_entries(path), films, Labels(request.labels))


def read_entries(path: Path) -> list[Entry]:
    """Reads an entry for each film in a VIA file."""
    with understanding(path, _KIND):
        content = read_json(path)
        films = content.get("_via_img_metadata", content)
        entries = []
        for film in [films] if "filename" in films else films.values():
            listed = film.get("regions") or []
            values = listed.values() if isinstance(listed, dict) else listed
            entries.append(Entry(path, str(film["filename"]), [dict(each) for each in values]))
        return entries


def list_entries(entries: Sequence[Entry], films: Films, labels: Labels) -> Listing:
    """Matches `entries` with their films."""
    listing, attributes = Listing(), list[Fields]()
    for entry in entries:
        with understanding(entry.path, _KIND):
            attributes += [dict(each.get("region_attributes") or {}) for each in entry.regions]
    key = _naming_key(attributes, labels)

    def labelled(entry: Entry, shape: Shape) -> Iterator[tuple[str, regions.Region]]:
        for fields in entry.regions:
            region = _region(fields["shape_attributes"], shape)
            for label in _labels_of(fields.get("region_attributes") or {}, key):
                yield label, region

    def draw(entry: Entry, shape: Shape) -> Drawn:
        with understanding(entry.path, _KIND):
            return regions.combine(entry.name, labelled(entry, shape), labels, listing.notes)

    used = sorted({label for each in attributes for label in _labels_of(each, key)})
    annotations = [Annotation(each.name, functools.partial(draw, each), used) for each in entries]
    listing.match(films, annotations)
    return listing


def _naming_key(attributes: Sequence[Fields], labels: Labels) -> str | None:
    """Finds the attribute whose values name regions; None where the attributes' own names do."""
    uses = collections.Counter(key for each in attributes for key in each)
    if any(canonical_name(key) in labels.renamed for key in uses):
        return None
    named = [key for key in uses for a in attributes if {*_labels_of(a, key)} & {*labels.renamed}]
    usual = [key for word in _NAMING_KEYS for key in uses if word in key.lower()]
    shared = [key for key, count in uses.items() if count == sum(map(bool, attributes))]
    if len(shared) > 1 and not named and not usual:
        raise InputError(
            f"Regions have the attributes {', '.join(shared)}. Give --labels VALUE=STRUCTURE for "
            "a value of the one that names them."
        )
    return next(iter([*named, *usual, *shared]), None)


def _labels_of(attributes: Fields, key: str | None) -> list[str]:
    value = attributes if key is None else attributes.get(key, "")
    names = [k for k, v in value.items() if v is not False] if isinstance(value, dict) else [value]
    return [canonical_name(label_text(name)) for name in names] or [""]


def _region(fields: Fields, shape: Shape) -> regions.Region:
    """Draws one shape. People trace outlines with VIA's polyline, so that is closed."""

    def pairs(x: str, y: str) -> np.ndarray:
        across, down = np.ravel(fields[x]), np.ravel(fields[y])
        if len(across) != len(down):
            raise ValueError(f"an outline has {len(across)} values of x, and {len(down)} of y")
        return regions.as_points(np.column_stack([across, down]))

    match fields["name"]:
        case "polygon" | "polyline":
            return regions.polygon(pairs("all_points_x", "all_points_y"), shape)
        case "rect":
            corner = pairs("x", "y")
            return regions.box(np.concatenate([corner, corner + pairs("width", "height")]), shape)
        case "circle":
            return regions.ellipse(pairs("cx", "cy"), pairs("r", "r"), shape)
        case "ellipse":
            angle = float(fields.get("theta") or 0)
            return regions.ellipse(pairs("cx", "cy"), pairs("rx", "ry"), shape, angle)
        case "point":
            return regions.dots(pairs("cx", "cy"), shape)
    raise ValueError(f"a region has the unknown shape {fields['name']}")
