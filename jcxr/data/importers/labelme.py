"""Reads LabelMe's JSON files, of which there is one for each film."""

import base64
import functools
import io
import os
import posixpath
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from jcxr.data.importers import regions
from jcxr.data.importers.documents import (
    check_annotated_size,
    films_near,
    find_documents,
    read_json,
    understanding,
)
from jcxr.data.importers.films import Films, NoFilm
from jcxr.data.importers.items import Drawn, ImportRequest, Item, Listing, Shape
from jcxr.data.importers.labels import Labels, label_text
from jcxr.errors import InputError
from jcxr.imaging.similarity import correlation
from jcxr.io import raster
from jcxr.io.film import check_extent
from jcxr.io.reader import read

Fields = Mapping[str, Any]

_KIND = "LabelMe annotations"
_SAME_PICTURE = 0.98  # The least correlation of a film with LabelMe's own copy of it.


class _Document(NamedTuple):
    """Holds what is needed of a JSON file before its shapes are drawn."""

    path: Path
    image_path: str
    has_picture: bool
    labels: list[str]
    flags: list[str]


def labelme(request: ImportRequest) -> Listing:
    """Lists the films of a folder of JSON files, or of one file."""
    if not request.source.exists():
        raise InputError(f"There is no folder {request.source}. Check the path.")
    is_folder = request.source.is_dir()
    root = request.source if is_folder else request.source.parent
    listing, labels, films = Listing(), Labels(request.labels), films_near(request)
    documents = []
    for path in find_documents(root, ".json") if is_folder else [request.source]:
        try:
            documents.append(_read_document(path))
        except InputError as error:
            listing.failures.append(str(error))
    used = {label for document in documents for label in document.labels}
    listed = {os.path.abspath(path): path for path in films.paths}

    def item_of(document: _Document) -> Item:
        own_id = document.path.relative_to(root).with_suffix("").as_posix()
        stated = os.path.abspath(document.path.parent / document.image_path)
        film, film_id = None, own_id
        if stated in listed:
            film, film_id = listed[stated], films.id(listed[stated])
        elif os.path.isfile(stated) and not request.images:
            film = Path(stated)
        elif film := _find_by_name(document, root, films):
            film_id = films.id(film)
        draw = functools.partial(_draw, document.path, film, labels, listing.notes)
        checked = labels.looked_for(used, document.labels, document.flags)
        if film:
            return Item(film_id, film, draw, checked=checked)
        listing.notes.append(f"{document.path}: its film is the copy that it holds.")
        convert = functools.partial(_embedded_film, document.path)
        return Item(film_id, document.path, draw, checked=checked, convert=convert)

    for document in documents:
        if document.flags:
            flags = ", ".join(document.flags)
            listing.notes.append(f"{document.path}: flags mark no pixels ({flags}).")
        try:
            listing.items.append(item_of(document))
        except InputError as error:
            listing.failures.append(f"{document.path}: {error}")
    return listing


def _read_document(path: Path) -> _Document:
    with understanding(path, _KIND):
        content = read_json(path)
        labels = [label_text(fields["label"]) for fields in content["shapes"]]
        flags = [name for name, is_set in (content.get("flags") or {}).items() if is_set]
        image_path = (content.get("imagePath") or path.stem).replace("\\", "/")
        return _Document(path, image_path, bool(content.get("imageData")), labels, flags)


def _find_by_name(document: _Document, root: Path, films: Films) -> Path | None:
    """Finds a film that has moved. Gives None if only the document's own copy of it is left."""
    name = document.image_path
    if not PureWindowsPath(name).anchor:  # It starts from the document's folder.
        folder = document.path.parent.relative_to(root).as_posix()
        name = posixpath.normpath(posixpath.join(folder, name))
    try:
        return films.find(name)
    except NoFilm:
        if document.has_picture:
            return None
        raise


def _draw(path: Path, film: Path | None, labels: Labels, notes: list[str], shape: Shape) -> Drawn:
    with understanding(path, _KIND):
        content = read_json(path)
        check_annotated_size(content.get("imageHeight"), content.get("imageWidth"), shape)
        if film and content.get("imageData"):
            _check_same_picture(path, _decode(path, content["imageData"]), film)
        labelled = (
            (label_text(each["label"]), _region(path, each, shape)) for each in content["shapes"]
        )
        return regions.combine(str(path), labelled, labels, notes, layered=True)


def _check_same_picture(path: Path, annotated: np.ndarray, film: Path) -> None:
    """Refuses a film that has the annotated picture's name, but not its content."""
    pixels = read(film).pixels
    check_annotated_size(annotated.shape[0], annotated.shape[1], pixels.shape)
    if abs(correlation(annotated, pixels)) < _SAME_PICTURE:
        raise InputError(
            f"{path} was drawn on another picture, of which it holds a copy. Correct its "
            "imagePath, or give the pictures that were annotated as --images."
        )


def _embedded_film(path: Path) -> np.ndarray:
    with understanding(path, _KIND):
        return _decode(path, read_json(path)["imageData"])


def _decode(path: Path, text: str) -> np.ndarray:
    """Decodes a picture that the file at `path` holds in base 64, as grey levels (H, W)."""
    content = io.BytesIO(base64.b64decode(text))
    try:
        with Image.open(content, formats=("PNG", "JPEG", "TIFF", "BMP")) as image:
            check_extent(str(path), height=image.height, width=image.width, frames=1)
            return raster.grey(image)
    except (OSError, SyntaxError, EOFError, Image.DecompressionBombError):
        raise ValueError("a picture in it is damaged or far too large") from None


def _region(path: Path, fields: Fields, shape: Shape) -> regions.Region:
    points = regions.as_points(fields["points"])
    kind = fields.get("shape_type") or "polygon"
    match kind, len(points):
        case ("polygon", _) | ("rectangle" | "oriented_rectangle" | "rotation", 4):
            return regions.polygon(points, shape)
        case "rectangle", 2:
            return regions.box(points, shape)
        case "circle", 2:
            radius = np.linalg.norm(points[1] - points[0])
            return regions.ellipse(points[0], np.array([radius, radius]), shape)
        case "line" | "linestrip", _:
            return regions.line(points, shape)
        case "point" | "points", _:
            return regions.dots(points, shape)
        case "mask", 2:
            return _mask(_decode(path, fields["mask"]) > 0, points, shape)
    raise ValueError(f"a {kind} of {len(points)} points is no shape that jcxr knows")


def _mask(mask: np.ndarray, corners: np.ndarray, shape: Shape) -> regions.Region:
    """Places a mask, whose `corners` are its first pixel and its last."""
    (left, top), (right, bottom) = corners.min(0), corners.max(0)
    spans = bottom - top + 1, right - left + 1
    if np.abs(np.subtract(mask.shape, spans)).max() > 1:
        raise ValueError("a mask is not of the size of its box")
    return regions.patch(mask, int(left), int(top), shape)
