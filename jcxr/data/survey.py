"""Decodes every case, to find its faults and to learn what identifies it."""

import dataclasses
import hashlib
from collections.abc import Callable, Sequence

import numpy as np

from jcxr.data.case import Case, CaseError, load_case
from jcxr.imaging import geometry
from jcxr.imaging.morphology import border_fraction
from jcxr.imaging.structures import Masks, side_offsets
from jcxr.imaging.upright import turned_mask
from jcxr.io.film import Film
from jcxr.runtime.parallel import share_films

THUMBNAIL = 16


@dataclasses.dataclass(frozen=True, slots=True)
class Fingerprint:
    """What tells one case from another.

    Attributes:
        film: a digest of the decoded pixels.
        masks: a digest of the decoded masks.
        thumbnail: of zero mean and unit length. It hardly changes when a film is saved again.
    """

    film: str
    masks: str
    thumbnail: np.ndarray


def inspect(case: Case) -> tuple[Film, Masks, Fingerprint]:
    """A case's film, masks and identity. Raises `CaseError` if it is unfit to train on."""
    film, masks = load_case(case)
    assert film, "Data sets are listed from their images."
    faults = _label_faults(case, masks)
    if not film.pixels.any():
        faults.append(f"{case.image} is blank. Export it again, or remove it.")
    if faults:
        raise CaseError(faults)
    return film, masks, _identity(film, {name: masks[name] for name in sorted(case.masks)})


def identify_film(case: Case) -> Fingerprint:
    """Returns the identity of a case's film alone, whatever is wrong with its masks."""
    return inspect(dataclasses.replace(case, masks={}))[2]


def _identity(film: Film, masks: Masks) -> Fingerprint:
    thumbnail = geometry.resize(film.pixels, (THUMBNAIL, THUMBNAIL)).ravel()
    thumbnail = thumbnail - thumbnail.mean()
    return Fingerprint(
        digest([film.pixels]),
        digest([np.packbits(mask) for mask in masks.values()], *masks),
        (thumbnail / (np.linalg.norm(thumbnail) or 1)).astype(np.float16),
    )


def survey(
    cases: Sequence[Case],
    faults: list[str],
    identify: Callable[[Case], Fingerprint] = lambda case: inspect(case)[2],
) -> dict[str, Fingerprint]:
    """The identity of each sound case, by id. Adds what is wrong with the rest to `faults`."""

    def attempt(case: Case) -> Fingerprint | list[str]:
        try:
            return identify(case)
        except CaseError as error:
            return error.faults

    identities = {}
    for case, result in zip(cases, share_films(attempt, cases, "Reading"), strict=True):
        if isinstance(result, list):
            faults += result
        else:
            identities[case.id] = result
    return identities


def _label_faults(case: Case, masks: Masks) -> list[str]:
    faults = [
        f"{path} is marked all round its rim. Make the structure white and the background black."
        for name, path in case.masks.items()
        if border_fraction(masks[name]) > 0.9
    ]
    if not faults and (turned := turned_mask(masks)):
        name, cause = turned
        path = case.masks.get(name) or case.masks[f"left_{name.removesuffix('s')}"]
        return [f"{path} {cause}. Save the masks as the film is, with the head at the top."]
    return faults + [
        f"{case.masks[left]} lies to the left of {right} in the picture, but sides are the "
        "patient's. Swap the two masks."
        for (left, right), (_, across) in side_offsets(masks).items()
        if across < 0
    ]


def digest(arrays: Sequence[np.ndarray], *names: str) -> str:
    digest = hashlib.sha256(repr((names, [array.shape for array in arrays])).encode())
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:16]
