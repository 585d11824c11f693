"""Scores that suit lesions, which are small, come in pieces, and are missing from many films."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from jcxr.evaluation import statistics
from jcxr.evaluation.statistics import divide
from jcxr.imaging import geometry
from jcxr.imaging.morphology import bounding_box, full_box

FIGURES = (
    *("pooled_dice", "mean_dice", "pooled_iou", "mean_iou", "pooled_precision", "pooled_recall"),
    *("false_alarms", "film_sensitivity", "auc", "lesion_sensitivity", "false_marks_per_film"),
)
THRESHOLDS = (0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98)

_TOUCHING = np.ones((3, 3), bool)
_SWEEP_GRID = (256, 256)


class Tally(NamedTuple):
    """One film's counts for one structure. A lesion, or a mark, is a connected piece of a mask.

    Attributes:
        lesions_found: those that any mark overlaps.
        false_marks: those that overlap no lesion.
        film_score: the heat map's highest value, or without one, the share of the film marked.
    """

    true_px: int
    marked_px: int
    hit_px: int
    lesions: int
    lesions_found: int
    false_marks: int
    film_score: float


def tally(marked: np.ndarray, truth: np.ndarray, heat: np.ndarray | None) -> Tally:
    hit = marked & truth
    (lesions, found), (marks, true_marks) = _pieces(truth, hit), _pieces(marked, hit)
    areas = (int(np.count_nonzero(mask)) for mask in (truth, marked, hit))
    score = float(marked.mean() if heat is None else heat.max())
    return Tally._make([*areas, lesions, found, marks - true_marks, score])


def sweep(heat: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Lesions found and false marks, (`THRESHOLDS`, 2). Marks are counted on a small grid."""
    box = bounding_box(truth) if truth.any() else full_box((1, 1))
    labels, count = ndimage.label(truth[box], _TOUCHING)
    peaks = np.zeros(count + 1, np.float32)
    np.maximum.at(peaks, labels[truth[box]], heat[box][truth[box]])
    if truth.size > np.prod(_SWEEP_GRID):
        heat, truth = geometry.resize(heat, _SWEEP_GRID), geometry.coverage(truth, _SWEEP_GRID) > 0
    marks = (_pieces(hot, hot & truth) for hot in (heat > level for level in THRESHOLDS))
    return np.c_[(peaks[1:, None] > THRESHOLDS).sum(0), [every - true for every, true in marks]]


def _pieces(mask: np.ndarray, hit: np.ndarray) -> tuple[int, int]:
    """How many `mask` has, and how many of them `hit` touches."""
    if not mask.any():
        return 0, 0
    labels, count = ndimage.label(mask[box := bounding_box(mask)], _TOUCHING)
    return count, int(np.count_nonzero(np.bincount(labels[hit[box]])))


def figures(weights: np.ndarray, tallies: Sequence[Tally]) -> np.ndarray:
    """`FIGURES` (R, M), for each row of the films' `weights` (R, n).

    Overlaps are of the films with lesions; `false_alarms` is the share of the others with any mark.
    """
    true, marked, hit, lesions, found, false, score = np.array(tallies, float).T
    sick, well, either = weights * (true > 0), weights * (true == 0), true + marked - hit
    ones = np.ones_like(true)

    def ratio(films: np.ndarray, above: np.ndarray, below: np.ndarray = ones) -> np.ndarray:
        return divide(films @ above, films @ below)

    columns = (
        ratio(sick, 2 * hit, true + marked),
        ratio(sick, 2 * hit / np.maximum(true + marked, 1)),
        ratio(sick, hit, either),
        ratio(sick, hit / np.maximum(either, 1)),
        ratio(sick, hit, marked),
        ratio(sick, hit, true),
        ratio(well, marked > 0),
        ratio(sick, marked > 0),
        _auc(sick, well, score),
        ratio(weights, found, lesions),
        ratio(weights, false),
    )
    return np.stack(columns, 1)


def _auc(sick: np.ndarray, well: np.ndarray, score: np.ndarray) -> np.ndarray:
    """The chance that a film with lesions outscores one without. A tie counts a half."""
    order = np.argsort(score)
    starts = np.unique(score[order], return_index=True)[1]
    sick, well = (np.add.reduceat(x[:, order], starts, 1) for x in (sick, well))
    return divide((sick * (well.cumsum(1) - well / 2)).sum(1), sick.sum(1) * well.sum(1))


def summarise(
    tallies: Sequence[Tally], sweeps: Sequence[np.ndarray], patients: Sequence[Hashable]
) -> dict[str, Any]:
    """Of one structure. It has a "froc" curve only if there is a sweep for every film."""
    sick, count = sum(each.true_px > 0 for each in tallies), sum(each.lesions for each in tallies)
    curve = zip(THRESHOLDS, sum(sweeps, np.zeros((len(THRESHOLDS), 2))).tolist(), strict=True)
    return {
        "films_with": sick,
        "films_without": len(tallies) - sick,
        "lesions": count,
        **statistics.estimate(FIGURES, lambda weights: figures(weights, tallies), patients),
        "froc": [
            {"threshold": t, "sensitivity": found / count, "false_marks": false / len(tallies)}
            for t, (found, false) in curve
            if count and len(sweeps) == len(tallies)
        ],
    }


def background(marked: Sequence[np.ndarray], truth: Sequence[np.ndarray]) -> tuple[int, ...]:
    """The true, marked and hit pixels of what is no lesion of any kind."""
    ours, theirs = (~np.logical_or.reduce(masks) for masks in (marked, truth))
    return tuple(int(np.count_nonzero(mask)) for mask in (theirs, ours, ours & theirs))


def summarise_classes(
    films: Sequence[Mapping[str, Tally]],
    backgrounds: Sequence[Sequence[int]],
    patients: Sequence[Hashable],
) -> dict[str, Any]:
    """The tuberculosis paper's figures, for films that all have the same structures.

    Its means are over classes, of which the background is one, with pixels pooled over all films.
    A film's type is right if exactly the classes that it shows are marked.
    """
    names = list(films[0])
    areas = [[film[name][:3] for name in names] for film in films]
    true, marked, hit = np.concatenate([areas, np.array(backgrounds)[:, None]], 1).transpose(
        2, 0, 1
    )
    right, sick = ((true > 0) == (marked > 0))[:, :-1].all(1), true[:, :-1].any(1)
    ratios = (hit, true + marked - hit), (hit, marked), (hit, true), (2 * hit, true + marked)

    def statistic(weights: np.ndarray) -> np.ndarray:
        shown = weights @ (true + marked) > 0
        each = [weights @ above / np.maximum(weights @ below, 1) for above, below in ratios]
        types = [divide(w @ right, w.sum(1)) for w in (weights, weights * sick)]
        # With no lesion to find, a mean would be the background's alone.
        means = [np.where(weights @ sick > 0, x.sum(1) / shown.sum(1), np.nan) for x in each]
        return np.stack([*means, *types], 1)

    keys = "miou", "precision", "recall", "f1", "type_accuracy", "type_accuracy_with_lesions"
    counts = {"classes": names, "films": len(films), "films_with": int(sick.sum())}
    return counts | statistics.estimate(keys, statistic, patients)
