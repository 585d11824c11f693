"""Masks in which each number or colour is a structure: pictures, NIfTI, and nnU-Net's layout."""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from jcxr.data.importers.items import Drawn, Films, Item, Listing, Request, Shape, read_json
from jcxr.data.importers.labels import ANY, Labels
from jcxr.errors import InputError
from jcxr.io import nifti
from jcxr.io.files import find_pictures, picture_id, require_folder
from jcxr.io.masks import COLOUR, read_labels

_MASK_FOLDERS = ("labels", "masks", "label", "mask", "annotations", "segmentations")
_MASK_ENDING = re.compile(r"[-_. ](masks?|labels?|seg|segmentation)$", re.IGNORECASE)
_MOST_LABELS = 32


def labelmap(request: Request) -> Listing:
    """Masks lie in `labels/` or `masks/` beside `images/`, or else are all of the source."""
    require_folder(request.source)
    folders = [p for p in sorted(request.source.iterdir()) if p.name.lower() in _MASK_FOLDERS]
    if not folders and not request.images:
        raise InputError(
            f"{request.source} has no folder labels or masks. Give the folder of masks as SOURCE, "
            "and that of the films as --images."
        )
    root = folders[0] if folders else request.source
    films = _films(request, lambda path: path.is_relative_to(root) and not request.images)
    masks = {root / name for name in find_pictures(root)} - {*films.paths}
    return _match(request, films, root, sorted(path.relative_to(root).as_posix() for path in masks))


def nifti_masks(request: Request) -> Listing:
    require_folder(request.source)
    names = [name for name in find_pictures(request.source) if nifti.is_nifti(name)]
    return _match(request, _films(request, lambda p: nifti.is_nifti(p.name)), request.source, names)


def nnunet(request: Request) -> Listing:
    """A raw data set of version 1 or 2, with one channel. A label may be a region of several."""
    path = request.source / "dataset.json"
    try:
        listed = read_json(path)["labels"].items()
        values = {v: [int(k)] for k, v in listed if k.isdigit() and isinstance(v, str)} or {
            name: np.ravel(np.asarray(value, int)).tolist() for name, value in listed
        }
    except (AttributeError, KeyError, TypeError, ValueError):
        raise InputError(f"{path} does not list labels as nnU-Net does. Correct it.") from None
    ignored, listing = values.pop("ignore", []), Listing()
    has_test = any((request.source / "labelsTs").glob("*"))

    def draw(file: Path | None, shape: Shape) -> Drawn:
        if not file:
            return []
        if np.isin(labels := _read(file), ignored).any():
            raise InputError("It has ignored pixels, which jcxr cannot hold. Label them.")
        if (unknown := np.setdiff1d(labels, np.concatenate([[0], *values.values()]))).size:
            raise InputError(f"The label {unknown[0]} is not in {path}. Add it there.")
        return [(k, np.isin(labels, v)) for k, v in values.items()]

    for part, split in (("Tr", "train"), ("Ts", "test"))[: 1 + has_test]:
        images, masks = (
            _by_stem(request.source / f"{kind}{part}") for kind in ("images", "labels")
        )
        if other := [file for name, file in images.items() if not name.endswith("_0000")]:
            raise InputError(f"{other[0]} is not channel 0000. Keep one channel for each case.")
        films = {name.removesuffix("_0000"): file for name, file in images.items()}
        listing.failures += [f"{masks[k]} has no film. Add it." for k in masks if k not in films]
        columns = {"split": split} if has_test else {}
        listing.items += [
            Item(name, file, functools.partial(draw, masks.get(name)), columns)
            for name, file in films.items()
        ]
    return listing


def _films(request: Request, skip: Callable[[Path], bool]) -> Films:
    images = request.source / "images"
    return Films(request.images or (images if images.is_dir() else request.source), skip)


def _match(request: Request, films: Films, root: Path, names: Sequence[str]) -> Listing:
    def film_name(name: str) -> str:
        try:
            films.find(_stem(name))
        except InputError:
            return _MASK_ENDING.sub("", _stem(name))
        return _stem(name)

    drawers = [(film_name(name), functools.partial(_draw, root / name)) for name in names]
    return films.match(drawers, [label for label in Labels(request.labels).renamed if label != ANY])


def _draw(path: Path, shape: Shape) -> Drawn:
    labels = _read(path)
    values = np.unique(labels)
    if len(values) > _MOST_LABELS:
        raise InputError(
            f"{path} has {len(values)} values, so it is blurred or is no label map. Save it as "
            "PNG, and resize it by nearest neighbour."
        )
    for value in values[values != 0]:
        yield f"#{value - COLOUR:06x}" if value >= COLOUR else str(value), labels == value


def _read(path: Path) -> np.ndarray:
    if nifti.is_nifti(path.name):
        return np.rint(nifti.read_plane(str(path))).astype(np.int32)
    return read_labels(str(path))


def _stem(name: str) -> str:
    return nifti.ENDING.sub("", name) if nifti.is_nifti(name) else picture_id(name)


def _by_stem(folder: Path) -> Mapping[str, Path]:
    return {_stem(name): folder / name for name in find_pictures(folder)} if folder.is_dir() else {}
