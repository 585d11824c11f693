"""Fills in the masks that training films lack with a teacher's probabilities."""

import dataclasses
import functools
import logging
from collections.abc import Collection, Mapping

import numpy as np
from scipy import ndimage

from jcxr.data.case import Case, load_case
from jcxr.data.examples import Example
from jcxr.data.fingerprints import Fingerprint
from jcxr.errors import InputError
from jcxr.evaluation.overlap import overlap
from jcxr.imaging.morphology import remove_small_components
from jcxr.imaging.structures import (
    SOLID,
    Masks,
    Structures,
    mirror_name,
    names_with_unions,
    side_pairs,
)
from jcxr.inference.context import FilmContext
from jcxr.inference.pipeline import Pipeline
from jcxr.inference.preprocessor import Preprocessor
from jcxr.runtime.parallel import share_films
from jcxr.workflows.train.dataset import Dataset

logger = logging.getLogger(__name__)

_EDGE_PIXELS = 2  # How far round a small component its probabilities are cleared.


def teach(
    dataset: Dataset,
    teacher: Pipeline,
    preprocessor: Preprocessor,
    *,
    name: object,
    min_agreement: float = 0,
    only: Collection[str] = (),
) -> Dataset:
    """Runs `teacher` once on each training film that lacks a mask, and caches what it finds.

    A film that the teacher flags keeps its own masks, and gains none.

    Args:
        preprocessor: the student's, on whose grid the probabilities are kept.
        name: plain values that tell this teacher's entries in the cache from any other's.
        min_agreement: a film's own mask is replaced if its Dice with the teacher's is below this.
        only: the structures to teach, or none for all that the teacher finds.

    Returns:
        `dataset`, which now gives those films with the teacher's masks beside their own.
    """
    structures = dataset.structures

    def make(case: Case) -> tuple[Fingerprint, Example]:
        own = dataset.cache.get(case)
        film, _ = load_case(dataclasses.replace(case, masks={}))
        assert film, "Data sets are listed from their images."
        context = FilmContext(film)
        prediction = teacher.predict(context)
        if not prediction.flags:
            taught = prediction.resampled(preprocessor(context).region, len(own.image))
            taught = {k: taught[k] for k in taught if not only or k in names_with_unions(only)}
            own = own._replace(masks=merge_masks(own.masks, taught, structures, min_agreement))
        return dataset.fingerprints[case.id], own

    cache = dataset.cache.derived(make, name)

    def has_masks(case: Case) -> bool:
        cache.add(case)
        return bool(cache.get(case).masks)

    cases = dataset.teachable(complete=min_agreement > 0)
    found = share_films(has_masks, cases, "Teaching")
    taught = {case.id: cache for case, has in zip(cases, found, strict=True) if has}
    if not taught and not dataset.with_masks("train"):
        raise InputError(
            "The teacher flags every training film, so there is nothing to learn. See why with "
            "`jcxr predict`, or choose another teacher.model."
        )
    if flagged := len(cases) - len(taught):
        logger.info("The teacher flags %d films without masks, and draws none on them.", flagged)
    return dataclasses.replace(dataset, taught=taught)


def merge_masks(
    own: Masks, taught: Mapping[str, np.ndarray], structures: Structures, min_agreement: float = 0
) -> dict[str, np.ndarray]:
    """Adds a teacher's probabilities to a film's own masks, wherever those say nothing.

    A mask of both lungs says something of each, and a mask of one says something of both.

    Args:
        own: uint8 (S, S) by structure, as in `Example`. The result is alike.
        taught: float32 (S, S) by structure, from 0 to 1.
        structures: what the student outputs.
        min_agreement: as in `teach`.
    """
    wanted = {*structures.supervised, *map(mirror_name, structures.supervised)}
    soft = {name: _as_mask(name, taught[name]) for name in taught if name in wanted}
    overlapping = functools.partial(_overlapping_names, side_pairs({*own, *taught, *wanted}))

    def disagrees(name: str) -> bool:
        return name in soft and overlap(soft[name] > 127, own[name] > 127)["dice"] < min_agreement

    wrong = set(filter(disagrees, own))
    kept = {name: mask for name, mask in own.items() if wrong.isdisjoint(overlapping(name))}
    added = {name: mask for name, mask in soft.items() if overlapping(name).isdisjoint(kept)}
    return kept | added


def _overlapping_names(unions: Mapping[str, tuple[str, str]], name: str) -> set[str]:
    """Returns `name`, with its sides if it is a union, or with its union if it is a side."""
    return {name, *unions.get(name, ()), *(union for union in unions if name in unions[union])}


def _as_mask(name: str, probabilities: np.ndarray) -> np.ndarray:
    """Scales probabilities to uint8. Anatomy loses its small components, as in prediction."""
    if name in SOLID:
        mask = probabilities > 0.5
        kept = remove_small_components(mask)
        if (small := mask & ~kept).any():
            cleared = ndimage.binary_dilation(small, iterations=_EDGE_PIXELS) & ~kept
            probabilities = np.where(cleared, 0, probabilities)
    return np.rint(255 * probabilities.clip(0, 1)).astype(np.uint8)
