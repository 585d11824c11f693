"""Scores lesions, which are small, may be many to a film, and are absent from many films.

A lesion is an 8-connected component of a true mask, and a mark is one of a predicted mask. A
positive film has at least one lesion.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from jcxr.evaluation import overlap, statistics
from jcxr.evaluation.statistics import divide
from jcxr.imaging import geometry
from jcxr.imaging.morphology import bounding_box, full_box

METRICS = (
    "pooled_dice",
    "mean_dice",
    "pooled_iou",
    "mean_iou",
    "pooled_precision",
    "pooled_recall",
    "false_alarms",
    "film_sensitivity",
    "auc",
    "lesion_sensitivity",
    "false_marks_per_film",
)
FROC_THRESHOLDS = (0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98)

_CLASS_METRICS = "miou", "precision", "recall", "f1", "type_accuracy", "type_accuracy_with_lesions"
_EIGHT_CONNECTED = np.ones((3, 3), bool)
_FROC_GRID = (256, 256)


class Tally(NamedTuple):
    """Holds one film's counts for one kind of lesion. Its fields name CSV columns and JSON keys.

    Attributes:
        true_px: the true mask's area, tp + fn.
        marked_px: the predicted mask's area, tp + fp.
        hit_px: the area that they share, tp.
        lesions: how many connected components the true mask has.
        lesions_found: how many lesions any mark overlaps.
        false_marks: how many marks overlap no lesion.
        film_score: the heat map's highest value or, without one, the fraction of the film marked.
    """

    true_px: int
    marked_px: int
    hit_px: int
    lesions: int
    lesions_found: int
    false_marks: int
    film_score: float


def tally(predicted: np.ndarray, truth: np.ndarray, heat: np.ndarray | None) -> Tally:
    """Counts the pixels, lesions and marks of two boolean (H, W) masks, with any heat map."""
    intersection = predicted & truth
    lesions, lesions_found = _count_components(truth, intersection)
    marks, true_marks = _count_components(predicted, intersection)
    return Tally(
        true_px=int(np.count_nonzero(truth)),
        marked_px=int(np.count_nonzero(predicted)),
        hit_px=int(np.count_nonzero(intersection)),
        lesions=lesions,
        lesions_found=lesions_found,
        false_marks=marks - true_marks,
        film_score=float(predicted.mean() if heat is None else heat.max()),
    )


def froc_counts(heat: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Counts one film's lesions found and false marks, at each threshold of the FROC curve.

    For speed, the marks of a large film are counted on a small grid.

    Args:
        heat: float32 (H, W), from 0 to 1.
        truth: bool (H, W).

    Returns:
        Integers (len(FROC_THRESHOLDS), 2): the lesions found, then the false marks.
    """
    box = bounding_box(truth) if truth.any() else full_box((1, 1))
    labels, count = ndimage.label(truth[box], _EIGHT_CONNECTED)
    peaks = np.zeros(count + 1, np.float32)
    np.maximum.at(peaks, labels[truth[box]], heat[box][truth[box]])
    lesions_found = (peaks[1:, None] > FROC_THRESHOLDS).sum(0)

    if truth.size > np.prod(_FROC_GRID):
        heat = geometry.resize(heat, _FROC_GRID)
        truth = geometry.coverage(truth, _FROC_GRID) > 0
    false_marks = []
    for threshold in FROC_THRESHOLDS:
        predicted = heat > threshold
        marks, true_marks = _count_components(predicted, predicted & truth)
        false_marks.append(marks - true_marks)
    return np.column_stack([lesions_found, false_marks])


def _count_components(mask: np.ndarray, subset: np.ndarray) -> tuple[int, int]:
    """Returns how many connected components `mask` has, and how many its `subset` touches."""
    if not mask.any():
        return 0, 0
    box = bounding_box(mask)
    labels, count = ndimage.label(mask[box], _EIGHT_CONNECTED)
    return count, int(np.count_nonzero(np.bincount(labels[subset[box]])))


def weighted_metrics(weights: np.ndarray, tallies: Sequence[Tally]) -> np.ndarray:
    """Computes `METRICS` for each weighting of the films.

    Dice, IoU, precision and recall are over positive films: "pooled" from their summed counts,
    and "mean" film by film. `film_sensitivity` is the fraction of positive films with any mark,
    and `false_alarms` that of the others.

    Args:
        weights: (R, n), how often each of n films counts in each of R resamples.
        tallies: one for each film.

    Returns:
        (R, len(METRICS)), with NaN where a metric is undefined.
    """
    true_px, marked_px, tp, lesions, lesions_found, false_marks, score = np.array(tallies, float).T
    fn = true_px - tp
    fp = marked_px - tp
    positives = weights * (true_px > 0)
    negatives = weights * (true_px == 0)
    pooled = positives @ tp, positives @ fn, positives @ fp

    def mean(values: np.ndarray, films: np.ndarray) -> np.ndarray:
        # Only films of weight 0 have NaN, which would still spoil the sum.
        return divide(films @ np.nan_to_num(values), films.sum(1))

    columns = {
        "pooled_dice": overlap.dice(*pooled),
        "mean_dice": mean(overlap.dice(tp, fn, fp), positives),
        "pooled_iou": overlap.jaccard(*pooled),
        "mean_iou": mean(overlap.jaccard(tp, fn, fp), positives),
        "pooled_precision": divide(positives @ tp, positives @ marked_px),
        "pooled_recall": divide(positives @ tp, positives @ true_px),
        "false_alarms": mean(marked_px > 0, negatives),
        "film_sensitivity": mean(marked_px > 0, positives),
        "auc": statistics.auc(positives, negatives, score),
        "lesion_sensitivity": divide(weights @ lesions_found, weights @ lesions),
        "false_marks_per_film": mean(false_marks, weights),
    }
    return np.stack([columns[name] for name in METRICS], 1)


def statistic_of(tallies: Sequence[Tally]) -> statistics.Statistic:
    """Returns `weighted_metrics` of these films as a statistic to bootstrap."""
    return lambda weights: weighted_metrics(weights, tallies)


def summarise(
    tallies: Sequence[Tally], sweeps: Sequence[np.ndarray], patients: Sequence[Hashable]
) -> dict[str, Any]:
    """Summarises one kind of lesion over many films, as in `summary.json`.

    Args:
        tallies: one for each film.
        sweeps: the `froc_counts` of each film that has a heat map.
        patients: each film's patient.

    Returns:
        Counts of films and lesions, each of `METRICS` with its interval, and the "froc" curve. The
        curve is empty unless there are lesions and every film has a heat map.
    """
    positives = sum(film.true_px > 0 for film in tallies)
    lesions = sum(film.lesions for film in tallies)
    froc = []
    if lesions and len(sweeps) == len(tallies):
        totals = np.sum(sweeps, axis=0).tolist()
        for threshold, (lesions_found, false_marks) in zip(FROC_THRESHOLDS, totals, strict=True):
            point = {
                "threshold": threshold,
                "sensitivity": lesions_found / lesions,
                "false_marks": false_marks / len(tallies),
            }
            froc.append(point)
    return {
        "films_with": positives,
        "films_without": len(tallies) - positives,
        "lesions": lesions,
        **statistics.estimate(METRICS, statistic_of(tallies), patients),
        "froc": froc,
    }


def background_areas(
    predicted: Sequence[np.ndarray], truth: Sequence[np.ndarray]
) -> tuple[int, ...]:
    """Returns (true_px, marked_px, hit_px) for the background, given a mask of each lesion kind."""
    predicted_background = ~np.logical_or.reduce(predicted)
    true_background = ~np.logical_or.reduce(truth)
    masks = true_background, predicted_background, predicted_background & true_background
    return tuple(int(np.count_nonzero(mask)) for mask in masks)


def summarise_classes(
    films: Sequence[Mapping[str, Tally]],
    backgrounds: Sequence[Sequence[int]],
    patients: Sequence[Hashable],
) -> dict[str, Any]:
    """Summarises all kinds of lesion together, with the tuberculosis paper's metrics.

    MIoU, precision, recall and F1 pool the pixels of all films. They are then averaged over the
    classes that are labelled or predicted anywhere, of which the background is one. A film counts
    for `type_accuracy` if exactly the classes that it shows are marked.

    Args:
        films: each film's tallies by structure. All must have the same structures.
        backgrounds: each film's `background_areas`.
        patients: each film's patient.
    """
    names = list(films[0])
    areas = []  # (films, classes, 3), with the background as the last class.
    for film, background in zip(films, backgrounds, strict=True):
        lesion_areas = [film[name][:3] for name in names]
        areas.append([*lesion_areas, background])
    true_px, marked_px, hit_px = np.array(areas).transpose(2, 0, 1)
    has_right_types = ((true_px > 0) == (marked_px > 0))[:, :-1].all(1)
    is_positive = true_px[:, :-1].any(1)

    def statistic(weights: np.ndarray) -> np.ndarray:
        tp = weights @ hit_px
        fn = weights @ true_px - tp
        fp = weights @ marked_px - tp
        classes_present = (tp + fn + fp > 0).sum(1)
        positives = weights * is_positive

        def mean_over_classes(values: np.ndarray) -> np.ndarray:
            mean = np.nan_to_num(values).sum(1) / classes_present
            # With no lesion to find, the mean would be the background's alone.
            return np.where(positives.any(1), mean, np.nan)

        columns = {
            "miou": mean_over_classes(overlap.jaccard(tp, fn, fp)),
            "precision": mean_over_classes(divide(tp, tp + fp)),
            "recall": mean_over_classes(divide(tp, tp + fn)),
            "f1": mean_over_classes(overlap.dice(tp, fn, fp)),
            "type_accuracy": divide(weights @ has_right_types, weights.sum(1)),
            "type_accuracy_with_lesions": divide(positives @ has_right_types, positives.sum(1)),
        }
        return np.stack([columns[name] for name in _CLASS_METRICS], 1)

    counts = {"classes": names, "films": len(films), "films_with": int(is_positive.sum())}
    return counts | statistics.estimate(_CLASS_METRICS, statistic, patients)
