"""Outlines in JSON, from the VGG Image Annotator or in COCO's format."""

import collections
import contextlib
import functools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools import mask as coco_masks

from jcxr.data.importers.items import Drawn, Films, Listing, Request, Shape, read_json
from jcxr.data.importers.labels import Labels
from jcxr.errors import InputError
from jcxr.imaging.structures import canonical

Region = Mapping[str, Any]

_NAMING_KEYS = ("structure", "label", "name", "class", "category", "type", "organ")


def via(request: Request) -> Listing:
    """An export or a whole project, of version 1 or 2."""
    path, films = _locate(request)
    with _understanding(path, "VIA annotations"):
        content = read_json(path)
        entries = content.get("_via_img_metadata", content).values()
        regions = [(e["filename"], _values(e.get("regions") or [])) for e in entries]
        attributes = [r.get("region_attributes") or {} for _, some in regions for r in some]
        key = _naming_key(attributes, Labels(request.labels))
        labels = {label for each in attributes for label in _via_labels(each, key)}

    def draw(some: Sequence[Region], shape: Shape) -> Drawn:
        with _understanding(path, "VIA annotations"):
            for region in some:
                mask = _fill([_via_outline(region["shape_attributes"])], shape)
                for label in _via_labels(region.get("region_attributes") or {}, key):
                    yield label, mask

    return films.match([(k, functools.partial(draw, v)) for k, v in regions], sorted(labels))


def coco(request: Request) -> Listing:
    """Polygons, and run lengths both plain and compressed."""
    path, films = _locate(request)
    with _understanding(path, "COCO annotations"):
        content, regions = read_json(path), collections.defaultdict(list)
        names = {category["id"]: str(category["name"]) for category in content["categories"]}
        for region in content["annotations"]:
            regions[region["image_id"]].append((names[region["category_id"]], region))
        used = sorted({label for some in regions.values() for label, _ in some})
        images = [(image["file_name"], image, regions[image["id"]]) for image in content["images"]]

    def draw(image: Region, some: Sequence[tuple[str, Region]], shape: Shape) -> Drawn:
        size = image.get("height") or shape[0], image.get("width") or shape[1]
        if size != shape:
            raise InputError(
                f"It is {shape[1]}x{shape[0]}, but was annotated at {size[1]}x{size[0]}. "
                "Give the pictures that were annotated as --images."
            )
        with _understanding(path, "COCO annotations"):
            for label, region in some:
                yield label, _coco_mask(region.get("segmentation"), shape)

    return films.match([(k, functools.partial(draw, a, b)) for k, a, b in images], used)


def _locate(request: Request) -> tuple[Path, Films]:
    path = request.source
    if path.is_dir():
        found = [p for p in sorted(path.rglob("*.json")) if not p.name.startswith(".")]
        if len(found) != 1:
            raise InputError(f"{path} holds {len(found)} JSON files. Give one of them as SOURCE.")
        path = found[0]
    folder = request.source if request.source.is_dir() else path.parent
    beside = [p for p in (folder / "images", folder.absolute().parent / "images") if p.is_dir()]
    in_own_folder = folder.name.lower() == "annotations" or folder / "images" in beside
    return path, Films(request.images or (beside[0] if beside and in_own_folder else folder))


@contextlib.contextmanager
def _understanding(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path} cannot be read as {kind} ({cause}). Export it again.") from None


def _values(regions: Any) -> list[Region]:
    return list(regions.values() if isinstance(regions, dict) else regions)


def _naming_key(attributes: Sequence[Region], labels: Labels) -> str | None:
    """The attribute whose values name regions; None where the attributes' own names do."""
    uses = collections.Counter(key for each in attributes for key in each)
    if any(canonical(key) in labels.renamed for key in uses):
        return None
    named = [key for key in uses for a in attributes if {*_via_labels(a, key)} & {*labels.renamed}]
    usual = [key for word in _NAMING_KEYS for key in uses if word in key.lower()]
    shared = [key for key, count in uses.items() if count == sum(map(bool, attributes))]
    if len(shared) > 1 and not named and not usual:
        raise InputError(
            f"Regions have the attributes {', '.join(shared)}. Give --labels VALUE=STRUCTURE for "
            "a value of the one that names them."
        )
    return next(iter([*named, *usual, *shared]), None)


def _via_labels(attributes: Region, key: str | None) -> list[str]:
    value = attributes if key is None else attributes.get(key, "")
    names = [k for k, v in value.items() if v is not False] if isinstance(value, dict) else [value]
    return [canonical(str(name)) for name in names] or [""]


def _via_outline(shape: Region) -> list[float]:
    """As x, y, x, y and so on. A point has none, and a line is closed."""
    if shape["name"] == "rect":
        left, top = shape["x"], shape["y"]
        right, bottom = left + shape["width"], top + shape["height"]
        return [left, top, right, top, right, bottom, left, bottom]
    if shape["name"] in ("circle", "ellipse"):
        angles = np.linspace(0, 2 * np.pi, 180, endpoint=False)
        wide, high = (shape["r" if shape["name"] == "circle" else key] for key in ("rx", "ry"))
        rim = (wide * np.cos(angles) + 1j * high * np.sin(angles)) * np.exp(
            1j * shape.get("theta", 0)
        )
        return np.column_stack([rim.real + shape["cx"], rim.imag + shape["cy"]]).ravel().tolist()
    if shape["name"] == "point":
        return []
    return np.column_stack([shape["all_points_x"], shape["all_points_y"]]).ravel().tolist()


def _coco_mask(segmentation: Any, shape: Shape) -> np.ndarray:
    if not segmentation:
        raise InputError("A region has a box and no outline. Export segmentations.")
    if isinstance(segmentation, list):
        return _fill(segmentation, shape)
    if tuple(segmentation["size"]) != shape:
        raise ValueError("run lengths are not of their picture's size")
    if isinstance(segmentation["counts"], list):
        segmentation = coco_masks.frPyObjects(segmentation, *shape)
    if coco_masks.area(coco_masks.merge([segmentation])) > np.prod(shape):
        raise ValueError("run lengths overrun their picture")
    return coco_masks.decode(segmentation) > 0


def _fill(outlines: Sequence[Sequence[float]], shape: Shape) -> np.ndarray:
    """The union of polygons. The picture's corner, not a pixel's centre, is at the origin."""
    polygons = [np.asarray(outline, float) for outline in outlines if len(outline) >= 6]
    if not all((np.abs(polygon) < 2 * max(shape)).all() for polygon in polygons):
        raise InputError("An outline lies far outside it. Give the pictures that were annotated.")
    if not polygons:
        return np.zeros(shape, bool)
    encoded = coco_masks.frPyObjects([polygon.tolist() for polygon in polygons], *shape)
    return coco_masks.decode(coco_masks.merge(encoded)) > 0
