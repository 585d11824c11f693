"""Public data sets, as their downloads unpack. Folders above and between do not matter."""

import collections
import dataclasses
import filecmp
import re
from collections.abc import Callable, Mapping
from pathlib import Path

from jcxr.data.importers.items import Drawn, ImportRequest, Item, Listing, Shape
from jcxr.errors import InputError
from jcxr.imaging.geometry import coverage
from jcxr.imaging.structures import canonical_name
from jcxr.io.files import find_pictures, picture_id, require_folder
from jcxr.io.masks import read_mask
from jcxr.io.tables import read_table

_SCR = ("left_lung", "right_lung", "heart", "left_clavicle", "right_clavicle")


def jsrt(request: ImportRequest) -> Listing:
    """Odd numbers are fold 1, as in SCR and the X-RayNet paper."""

    def columns(name: str) -> dict[str, object]:
        fold = 2 - int(name[-3:]) % 2
        return {
            "split": "test" if fold == request.test_fold else "train",
            "fold": fold,
            "view": "PA",
            "finding": "nodule" if name[3].upper() == "L" else "normal",
        }

    return _list(request, r"JPC[LN]N\d{3}", {name: name for name in _SCR}, columns)


def montgomery(request: ImportRequest) -> Listing:
    """Its folders are named by the picture's sides."""
    folders = {"leftmask": "right_lung", "rightmask": "left_lung"}
    return _list(request, r"MCUCXR_\d{4}_[01]", folders, _tuberculosis)


def shenzhen(request: ImportRequest) -> Listing:
    return _list(request, r"CHNCXR_\d{4}_[01]", {"_mask": "lungs"}, _tuberculosis)


def wingspan(request: ImportRequest) -> Listing:
    """The repository's small copy, or else the full set, which has a folder for each patient."""
    require_folder(request.source)
    tables = sorted(request.source.rglob("ctr_ground_truth.csv"))
    rows = read_table(tables[0]).values() if tables else ()
    ratios = {picture_id(row["id"]): row.get("ctr") for row in rows}
    names = _SCR[:3]
    # The repository holds a copy of JSRT too, in the same layout.
    if own := sorted(request.source.rglob("wingspan/png")):
        request = dataclasses.replace(request, source=own[0].parent)
    listing = _list(request, ".+", {n: n for n in names}, lambda k: {"ctr": ratios.get(k)}, "png")
    for film in [] if listing.items else sorted(request.source.rglob("original.dcm")):
        masks = {n: path for n in names if (path := film.with_name(f"{n}.png")).exists()}
        name = film.absolute().parent.name
        listing.items.append(Item(name, film, _drawer(masks), {"ctr": ratios.get(name)}))
    return listing


def _tuberculosis(name: str) -> dict[str, object]:
    return {"view": "PA", "finding": "tuberculosis" if name.endswith("1") else "normal"}


def _list(
    request: ImportRequest,
    pattern: str,
    structures: Mapping[str, str],
    columns: Callable[[str], Mapping[str, object]],
    film_folder: str = "",
) -> Listing:
    """`structures` names each folder of masks, or each ending of a mask's name.

    `film_folder` is needed where `pattern` alone does not tell films from other pictures.
    """
    films: dict[str, Path] = {}
    masks: dict[str, dict[str, Path]] = collections.defaultdict(dict)
    notes = []
    for root in filter(None, (request.images, request.source)):
        require_folder(root)
        # Of several copies of a film, a raw one comes first.
        for file in sorted(find_pictures(root), key=lambda f: not f.lower().endswith(".img")):
            path = root / file
            name, ending = re.findall(r"(?s)^(.*?)(_mask)?$", picture_id(path.name))[0]
            folder = canonical_name(path.absolute().parent.name)
            if not re.fullmatch(pattern, name, re.IGNORECASE):
                continue
            in_place = "mask" not in folder and film_folder in ("", folder)
            if structure := structures.get(ending or folder):
                first = masks[name].setdefault(structure, path)
                if first != path and not filecmp.cmp(first, path, shallow=False):
                    notes.append(f"{path} differs from {first}, which is used.")
            elif not ending and (in_place or root == request.images):
                films.setdefault(name, path)
    failures = [
        f"{min(paths.values())} has no film. Add it, or give the films' folder as --images."
        for name, paths in masks.items()
        if name not in films
    ]
    items = [Item(name, films[name], _drawer(masks[name]), columns(name)) for name in sorted(films)]
    return Listing(items, failures, published=True, notes=notes)


def _drawer(paths: Mapping[str, Path]) -> Callable[[Shape], Drawn]:
    """Masks are often published smaller than their films, so they are scaled to them."""

    def draw(shape: Shape) -> Drawn:
        for structure, path in paths.items():
            mask = read_mask(str(path))
            if abs(mask.shape[0] * shape[1] / (mask.shape[1] * shape[0]) - 1) > 0.01:
                raise InputError(f"{path} is not of its film's proportions. Download both again.")
            yield structure, mask if mask.shape == shape else coverage(mask, shape) > 127

    return draw
