"""Imports a table of run-length masks, as `jcxr predict --mask-table` writes."""

import functools
from collections.abc import Mapping

from jcxr.data.importers.films import FilmFinder
from jcxr.data.importers.items import (
    FilmAnnotation,
    ImportListing,
    ImportRequest,
    LabelledMasks,
    Shape,
)
from jcxr.errors import InputError
from jcxr.io import mask_table


def run_lengths(request: ImportRequest) -> ImportListing:
    """Lists the films of the table that `request` names, or of that folder's `masks.csv`."""
    path = request.source / mask_table.FILE_NAME if request.source.is_dir() else request.source
    if not request.images:
        raise InputError(f"{path} does not say where its films are. Add --images DIR.")
    annotations = [
        FilmAnnotation(name, functools.partial(_draw, masks), ())
        for name, masks in mask_table.read_mask_table(path).items()
    ]
    listing = ImportListing()
    listing.add_annotations(FilmFinder(request.images), annotations)
    return listing


def _draw(masks: Mapping[str, mask_table.TableMask], _: Shape) -> LabelledMasks:
    return [(structure, mask.decode()) for structure, mask in masks.items()]
