"""Samples the pixels of validation films to which a stacked ensemble is fitted."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jcxr.data.case import Case, SplitRule, load_case, subsample
from jcxr.imaging.geometry import coverage
from jcxr.inference.context import FilmContext
from jcxr.inference.orientation import Orientation
from jcxr.methods.ensemble import EnsembleSegmenter
from jcxr.runtime.parallel import map_films
from jcxr.workflows.evaluate import film_records, selection
from jcxr.workflows.evaluate.film_records import FilmRecord

_MAX_FILMS = 500
_MAX_PIXELS = 2**20


class PixelSample(NamedTuple):
    """Holds P pixels, with what each member made of them and the truth, for K structures.

    Attributes:
        outputs: float32 (P, members, K).
        truth: float32 (P, K), from 0 to 1.
        labelled: bool (P, K). Where it is false, the truth means nothing.
    """

    outputs: np.ndarray
    truth: np.ndarray
    labelled: np.ndarray


def validation_cases(
    cases: Sequence[Case], rule: SplitRule, history: Sequence[FilmRecord]
) -> Sequence[Case]:
    """Picks `val` cases that no member was trained on, since a member is too sure of those."""
    trained_on = [record for record in history if record.split == "train"]
    val = [case for case in selection.with_splits(cases, rule, []) if case.split == "val"]
    seen, _ = film_records.find_learned(trained_on, val, cases)
    return subsample(_MAX_FILMS, [case for case in val if case.id not in seen])


def sample_pixels(ensemble: EnsembleSegmenter, cases: Sequence[Case]) -> PixelSample:
    """Runs the members on each of `cases`, and draws an equal number of pixels from each."""

    def sample(seed: int) -> PixelSample:
        return _sample_film(ensemble, cases[seed], _MAX_PIXELS // len(cases), seed)

    samples = map_films(sample, range(len(cases)), "Fitting")
    return PixelSample._make(np.concatenate(arrays) for arrays in zip(*samples, strict=True))


def _sample_film(ensemble: EnsembleSegmenter, case: Case, count: int, seed: int) -> PixelSample:
    film, masks = load_case(case)
    assert film, "Data sets are listed from their images."
    context, names = FilmContext(film), ensemble.structures.names
    region, image = ensemble.preprocess(context)
    outputs = ensemble.member_outputs(context, Orientation())
    truth = np.zeros(outputs.shape[1:], np.float32)
    for channel, name in enumerate(names):
        if name in masks:
            truth[channel] = coverage(masks[name][region], image.shape) / 255

    count = min(count, image.size)
    rows, columns = np.random.default_rng(seed).integers(len(image), size=(2, count))
    return PixelSample(
        outputs=np.moveaxis(outputs[..., rows, columns], -1, 0),
        truth=np.moveaxis(truth[..., rows, columns], -1, 0),
        labelled=np.tile([name in masks for name in names], (count, 1)),
    )
