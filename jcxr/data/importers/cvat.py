"""Reads the XML that CVAT exports as "CVAT for images 1.1"."""

import functools
import math
import os
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from jcxr.data.importers import regions
from jcxr.data.importers.documents import check_annotated_size, locate, understanding
from jcxr.data.importers.items import Annotation, Drawn, ImportRequest, Listing, Shape
from jcxr.data.importers.labels import Labels
from jcxr.errors import InputError
from jcxr.io.film import MAX_PIXELS

_KIND = "CVAT annotations"


def cvat(request: ImportRequest) -> Listing:
    """Lists the films of one task, job or project."""
    path, films = locate(request, ".xml")
    listing, labels = Listing(), Labels(request.labels)
    images = _read_images(path)
    used = {label for image in images for label in _labels_of(_shapes(image))}

    def draw(name: str, image: Element, shape: Shape) -> Drawn:
        with understanding(path, _KIND):
            check_annotated_size(image.get("height"), image.get("width"), shape)
            shapes = sorted(_shapes(image), key=lambda each: int(each.get("z_order", 0)))
            labelled = ((each.attrib["label"], _region(each, shape)) for each in shapes)
            return regions.combine(name, labelled, labels, listing.notes, layered=True)

    annotations = []
    for image in images:
        name, subset = image.get("name", ""), image.get("subset")
        if subset and os.path.isdir(films.folder / subset):  # A project's films lie by subset.
            name = f"{subset}/{name}"
        tags = _labels_of(image.findall("tag"))
        checked = labels.looked_for(used, _labels_of(_shapes(image)), tags)
        annotations.append(Annotation(name, functools.partial(draw, name, image), checked))
        if tags:
            listing.notes.append(f"{name}: tags mark no pixels ({', '.join(tags)}).")
    listing.match(films, annotations)
    return listing


def _read_images(path: Path) -> list[Element]:
    try:
        root = ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"{path} is not XML ({error}). Give CVAT's annotations.xml.") from None
    if root.tag != "annotations" or root.find("track") is not None:
        raise InputError(f'{path} is in another format. Export it as "CVAT for images 1.1".')
    return root.findall("image")


def _shapes(image: Element) -> list[Element]:
    return [child for child in image if child.tag != "tag"]


def _labels_of(elements: list[Element]) -> list[str]:
    return [element.attrib["label"] for element in elements if "label" in element.attrib]


def _region(element: Element, shape: Shape) -> regions.Region:
    def pairs(*keys: str) -> np.ndarray:
        return regions.as_points([element.attrib[key] for key in keys])

    def points() -> np.ndarray:
        return regions.as_points([pair.split(",") for pair in element.attrib["points"].split(";")])

    angle = math.radians(float(element.get("rotation", 0)))
    match element.tag:
        case "polygon":
            return regions.polygon(points(), shape)
        case "polyline":
            return regions.line(points(), shape)
        case "points":
            return regions.dots(points(), shape)
        case "box":
            return regions.box(pairs("xtl", "ytl", "xbr", "ybr"), shape, angle)
        case "ellipse":
            return regions.ellipse(pairs("cx", "cy"), pairs("rx", "ry"), shape, angle)
        case "mask":
            return _mask(element, shape)
    raise InputError(f"It has a {element.tag}, which is no region. Remove it, or draw a polygon.")


def _mask(element: Element, shape: Shape) -> regions.Region:
    """Draws run lengths, which go row by row through the mask's own box."""
    left, top, width, height = (
        int(float(element.attrib[key])) for key in ("left", "top", "width", "height")
    )
    if min(width, height) < 1 or width * height > MAX_PIXELS:
        raise ValueError(f"a mask is {width}x{height}")
    runs = [int(run) for run in element.attrib["rle"].split(",")]
    mask = regions.from_runs(runs, width * height).reshape(height, width)
    return regions.patch(mask, left, top, shape)
