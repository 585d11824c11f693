"""Reads public data sets as their downloads unpack, whatever folders lie above and between."""

import collections
import dataclasses
import filecmp
import functools
import re
from collections.abc import Callable, Mapping
from pathlib import Path

from jcxr.data.importers.items import ImportItem, ImportListing, ImportRequest, LabelledMasks, Shape
from jcxr.errors import InputError
from jcxr.imaging.geometry import coverage
from jcxr.imaging.structures import canonical_name
from jcxr.io.files import find_pictures, picture_id, require_folder
from jcxr.io.masks import read_mask
from jcxr.io.tables import read_table

_SCR_STRUCTURES = ("left_lung", "right_lung", "heart", "left_clavicle", "right_clavicle")
_WINGSPAN_STRUCTURES = ("left_lung", "right_lung", "heart")
_ID_AND_MASK_SUFFIX = re.compile(r"(?s)^(.*?)(_mask)?$")


def jsrt(request: ImportRequest) -> ImportListing:
    """Lists the JSRT films, with SCR's masks of the lungs, heart and clavicles.

    Films with odd numbers are fold 1, as in SCR and the X-RayNet paper.
    """

    def columns(film_id: str) -> dict[str, object]:
        fold = 1 if int(film_id[-3:]) % 2 else 2
        return {
            "split": "test" if fold == request.test_fold else "train",
            "fold": fold,
            "view": "PA",
            "finding": "nodule" if film_id[3].upper() == "L" else "normal",
        }

    structures = {name: name for name in _SCR_STRUCTURES}
    return _list_published(request, r"JPC[LN]N\d{3}", structures, columns)


def montgomery(request: ImportRequest) -> ImportListing:
    """Lists the Montgomery County films, with a mask of each lung.

    Its folders of masks are named by the picture's sides, and not by the patient's.
    """
    structures = {"leftmask": "right_lung", "rightmask": "left_lung"}
    return _list_published(request, r"MCUCXR_\d{4}_[01]", structures, _tuberculosis_columns)


def shenzhen(request: ImportRequest) -> ImportListing:
    """Lists the Shenzhen films, with one mask of both lungs."""
    return _list_published(request, r"CHNCXR_\d{4}_[01]", {"_mask": "lungs"}, _tuberculosis_columns)


def wingspan(request: ImportRequest) -> ImportListing:
    """Lists the Wingspan films, with their CTR and their masks of the lungs and heart.

    It reads the repository's small copy, or else the full set, which has a folder for each patient.
    """
    require_folder(request.source)
    tables = sorted(request.source.rglob("ctr_ground_truth.csv"))
    rows = read_table(tables[0]).values() if tables else ()
    ctr_by_id = {picture_id(row["id"]): row.get("ctr") for row in rows}

    def columns(film_id: str) -> dict[str, object]:
        return {"ctr": ctr_by_id.get(film_id)}

    # The repository holds a copy of JSRT too, in the same layout.
    if png_folders := sorted(request.source.rglob("wingspan/png")):
        request = dataclasses.replace(request, source=png_folders[0].parent)
    structures = {name: name for name in _WINGSPAN_STRUCTURES}
    listing = _list_published(request, ".+", structures, columns, film_folder="png")
    if listing.items:
        return listing
    for film in sorted(request.source.rglob("original.dcm")):
        candidates = {name: film.with_name(f"{name}.png") for name in _WINGSPAN_STRUCTURES}
        masks = {name: path for name, path in candidates.items() if path.exists()}
        film_id = film.absolute().parent.name
        draw = functools.partial(_read_masks, masks)
        listing.items.append(ImportItem(film_id, film, draw, columns(film_id)))
    return listing


def _tuberculosis_columns(film_id: str) -> dict[str, object]:
    """Returns the cells of a Montgomery or Shenzhen film, whose id's last digit is its finding."""
    return {"view": "PA", "finding": "tuberculosis" if film_id.endswith("1") else "normal"}


def _list_published(
    request: ImportRequest,
    id_pattern: str,
    structures: Mapping[str, str],
    columns: Callable[[str], Mapping[str, object]],
    film_folder: str = "",
) -> ImportListing:
    """Lists the films and masks anywhere below `request.images` and `request.source`.

    Args:
        request: gives the folders to search.
        id_pattern: a regular expression for the ids of the data set's films, in either case.
        structures: the structure for each name of a folder of masks, or for the suffix `_mask`.
        columns: returns a film's cells of `cases.csv`, given its id.
        film_folder: the name of the films' folder, needed where `id_pattern` alone does not tell
            films from other pictures.
    """
    films: dict[str, Path] = {}
    masks: dict[str, dict[str, Path]] = collections.defaultdict(dict)
    listing = ImportListing(published=True)
    roots = [request.images, request.source] if request.images else [request.source]
    for root in roots:
        require_folder(root)
        # Of several copies of a film, a raw one comes first.
        for file in sorted(find_pictures(root), key=lambda name: not name.lower().endswith(".img")):
            path = root / file
            film_id, mask_suffix = _ID_AND_MASK_SUFFIX.findall(picture_id(path.name))[0]
            if not re.fullmatch(id_pattern, film_id, re.IGNORECASE):
                continue
            folder = canonical_name(path.absolute().parent.name)
            in_film_folder = "mask" not in folder and film_folder in ("", folder)
            if structure := structures.get(mask_suffix or folder):
                first = masks[film_id].setdefault(structure, path)
                if first != path and not filecmp.cmp(first, path, shallow=False):
                    listing.notes.append(f"{path} differs from {first}, which is used.")
            elif not mask_suffix and (in_film_folder or root == request.images):
                films.setdefault(film_id, path)
    listing.failures += [
        f"{min(paths.values())} has no film. Add it, or give the films' folder as --images."
        for film_id, paths in masks.items()
        if film_id not in films
    ]
    for film_id in sorted(films):
        draw = functools.partial(_read_masks, masks[film_id])
        listing.items.append(ImportItem(film_id, films[film_id], draw, columns(film_id)))
    return listing


def _read_masks(paths: Mapping[str, Path], shape: Shape) -> LabelledMasks:
    """Yields each structure's mask at the film's `shape`, since many are published smaller."""
    for structure, path in paths.items():
        mask = read_mask(str(path))
        relative_aspect_ratio = mask.shape[0] * shape[1] / (mask.shape[1] * shape[0])
        if abs(relative_aspect_ratio - 1) > 0.01:
            raise InputError(f"{path} is not of its film's proportions. Download both again.")
        if mask.shape != shape:
            mask = coverage(mask, shape) > 127
        yield structure, mask
