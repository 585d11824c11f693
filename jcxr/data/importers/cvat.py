"""Reads the XML that CVAT exports as "CVAT for images 1.1"."""

import functools
import math
import os
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from jcxr.data.importers import regions
from jcxr.data.importers.documents import (
    check_annotated_size,
    find_films,
    find_only_document,
    report_malformed,
)
from jcxr.data.importers.items import (
    FilmAnnotation,
    ImportListing,
    ImportRequest,
    LabelledMasks,
    Shape,
)
from jcxr.data.importers.labels import LabelMapping
from jcxr.data.importers.regions import RasterRegion
from jcxr.errors import InputError
from jcxr.io.film import MAX_PIXELS

_FORMAT_NAME = "CVAT annotations"


def cvat(request: ImportRequest) -> ImportListing:
    """Lists the films of one CVAT task, job or project."""
    path = find_only_document(request.source, ".xml")
    films = find_films(request)
    labels = LabelMapping(request.labels)
    images = _read_images(path)
    used_labels: set[str] = set()
    for image in images:
        used_labels.update(_labels_of(_region_elements(image)))
    listing = ImportListing()

    def draw(film_name: str, image: Element, shape: Shape) -> LabelledMasks:
        with report_malformed(path, _FORMAT_NAME):
            check_annotated_size(image.get("height"), image.get("width"), shape)
            elements = sorted(_region_elements(image), key=_z_order)
            labelled = ((each.attrib["label"], _rasterise(each, shape)) for each in elements)
            return regions.merge_by_label(film_name, labelled, labels, listing.notes, layered=True)

    annotations = []
    for image in images:
        film_name = image.get("name", "")
        subset = image.get("subset")
        if subset and os.path.isdir(films.folder / subset):  # A project has a folder per subset.
            film_name = f"{subset}/{film_name}"
        tags = _labels_of(image.findall("tag"))
        checked = labels.checked_labels(used_labels, _labels_of(_region_elements(image)), tags)
        draw_film = functools.partial(draw, film_name, image)
        annotations.append(FilmAnnotation(film_name, draw_film, checked))
        if tags:
            listing.notes.append(f"{film_name}: tags mark no pixels ({', '.join(tags)}).")
    listing.add_annotations(films, annotations)
    return listing


def _read_images(path: Path) -> list[Element]:
    """Reads the `image` elements of an export, and refuses any other format."""
    try:
        root = ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"{path} is not XML ({error}). Give CVAT's annotations.xml.") from None
    if root.tag != "annotations" or root.find("track") is not None:
        raise InputError(f'{path} is in another format. Export it as "CVAT for images 1.1".')
    return root.findall("image")


def _region_elements(image: Element) -> list[Element]:
    """Lists an image's annotations other than tags, which label the whole film."""
    return [child for child in image if child.tag != "tag"]


def _labels_of(elements: list[Element]) -> list[str]:
    return [element.attrib["label"] for element in elements if "label" in element.attrib]


def _z_order(element: Element) -> int:
    return int(element.get("z_order", 0))


def _rasterise(element: Element, shape: Shape) -> RasterRegion:
    """Draws one annotation of any kind on a film of `shape`."""

    def points_from(*keys: str) -> np.ndarray:
        return regions.as_points([element.attrib[key] for key in keys])

    def vertices() -> np.ndarray:
        return regions.as_points([pair.split(",") for pair in element.attrib["points"].split(";")])

    angle = math.radians(float(element.get("rotation", 0)))
    match element.tag:
        case "polygon":
            return regions.polygon(vertices(), shape)
        case "polyline":
            return regions.line(vertices(), shape)
        case "points":
            return regions.dots(vertices(), shape)
        case "box":
            return regions.box(points_from("xtl", "ytl", "xbr", "ybr"), shape, angle)
        case "ellipse":
            return regions.ellipse(points_from("cx", "cy"), points_from("rx", "ry"), shape, angle)
        case "mask":
            return _rasterise_mask(element, shape)
    raise InputError(f"It has a {element.tag}, which is no region. Remove it, or draw a polygon.")


def _rasterise_mask(element: Element, shape: Shape) -> RasterRegion:
    """Draws a mask's run lengths, which go row by row through its own bounding box."""
    left, top, width, height = (
        int(float(element.attrib[key])) for key in ("left", "top", "width", "height")
    )
    if min(width, height) < 1 or width * height > MAX_PIXELS:
        raise ValueError(f"a mask is {width}x{height}")
    runs = [int(run) for run in element.attrib["rle"].split(",")]
    mask = regions.decode_run_lengths(runs, width * height).reshape(height, width)
    return regions.patch(mask, left, top, shape)
