"""DICOM segmentations, matched with their films by UID."""

import collections
import contextlib
import functools
from collections.abc import Sequence
from pathlib import Path

from jcxr.data.importers.items import Drawn, Films, Item, Listing, Request, Shape
from jcxr.errors import InputError
from jcxr.io.dicom.reader import opened
from jcxr.io.dicom.segments import read_segments, referenced_films
from jcxr.io.reader import is_dicom


def dicom_seg(request: Request) -> Listing:
    listing, films, segmentations = Listing(), dict[str, Path](), collections.defaultdict(list)
    for path in Films(request.source).paths:
        try:
            for uid in referenced_films(str(path)) if is_dicom(str(path)) else ():
                segmentations[uid].append(path)
        except InputError as error:
            listing.failures.append(str(error))
    ours = {path for paths in segmentations.values() for path in paths}
    found = Films(request.images or request.source, ours.__contains__)
    for path in found.paths:
        with contextlib.suppress(InputError), opened(str(path)) as header:
            films.setdefault(str(header.get("SOPInstanceUID")), path)
    for uid, paths in segmentations.items():
        if uid in films:
            draw = functools.partial(_draw, paths, uid)
            listing.items.append(Item(found.id(films[uid]), films[uid], draw))
        else:
            listing.failures.append(f"{paths[0]} is of no film in {found.folder}. Give --images.")
    return listing


def _draw(paths: Sequence[Path], uid: str, shape: Shape) -> Drawn:
    owners: dict[str, Path] = {}
    for path in paths:
        for label, mask in read_segments(str(path), uid):
            if owners.setdefault(label, path) != path:
                raise InputError(f"{owners[label]} and {path} both hold {label}. Remove one.")
            yield label, mask
