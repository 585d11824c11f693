"""Reads COCO's JSON, with polygons or run lengths, as Label Studio and many others export it."""

import collections
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from jcxr.data.importers import regions
from jcxr.data.importers.documents import check_annotated_size, locate, read_json, understanding
from jcxr.data.importers.items import Annotation, Drawn, ImportRequest, Listing, Shape
from jcxr.data.importers.labels import Labels, label_text
from jcxr.errors import InputError

Fields = Mapping[str, Any]

_KIND = "COCO annotations"
_MOST_BITS = 35  # Of one compressed run length.


def coco(request: ImportRequest) -> Listing:
    """Lists the films of one COCO file."""
    path, films = locate(request, ".json")
    listing, labels = Listing(), Labels(request.labels)
    categories, annotations = collections.defaultdict(set), collections.defaultdict(list)
    with understanding(path, _KIND):
        content = read_json(path)
        for category in content["categories"]:
            categories[_key(category["id"])].add(label_text(category["name"]))
        for annotation in content["annotations"]:
            annotations[_key(annotation["image_id"])].append(annotation)
        images = [(str(image["file_name"]), image) for image in content["images"]]
        image_ids = collections.Counter(_key(image["id"]) for _, image in images)
        used_ids = {_key(each.get("category_id")) for each in content["annotations"]}
    names = {key: min(named) for key, named in categories.items() if len(named) == 1}
    listing.failures += [
        f"{path} has annotations of the image {key}, which it does not list. Export it again."
        for key in annotations
        if key not in image_ids
    ]

    def labelled(image_id: str, shape: Shape) -> Iterator[tuple[str, regions.Region]]:
        if image_ids[image_id] > 1:
            raise ValueError(f"several images have the id {image_id}")
        for annotation in annotations.get(image_id, ()):
            category = _key(annotation["category_id"])
            if category not in names:
                raise ValueError(f"the category {category} is not listed, or has several names")
            for region in _regions(annotation.get("segmentation"), shape):
                yield names[category], region

    def draw(name: str, image: Fields, shape: Shape) -> Drawn:
        with understanding(path, _KIND):
            check_annotated_size(image.get("height"), image.get("width"), shape)
            return regions.combine(name, labelled(_key(image["id"]), shape), labels, listing.notes)

    used = sorted(names[key] for key in used_ids if key in names)
    named = [Annotation(name, functools.partial(draw, name, image), used) for name, image in images]
    listing.match(films, named)
    return listing


def _key(value: Any) -> str:
    """Spells an id in one way, since converters write 1, 1.0 and "1" for the same one."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _regions(segmentation: Any, shape: Shape) -> list[regions.Region]:
    """Draws an annotation's parts: run lengths, one outline, or a list of either."""
    if not segmentation:
        raise InputError("A region has a box and no outline. Export segmentations.")
    is_single = not isinstance(segmentation, list) or all(map(_is_coordinate, segmentation))
    parts = [
        _run_lengths(part, shape)
        if isinstance(part, dict)
        else regions.polygon(regions.as_points(part), shape)
        for part in ([segmentation] if is_single else segmentation)
    ]
    # COCO has no points or lines, so these are the remains of an outline, or a box's numbers.
    if all(part.is_mark for part in parts):
        raise InputError("A region's outline encloses no pixel. Draw it again, or remove it.")
    return parts


def _is_coordinate(value: Any) -> bool:
    """Tells whether `value` is a number or a pair of x and y, and so less than an outline."""
    if isinstance(value, list):
        return len(value) == 2 and not isinstance(value[0], list)
    return not isinstance(value, dict)


def _run_lengths(fields: Fields, shape: Shape) -> regions.Region:
    if tuple(fields["size"]) != shape:
        raise ValueError("run lengths are not of their picture's size")
    counts = fields["counts"]
    runs = _decompress(counts) if isinstance(counts, str) else counts
    by_columns = regions.from_runs(runs, shape[0] * shape[1])
    return regions.Region(np.reshape(by_columns, shape, order="F"))


def _decompress(text: str) -> Sequence[int]:
    """Reads compressed run lengths, which pycocotools would decode without checking them.

    A character less 48 holds five bits of a signed number, lowest first, and a sixth if more
    follow. From the fourth number on, each is a difference from the run before last.
    """
    runs: list[int] = []
    number = bits = 0
    for character in text:
        code = ord(character) - 48
        if not 0 <= code < 64 or bits >= _MOST_BITS:
            raise ValueError("compressed run lengths are damaged")
        number += (code % 32) << bits
        bits += 5
        if code < 32:
            signed = number - (1 << bits) if code >= 16 else number
            runs.append(signed + (runs[-2] if len(runs) > 2 else 0))
            number = bits = 0
    if bits:
        raise ValueError("compressed run lengths are cut short")
    return runs
