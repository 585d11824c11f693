"""Summaries of scores, with 95% intervals from a bootstrap over patients."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence

import numpy as np

from jcxr.evaluation.ctr import ENLARGED

Summary = dict[str, float | None]
# Maps rows of weights for the cases (R, n) to figures (R, M).
Statistic = Callable[[np.ndarray], np.ndarray]

_RESAMPLES = 2000
_WEIGHTS_AT_ONCE = 2**22


def describe(
    values: Mapping[str, Sequence[float]], patients: Sequence[Hashable]
) -> dict[str, Summary]:
    """The mean, its interval, the spread and the extremes of each series. NaN is left out."""
    table = np.array(list(values.values()), float).T
    intervals = _bootstrap(lambda weights: _means(weights, table), patients)
    summaries = {}
    for name, column, (low, high) in zip(values, table.T, intervals, strict=True):
        known = column[~np.isnan(column)]
        measures: dict[str, Callable] = {
            "mean": np.mean,
            "median": np.median,
            "min": np.min,
            "max": np.max,
        }
        summaries[name] = {
            "n": len(known),
            **{key: float(f(known)) if len(known) else None for key, f in measures.items()},
            "std": float(known.std(ddof=1)) if len(known) > 1 else None,
            "ci_low": _number(low),
            "ci_high": _number(high),
        }
    return summaries


def paired_p(differences: np.ndarray, patients: Sequence[Hashable]) -> float | None:
    """The two-sided chance of so large a mean difference, were each patient's sign a coin's toss.

    It is exact for up to 13 patients, and None for fewer than two. NaN is left out.
    """
    from scipy import stats  # Only studies need wait for it.

    known = ~np.isnan(differences)
    owners = _numbered([p for p, has in zip(patients, known, strict=True) if has])
    sums = np.bincount(owners, differences[known])
    if len(sums) < 2:
        return None
    batch = max(_WEIGHTS_AT_ONCE // len(sums), 1)
    test = stats.permutation_test((sums,), np.sum, permutation_type="samples", batch=batch, rng=0)
    return float(test.pvalue)


def holm(chances: Sequence[float]) -> list[float]:
    """Holm's adjustment of p-values for their number."""
    order = np.argsort(chances)
    scaled = np.take(chances, order) * np.arange(len(order), 0, -1)
    return np.minimum(np.maximum.accumulate(scaled), 1)[np.argsort(order)].tolist()


def ctr_errors(predicted: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Absolute errors. A ratio that was missed (NaN) gets the largest that a ratio can have."""
    worst = np.maximum(reference, 1 - reference)
    return np.where(np.isnan(predicted), worst, np.abs(predicted - reference))


def agreement(
    predicted: np.ndarray, reference: np.ndarray, patients: Sequence[Hashable]
) -> dict[str, Summary]:
    """How well ratios agree with their references.

    A missed ratio (NaN) is a wrong call for `sensitivity` and `specificity`. It has no place in
    `bias`, the limits of agreement or `icc`, which describe the measured pairs.
    """
    enlarged = reference > ENLARGED
    table = np.stack(
        [
            np.where(enlarged, predicted > ENLARGED, np.nan),
            np.where(enlarged, np.nan, predicted <= ENLARGED),
        ],
        axis=1,
    )
    names = ("sensitivity", "specificity", "bias", "lower_limit", "upper_limit", "icc")

    def statistics(weights: np.ndarray) -> np.ndarray:
        bias, variance, _ = _moments(weights, predicted - reference)
        limits = [bias + z * np.sqrt(variance) for z in (0, -1.96, 1.96)]
        return np.c_[
            _means(weights, table), np.stack([*limits, icc(predicted, reference, weights)], 1)
        ]

    return estimate(names, statistics, patients)


def estimate(
    names: Sequence[str], statistic: Statistic, patients: Sequence[Hashable]
) -> dict[str, Summary]:
    """The value and the interval of each of the figures that `statistic` gives."""
    values, intervals = statistic(np.ones((1, len(patients))))[0], _bootstrap(statistic, patients)
    return {
        name: {"value": _number(value), "ci_low": _number(low), "ci_high": _number(high)}
        for name, value, (low, high) in zip(names, values, intervals, strict=True)
    }


def difference(first: Statistic, second: Statistic) -> Statistic:
    return lambda weights: first(weights) - second(weights)


def mean_of(values: Sequence[float]) -> Statistic:
    """NaN is left out."""
    return lambda weights: _means(weights, np.array(values, float)[:, None])


def bootstrap_p(statistic: Statistic, patients: Sequence[Hashable]) -> list[float | None]:
    """The two-sided chance of each figure's being zero, from where its resamples fall."""
    return [
        min(2 * (min((x <= 0).sum(), (x >= 0).sum()) + 1) / (len(x) + 1), 1) if len(x) else None
        for x in _resamples(statistic, patients)
    ]


def icc(a: np.ndarray, b: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Shrout and Fleiss's ICC(2,1), absolute agreement, for each row of case `weights` (R, n)."""
    _, variance, n = _moments(weights, a + b)
    cases = variance / 2
    bias, variance, _ = _moments(weights, a - b)
    error, raters = variance / 2, n * bias**2 / 2
    return divide(cases - error, cases + error + divide(2 * (raters - error), n))


def divide(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """NaN where `b` is zero."""
    return a / np.where(b > 1e-12, b, np.nan)


def _means(weights: np.ndarray, table: np.ndarray) -> np.ndarray:
    return divide(weights @ np.nan_to_num(table), weights @ ~np.isnan(table))


def _moments(weights: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The weighted mean, sample variance and count."""
    n = weights @ ~np.isnan(x)
    mean, square = _means(weights, np.c_[x, x**2]).T
    return mean, divide(n * np.maximum(square - mean**2, 0), n - 1), n


def _bootstrap(statistic: Statistic, patients: Sequence[Hashable]) -> np.ndarray:
    """Percentile intervals (M, 2)."""
    known = _resamples(statistic, patients)
    return np.array([np.percentile(x, [2.5, 97.5]) if len(x) else [np.nan] * 2 for x in known])


def _resamples(statistic: Statistic, patients: Sequence[Hashable]) -> list[np.ndarray]:
    """Whole patients are drawn, since one patient's films are not independent."""
    owner, count, rng = _numbered(patients), len(set(patients)), np.random.default_rng(0)
    if count < 2:
        return [np.empty(0)] * statistic(np.ones((1, len(owner)))).shape[1]
    rows = max(_WEIGHTS_AT_ONCE // len(owner), 1)
    samples = []
    for start in range(0, _RESAMPLES, rows):
        draws = rng.integers(count, size=(min(rows, _RESAMPLES - start), count))
        draws += count * np.arange(len(draws))[:, None]
        weights = np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape)
        samples.append(statistic(weights[:, owner].astype(float)))
    return [column[~np.isnan(column)] for column in np.concatenate(samples).T]


def _numbered(patients: Sequence[Hashable]) -> np.ndarray:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(patient, len(numbers)) for patient in patients], int)


def _number(value: float) -> float | None:
    return None if math.isnan(value) else float(value)
