"""Reads the JSON of the VGG Image Annotator: an export or a whole project, of version 1 or 2."""

import collections
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jcxr.data.importers import regions
from jcxr.data.importers.documents import (
    JsonObject,
    find_films,
    find_only_document,
    read_json,
    report_malformed,
)
from jcxr.data.importers.films import FilmFinder
from jcxr.data.importers.items import (
    FilmAnnotation,
    ImportListing,
    ImportRequest,
    LabelledMasks,
    Shape,
)
from jcxr.data.importers.labels import LabelMapping, label_text
from jcxr.data.importers.regions import RasterRegion
from jcxr.errors import InputError
from jcxr.imaging.structures import canonical_name

_FORMAT_NAME = "VIA annotations"
# An attribute whose name has one of these words probably holds the label. The likeliest is first.
_LABEL_KEY_WORDS = ("structure", "label", "name", "class", "category", "type", "organ")


class ViaEntry(NamedTuple):
    """Holds what a VIA file says of one film.

    Attributes:
        path: the VIA file.
        film_name: the film's file name, as VIA has it.
        regions: its annotations, each with `shape_attributes` and `region_attributes`.
    """

    path: Path
    film_name: str
    regions: list[JsonObject]


def via(request: ImportRequest) -> ImportListing:
    """Lists the films of one VIA file."""
    path = find_only_document(request.source, ".json")
    films = find_films(request)
    return list_entries(read_entries(path), films, LabelMapping(request.labels))


def read_entries(path: Path) -> list[ViaEntry]:
    """Reads an entry for each film in a VIA file."""
    with report_malformed(path, _FORMAT_NAME):
        content = read_json(path)
        metadata = content.get("_via_img_metadata", content)  # A project has more than films.
        films = [metadata] if "filename" in metadata else metadata.values()
        entries = []
        for film in films:
            film_regions = film.get("regions") or []
            if isinstance(film_regions, dict):  # Version 1 numbers them.
                film_regions = film_regions.values()
            film_name = str(film["filename"])
            entries.append(ViaEntry(path, film_name, [dict(region) for region in film_regions]))
        return entries


def list_entries(
    entries: Sequence[ViaEntry], films: FilmFinder, labels: LabelMapping
) -> ImportListing:
    """Matches `entries` with their films, taking each to be checked for all the labels in use."""
    all_attributes: list[JsonObject] = []
    for entry in entries:
        with report_malformed(entry.path, _FORMAT_NAME):
            all_attributes += [dict(_attributes_of(region)) for region in entry.regions]
    label_key = _find_label_key(all_attributes, labels)
    used_labels: set[str] = set()
    for attributes in all_attributes:
        used_labels.update(_labels_of(attributes, label_key))
    checked = sorted(used_labels)
    listing = ImportListing()

    def draw(entry: ViaEntry, shape: Shape) -> LabelledMasks:
        with report_malformed(entry.path, _FORMAT_NAME):
            labelled = _labelled_regions(entry, label_key, shape)
            return regions.merge_by_label(entry.film_name, labelled, labels, listing.notes)

    annotations = [
        FilmAnnotation(entry.film_name, functools.partial(draw, entry), checked)
        for entry in entries
    ]
    listing.add_annotations(films, annotations)
    return listing


def _attributes_of(region: JsonObject) -> JsonObject:
    return region.get("region_attributes") or {}


def _find_label_key(all_attributes: Sequence[JsonObject], labels: LabelMapping) -> str | None:
    """Finds the attribute whose value is a region's label.

    It is the one with a value that `--labels` mentions, or else one with a usual name, or else the
    one that all regions with any attributes have.

    Returns:
        The attribute's name, or None if the attributes' own names are the labels.
    """
    key_counts: collections.Counter[str] = collections.Counter()
    for attributes in all_attributes:
        key_counts.update(attributes.keys())
    if any(canonical_name(key) in labels.renamed for key in key_counts):
        return None
    for key in key_counts:
        for attributes in all_attributes:
            if any(label in labels.renamed for label in _labels_of(attributes, key)):
                return key
    for word in _LABEL_KEY_WORDS:
        for key in key_counts:
            if word in key.lower():
                return key
    num_with_attributes = sum(1 for attributes in all_attributes if attributes)
    shared_keys = [key for key, count in key_counts.items() if count == num_with_attributes]
    if len(shared_keys) > 1:
        raise InputError(
            f"Regions have the attributes {', '.join(shared_keys)}. Give --labels VALUE=STRUCTURE "
            "for a value of the one that names them."
        )
    return shared_keys[0] if shared_keys else None


def _labels_of(attributes: JsonObject, label_key: str | None) -> list[str]:
    """Lists a region's labels: several for tick boxes, and one empty label if it has none."""
    value = attributes if label_key is None else attributes.get(label_key, "")
    if isinstance(value, dict):
        names = [name for name, ticked in value.items() if ticked is not False]
    else:
        names = [value]
    return [canonical_name(label_text(name)) for name in names] or [""]


def _labelled_regions(
    entry: ViaEntry, label_key: str | None, shape: Shape
) -> Iterator[tuple[str, RasterRegion]]:
    """Yields each region of one film, once for each of its labels."""
    for region in entry.regions:
        drawn = _rasterise(region["shape_attributes"], shape)
        for label in _labels_of(_attributes_of(region), label_key):
            yield label, drawn


def _rasterise(geometry: JsonObject, shape: Shape) -> RasterRegion:
    """Draws a region's `shape_attributes`. A polyline is closed, as people trace outlines so."""

    def points_from(x_key: str, y_key: str) -> np.ndarray:
        x = np.ravel(geometry[x_key])
        y = np.ravel(geometry[y_key])
        if len(x) != len(y):
            raise ValueError(f"an outline has {len(x)} values of x, and {len(y)} of y")
        return regions.as_points(np.column_stack([x, y]))

    match geometry["name"]:
        case "polygon" | "polyline":
            return regions.polygon(points_from("all_points_x", "all_points_y"), shape)
        case "rect":
            top_left = points_from("x", "y")
            bottom_right = top_left + points_from("width", "height")
            return regions.box(np.concatenate([top_left, bottom_right]), shape)
        case "circle":
            return regions.ellipse(points_from("cx", "cy"), points_from("r", "r"), shape)
        case "ellipse":
            angle = float(geometry.get("theta") or 0)
            return regions.ellipse(points_from("cx", "cy"), points_from("rx", "ry"), shape, angle)
        case "point":
            return regions.dots(points_from("cx", "cy"), shape)
    raise ValueError(f"a region has the unknown shape {geometry['name']}")
