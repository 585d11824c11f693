"""Reads COCO's JSON, with polygons or run lengths, as Label Studio and many others export it."""

import collections
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jcxr.data.importers import regions
from jcxr.data.importers.documents import (
    JsonObject,
    check_annotated_size,
    find_films,
    find_only_document,
    read_json,
    report_malformed,
)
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

_FORMAT_NAME = "COCO annotations"
_MAX_RUN_LENGTH_BITS = 35


class _CocoDocument(NamedTuple):
    """Holds the content of a COCO file, with all ids spelt as `_normalise_id` spells them.

    Attributes:
        images: each image's file name and its JSON object.
        image_counts: how many images have each id.
        annotations: the annotations of each image id.
        category_names: the name of each category id that has just one.
        used_labels: the names of the categories that any annotation has, sorted.
    """

    images: list[tuple[str, JsonObject]]
    image_counts: collections.Counter[str]
    annotations: dict[str, list[JsonObject]]
    category_names: dict[str, str]
    used_labels: list[str]


def coco(request: ImportRequest) -> ImportListing:
    """Lists the films of one COCO file."""
    path = find_only_document(request.source, ".json")
    films = find_films(request)
    labels = LabelMapping(request.labels)
    document = _read_document(path)
    listing = ImportListing()
    listing.failures += [
        f"{path} has annotations of the image {image_id}, which it does not list. Export it again."
        for image_id in document.annotations
        if image_id not in document.image_counts
    ]

    def draw(film_name: str, image: JsonObject, shape: Shape) -> LabelledMasks:
        with report_malformed(path, _FORMAT_NAME):
            check_annotated_size(image.get("height"), image.get("width"), shape)
            labelled = _labelled_regions(document, _normalise_id(image["id"]), shape)
            return regions.merge_by_label(film_name, labelled, labels, listing.notes)

    annotations = [
        FilmAnnotation(film_name, functools.partial(draw, film_name, image), document.used_labels)
        for film_name, image in document.images
    ]
    listing.add_annotations(films, annotations)
    return listing


def _read_document(path: Path) -> _CocoDocument:
    names_by_id = collections.defaultdict(set)
    annotations = collections.defaultdict(list)
    with report_malformed(path, _FORMAT_NAME):
        content = read_json(path)
        for category in content["categories"]:
            names_by_id[_normalise_id(category["id"])].add(label_text(category["name"]))
        for annotation in content["annotations"]:
            annotations[_normalise_id(annotation["image_id"])].append(annotation)
        images = [(str(image["file_name"]), image) for image in content["images"]]
        image_counts = collections.Counter(_normalise_id(image["id"]) for _, image in images)
        used_ids = {_normalise_id(each.get("category_id")) for each in content["annotations"]}
    category_names = {key: min(names) for key, names in names_by_id.items() if len(names) == 1}
    used_labels = sorted(category_names[key] for key in used_ids if key in category_names)
    return _CocoDocument(images, image_counts, annotations, category_names, used_labels)


def _normalise_id(value: Any) -> str:
    """Spells an id in one way, since converters write 1, 1.0 and "1" for the same one."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return str(value)


def _labelled_regions(
    document: _CocoDocument, image_id: str, shape: Shape
) -> Iterator[tuple[str, RasterRegion]]:
    """Yields each region of one image, with the name of its category."""
    if document.image_counts[image_id] > 1:
        raise ValueError(f"several images have the id {image_id}")
    for annotation in document.annotations.get(image_id, ()):
        category = _normalise_id(annotation["category_id"])
        if category not in document.category_names:
            raise ValueError(f"the category {category} is not listed, or has several names")
        for region in _rasterise(annotation.get("segmentation"), shape):
            yield document.category_names[category], region


def _rasterise(segmentation: Any, shape: Shape) -> list[RasterRegion]:
    """Draws the parts of a `segmentation`: run lengths, one polygon, or a list of either."""
    if not segmentation:
        raise InputError("A region has a box and no outline. Export segmentations.")
    is_one_part = not isinstance(segmentation, list) or all(map(_is_coordinate, segmentation))
    parts = [segmentation] if is_one_part else segmentation
    drawn = [_rasterise_part(part, shape) for part in parts]
    # COCO has no points or lines, so these are the remains of an outline, or a box's numbers.
    if all(region.is_point_or_line for region in drawn):
        raise InputError("A region's outline encloses no pixel. Draw it again, or remove it.")
    return drawn


def _is_coordinate(value: Any) -> bool:
    """Tells whether `value` is a number or a pair of x and y, and not a whole part."""
    if isinstance(value, list):
        return len(value) == 2 and not isinstance(value[0], list)
    return not isinstance(value, dict)


def _rasterise_part(part: Any, shape: Shape) -> RasterRegion:
    """Draws one polygon, or one object of run lengths, which go column by column."""
    if not isinstance(part, dict):
        return regions.polygon(regions.as_points(part), shape)
    if tuple(part["size"]) != shape:
        raise ValueError("run lengths are not of their picture's size")
    counts = part["counts"]
    runs = _decompress_run_lengths(counts) if isinstance(counts, str) else counts
    flat_mask = regions.decode_run_lengths(runs, shape[0] * shape[1])
    return RasterRegion(np.reshape(flat_mask, shape, order="F"))


def _decompress_run_lengths(text: str) -> Sequence[int]:
    """Reads compressed run lengths, which pycocotools would decode without checking them.

    A character less 48 holds five bits of a signed number, lowest first, and a sixth if more
    follow. From the fourth number on, each is a difference from the run before last.
    """
    runs: list[int] = []
    number = bits = 0
    for character in text:
        code = ord(character) - 48
        if not 0 <= code < 64 or bits >= _MAX_RUN_LENGTH_BITS:
            raise ValueError("compressed run lengths are damaged")
        number += (code % 32) << bits
        bits += 5
        if code < 32:  # The number ends here, and its highest bit is its sign.
            if code >= 16:
                number -= 1 << bits
            if len(runs) > 2:
                number += runs[-2]
            runs.append(number)
            number = bits = 0
    if bits:
        raise ValueError("compressed run lengths are cut short")
    return runs
