"""Decodes cases, to find their faults and to compute the fingerprints that identify them."""

import dataclasses
import hashlib
from collections.abc import Callable, Sequence

import numpy as np

from jcxr.data.case import Case, CaseError, load_case
from jcxr.imaging import geometry
from jcxr.imaging.morphology import border_fraction
from jcxr.imaging.structures import Masks, side_offsets
from jcxr.imaging.upright import find_turned_mask
from jcxr.io.film import Film
from jcxr.runtime.parallel import share_films

THUMBNAIL_SIZE = 16

_MAX_BORDER_FRACTION = 0.9  # A mask that covers more of the image's border is taken as inverted.


@dataclasses.dataclass(frozen=True, slots=True)
class Fingerprint:
    """Holds what tells one case's contents from another's, whatever its files are called.

    Attributes:
        film: a digest of the decoded pixels.
        masks: a digest of the decoded masks.
        thumbnail: the film at 16x16 pixels, as float16 (256,) of zero mean and unit length. It
            hardly changes when a film is saved again.
    """

    film: str
    masks: str
    thumbnail: np.ndarray


def load_checked_case(case: Case) -> tuple[Film, Masks, Fingerprint]:
    """Decodes and checks a case, and returns its film, its masks and its fingerprint.

    Raises:
        CaseError: if it is unfit to train on: a file cannot be read, the film is blank, or a mask
            is of another size, inverted, turned or on the wrong side.
    """
    film, masks = load_case(case)
    assert film, "Data sets are listed from their images."
    faults = _label_faults(case, masks)
    if not film.pixels.any():
        faults.append(f"{case.image} is blank. Export it again, or remove it.")
    if faults:
        raise CaseError(faults)
    stored_masks = {name: masks[name] for name in sorted(case.masks)}
    return film, masks, fingerprint_of(film, stored_masks)


def fingerprint_case(case: Case) -> Fingerprint:
    """Returns a case's fingerprint, or raises `CaseError` as `load_checked_case` does."""
    _, _, fingerprint = load_checked_case(case)
    return fingerprint


def fingerprint_film(case: Case) -> Fingerprint:
    """Returns the fingerprint of a case's film alone, whatever is wrong with its masks."""
    return fingerprint_case(dataclasses.replace(case, masks={}))


def fingerprint_cases(
    cases: Sequence[Case],
    faults: list[str],
    identify: Callable[[Case], Fingerprint] = fingerprint_case,
) -> dict[str, Fingerprint]:
    """Decodes cases in parallel, and returns the fingerprint of each valid one by its id.

    Args:
        cases: cases that have films.
        faults: receives a message for each thing that is wrong with the others.
        identify: returns one case's fingerprint, or raises `CaseError`.
    """

    def fingerprint_or_faults(case: Case) -> Fingerprint | list[str]:
        try:
            return identify(case)
        except CaseError as error:
            return error.faults

    results = share_films(fingerprint_or_faults, cases, "Reading")
    fingerprints = {}
    for case, result in zip(cases, results, strict=True):
        if isinstance(result, list):
            faults += result
        else:
            fingerprints[case.id] = result
    return fingerprints


def array_digest(arrays: Sequence[np.ndarray], *names: str) -> str:
    """Returns 16 hex digits of the SHA-256 of `names` and of the arrays' shapes and bytes."""
    shapes = [array.shape for array in arrays]
    hasher = hashlib.sha256(repr((names, shapes)).encode())
    for array in arrays:
        hasher.update(np.ascontiguousarray(array).data)
    return hasher.hexdigest()[:16]


def fingerprint_of(film: Film, masks: Masks) -> Fingerprint:
    """Returns the fingerprint of a film and masks that have been decoded."""
    thumbnail = geometry.resize(film.pixels, (THUMBNAIL_SIZE, THUMBNAIL_SIZE)).ravel()
    thumbnail = thumbnail - thumbnail.mean()
    thumbnail = thumbnail / (np.linalg.norm(thumbnail) or 1)
    packed_masks = [np.packbits(mask) for mask in masks.values()]
    return Fingerprint(
        film=array_digest([film.pixels]),
        masks=array_digest(packed_masks, *masks.keys()),
        thumbnail=thumbnail.astype(np.float16),
    )


def _label_faults(case: Case, masks: Masks) -> list[str]:
    """Returns a message for each mask that is inverted, turned or on the wrong side."""
    inverted = [
        f"{path} is marked all round its rim. Make the structure white and the background black."
        for name, path in case.masks.items()
        if border_fraction(masks[name]) > _MAX_BORDER_FRACTION
    ]
    if not inverted and (turned := find_turned_mask(masks)):
        name, cause = turned
        # A union that was derived has no file, so its left side's is named.
        path = case.masks.get(name) or case.masks[f"left_{name.removesuffix('s')}"]
        return [f"{path} {cause}. Save the masks as the film is, with the head at the top."]
    swapped = [
        f"{case.masks[left]} lies to the left of {right} in the picture, but sides are the "
        "patient's. Swap the two masks."
        for (left, right), (_, rightwards) in side_offsets(masks).items()
        if rightwards < 0
    ]
    return inverted + swapped
