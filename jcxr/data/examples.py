"""From a case's files to what a network learns from: its masks, or its target picture."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jcxr.data.case import Case, CaseError, check_size
from jcxr.data.survey import Fingerprint, digest, inspect
from jcxr.errors import InputError
from jcxr.imaging import contrast, geometry
from jcxr.imaging.morphology import Box
from jcxr.imaging.structures import TARGET, Structures, mirror_name
from jcxr.io.film import Film
from jcxr.io.reader import read

# Gives a film's region, and the square image of it that the network is to see.
Viewer = Callable[[Film], tuple[Box, np.ndarray]]


class Example(NamedTuple):
    """A film (S, S) in float32, and its soft uint8 masks (S, S) by structure."""

    image: np.ndarray
    masks: dict[str, np.ndarray]


def make_example(case: Case, view: Viewer, structures: Structures) -> tuple[Fingerprint, Example]:
    """Only the masks of `structures`, and of their mirror images, are kept."""
    if TARGET in case.masks:
        return _pair_record(case, view)
    film, masks, identity = inspect(case)
    region, image = view(film)
    wanted = {*structures.supervised, *map(mirror_name, structures.supervised)}
    small = {n: geometry.coverage(masks[n][region], image.shape) for n in masks if n in wanted}
    return identity, Example(image, small)


def as_pairs(cases: Sequence[Case]) -> list[Case]:
    """`cases`, with their targets in place of their masks."""
    if not any(case.target for case in cases):
        folder = Path(cases[0].dataset, "targets")
        raise InputError(f"There are no films without bones. Put them in {folder}/<id>.png.")
    return [dataclasses.replace(c, masks={TARGET: c.target} if c.target else {}) for c in cases]


def read_target(case: Case, film: Film) -> np.ndarray:
    """In the grey levels of its file, which `contrast.match` can bring to the film's."""
    target = read(path := str(case.target)).pixels
    check_size(path, target, str(case.image), film.pixels.shape)
    if not target.any():
        raise InputError(f"{path} is blank. Export it again, or remove it.")
    return target


def _pair_record(case: Case, view: Viewer) -> tuple[Fingerprint, Example]:
    film, _, identity = inspect(dataclasses.replace(case, masks={}))
    try:
        target = read_target(case, film)
    except InputError as error:
        raise CaseError([str(error)]) from None
    region, image = view(film)
    small = contrast.match(geometry.resize(target[region], image.shape), image)
    identity = dataclasses.replace(identity, masks=digest([target]))
    return identity, Example(image, {TARGET: np.rint(255 * small).astype(np.uint8)})
