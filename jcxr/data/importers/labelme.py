"""Reads LabelMe's JSON files, of which there is one for each film."""

import base64
import functools
import io
import os
import posixpath
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np
from PIL import Image

from jcxr.data.importers import regions
from jcxr.data.importers.documents import (
    JsonObject,
    check_annotated_size,
    find_documents,
    find_films,
    read_json,
    report_malformed,
)
from jcxr.data.importers.films import FilmFinder, FilmNotFoundError
from jcxr.data.importers.items import ImportItem, ImportListing, ImportRequest, LabelledMasks, Shape
from jcxr.data.importers.labels import LabelMapping, label_text
from jcxr.data.importers.regions import RasterRegion
from jcxr.errors import InputError
from jcxr.imaging.similarity import correlation
from jcxr.io import raster
from jcxr.io.film import check_extent
from jcxr.io.reader import read

_FORMAT_NAME = "LabelMe annotations"
_MIN_EMBEDDED_CORRELATION = 0.98  # Between a film and the copy of it that a JSON file holds.


class _LabelMeDocument(NamedTuple):
    """Holds what is needed of a JSON file before its regions are drawn.

    Attributes:
        path: the JSON file.
        image_path: the film's path as the file states it, with forward slashes.
        has_embedded_film: whether the file holds a copy of its film.
        labels: the label of each of its regions.
        flags: the flags that are set on the film as a whole.
    """

    path: Path
    image_path: str
    has_embedded_film: bool
    labels: list[str]
    flags: list[str]


def labelme(request: ImportRequest) -> ImportListing:
    """Lists the films of a folder of LabelMe's JSON files, or of one such file."""
    if not request.source.exists():
        raise InputError(f"There is no folder {request.source}. Check the path.")
    labels = LabelMapping(request.labels)
    films = find_films(request)
    if request.source.is_dir():
        root = request.source
        paths = find_documents(root, ".json")
    else:
        root = request.source.parent
        paths = [request.source]
    listing = ImportListing()
    documents = []
    used_labels: set[str] = set()
    for path in paths:
        try:
            document = _read_document(path)
        except InputError as error:
            listing.failures.append(str(error))
        else:
            documents.append(document)
            used_labels.update(document.labels)
    by_absolute_path = {os.path.abspath(path): path for path in films.paths}

    def item_of(document: _LabelMeDocument) -> ImportItem:
        film, film_id = _find_film(
            document, root, films, by_absolute_path, indexed_only=bool(request.images)
        )
        draw = functools.partial(_draw, document.path, film, labels, listing.notes)
        checked = labels.checked_labels(used_labels, document.labels, document.flags)
        if film:
            return ImportItem(film_id, film, draw, checked=checked)
        listing.notes.append(f"{document.path}: its film is the copy that it holds.")
        convert = functools.partial(_read_embedded_film, document.path)
        return ImportItem(film_id, document.path, draw, checked=checked, convert=convert)

    for document in documents:
        if document.flags:
            flags = ", ".join(document.flags)
            listing.notes.append(f"{document.path}: flags mark no pixels ({flags}).")
        try:
            listing.items.append(item_of(document))
        except InputError as error:
            listing.failures.append(f"{document.path}: {error}")
    return listing


def _read_document(path: Path) -> _LabelMeDocument:
    with report_malformed(path, _FORMAT_NAME):
        content = read_json(path)
        labels = [label_text(region["label"]) for region in content["shapes"]]
        flags = [name for name, is_set in (content.get("flags") or {}).items() if is_set]
        image_path = (content.get("imagePath") or path.stem).replace("\\", "/")
        return _LabelMeDocument(path, image_path, bool(content.get("imageData")), labels, flags)


def _find_film(
    document: _LabelMeDocument,
    root: Path,
    films: FilmFinder,
    by_absolute_path: Mapping[str, Path],
    *,
    indexed_only: bool,
) -> tuple[Path | None, str]:
    """Finds a document's film where the document says it is, or by its name if it has moved.

    Args:
        document: the JSON file whose film is wanted.
        root: the folder that holds all the JSON files.
        films: the films that were indexed.
        by_absolute_path: each of `films.paths` under its absolute path.
        indexed_only: whether to pass over a film at the stated path that is not among `films`.

    Returns:
        The film's path, or None if only the document's own copy is left; and the film's id. A film
        that is not among `films` takes its id from the document's path.
    """
    document_id = document.path.relative_to(root).with_suffix("").as_posix()
    stated_path = os.path.abspath(document.path.parent / document.image_path)
    if stated_path in by_absolute_path:
        film = by_absolute_path[stated_path]
        return film, films.id(film)
    if os.path.isfile(stated_path) and not indexed_only:
        return Path(stated_path), document_id
    name = document.image_path
    if not PureWindowsPath(name).anchor:  # It is relative to the document's folder.
        folder = document.path.parent.relative_to(root).as_posix()
        name = posixpath.normpath(posixpath.join(folder, name))
    try:
        film = films.find(name)
    except FilmNotFoundError:
        if document.has_embedded_film:
            return None, document_id
        raise
    return film, films.id(film)


def _draw(
    path: Path, film: Path | None, labels: LabelMapping, notes: list[str], shape: Shape
) -> LabelledMasks:
    """Draws the masks of the JSON file at `path`, having checked that they are of `film`."""
    with report_malformed(path, _FORMAT_NAME):
        content = read_json(path)
        check_annotated_size(content.get("imageHeight"), content.get("imageWidth"), shape)
        if film and content.get("imageData"):
            _check_same_picture(path, _decode_picture(path, content["imageData"]), film)
        labelled = (
            (label_text(region["label"]), _rasterise(path, region, shape))
            for region in content["shapes"]
        )
        return regions.merge_by_label(str(path), labelled, labels, notes, layered=True)


def _check_same_picture(path: Path, annotated: np.ndarray, film: Path) -> None:
    """Refuses a film that has the annotated picture's name, but not its content."""
    pixels = read(film).pixels
    check_annotated_size(annotated.shape[0], annotated.shape[1], pixels.shape)
    if abs(correlation(annotated, pixels)) < _MIN_EMBEDDED_CORRELATION:
        raise InputError(
            f"{path} was drawn on another picture, of which it holds a copy. Correct its "
            "imagePath, or give the pictures that were annotated as --images."
        )


def _read_embedded_film(path: Path) -> np.ndarray:
    with report_malformed(path, _FORMAT_NAME):
        return _decode_picture(path, read_json(path)["imageData"])


def _decode_picture(path: Path, text: str) -> np.ndarray:
    """Decodes a picture that the file at `path` holds in base 64, as grey levels (H, W)."""
    content = io.BytesIO(base64.b64decode(text))
    try:
        with Image.open(content, formats=("PNG", "JPEG", "TIFF", "BMP")) as image:
            check_extent(str(path), height=image.height, width=image.width, frames=1)
            return raster.grey(image)
    except (OSError, SyntaxError, EOFError, Image.DecompressionBombError):
        raise ValueError("a picture in it is damaged or far too large") from None


def _rasterise(path: Path, region: JsonObject, shape: Shape) -> RasterRegion:
    """Draws one of the `shapes` of the JSON file at `path`."""
    points = regions.as_points(region["points"])
    kind = region.get("shape_type") or "polygon"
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
            return _paste_mask(_decode_picture(path, region["mask"]) > 0, points, shape)
    raise ValueError(f"a {kind} of {len(points)} points is no shape that jcxr knows")


def _paste_mask(mask: np.ndarray, corners: np.ndarray, shape: Shape) -> RasterRegion:
    """Pastes a small mask on the film, where `corners` (2, 2) are its first pixel and its last."""
    left, top = corners.min(0)
    right, bottom = corners.max(0)
    box_shape = (bottom - top + 1, right - left + 1)
    if np.abs(np.subtract(mask.shape, box_shape)).max() > 1:
        raise ValueError("a mask is not of the size of its box")
    return regions.patch(mask, int(left), int(top), shape)
