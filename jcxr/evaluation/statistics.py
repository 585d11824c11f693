"""Summarises scores, with 95% confidence intervals from a bootstrap over patients.

Whole patients are resampled, since one patient's films are not independent. So `patients` always
gives each case's patient, and a resample is a row of weights: how often each case was drawn.
"""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence

import numpy as np

from jcxr.evaluation.ctr import ENLARGED

Summary = dict[str, float | None]
# Maps the weights (R, n) of n cases in R resamples to M values for each resample, (R, M).
Statistic = Callable[[np.ndarray], np.ndarray]

_RESAMPLES = 2000
_WEIGHTS_AT_ONCE = 2**22  # Bounds the memory that resampling takes.
_REDUCTIONS: dict[str, Callable] = {
    "mean": np.mean,
    "median": np.median,
    "min": np.min,
    "max": np.max,
}


def describe(
    values: Mapping[str, Sequence[float]], patients: Sequence[Hashable]
) -> dict[str, Summary]:
    """Summarises each named series of values, one for each case. NaN is left out.

    Returns:
        For each series, "n", "mean", "median", "min", "max", the sample "std", and the mean's
        "ci_low" and "ci_high". Any that is undefined is None.
    """
    table = np.array(list(values.values()), float).T
    intervals = _intervals(lambda weights: _means(weights, table), patients)
    summaries = {}
    for name, column, (low, high) in zip(values, table.T, intervals, strict=True):
        known = column[~np.isnan(column)]
        summary: Summary = {"n": len(known)}
        for key, reduce in _REDUCTIONS.items():
            summary[key] = float(reduce(known)) if len(known) else None
        summary["std"] = float(known.std(ddof=1)) if len(known) > 1 else None
        summaries[name] = summary | {"ci_low": _none_if_nan(low), "ci_high": _none_if_nan(high)}
    return summaries


def paired_p(differences: np.ndarray, patients: Sequence[Hashable]) -> float | None:
    """Returns the two-sided p-value of a sign-flip permutation test on paired `differences` (n,).

    All of a patient's differences flip together, and NaN is left out. The test is exact for up to
    13 patients, and gives None for fewer than two.
    """
    from scipy import stats  # Slow to import, and only studies use it.

    known = ~np.isnan(differences)
    kept = [patient for patient, is_known in zip(patients, known, strict=True) if is_known]
    sums = np.bincount(_patient_indices(kept), differences[known])
    if len(sums) < 2:
        return None
    batch = max(_WEIGHTS_AT_ONCE // len(sums), 1)
    test = stats.permutation_test((sums,), np.sum, permutation_type="samples", batch=batch, rng=0)
    return float(test.pvalue)


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusts p-values for multiple comparisons by Holm's method (1979), and keeps their order."""
    order = np.argsort(p_values)
    scaled = np.take(p_values, order) * np.arange(len(order), 0, -1)
    adjusted = np.minimum(np.maximum.accumulate(scaled), 1)
    return adjusted[np.argsort(order)].tolist()


def ctr_errors(predicted: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Returns the CTRs' absolute errors. A missed CTR (NaN) gets the largest that is possible."""
    worst = np.maximum(reference, 1 - reference)
    return np.where(np.isnan(predicted), worst, np.abs(predicted - reference))


def agreement(
    predicted: np.ndarray, reference: np.ndarray, patients: Sequence[Hashable]
) -> dict[str, Summary]:
    """Estimates how well `predicted` CTRs (n,) agree with their `reference` values.

    Returns:
        An `estimate` of each of these:
        - "sensitivity" and "specificity" for an enlarged heart. A missed CTR (NaN) is a wrong call.
        - "bias", "lower_limit" and "upper_limit": the mean difference and the 95% limits of
          agreement (Bland and Altman, 1986). Missed CTRs are left out.
        - "icc", also without missed CTRs.
    """
    enlarged = reference > ENLARGED
    true_positive = np.where(enlarged, predicted > ENLARGED, np.nan)
    true_negative = np.where(enlarged, np.nan, predicted <= ENLARGED)
    right_calls = np.stack([true_positive, true_negative], axis=1)

    def statistic(weights: np.ndarray) -> np.ndarray:
        sensitivity, specificity = _means(weights, right_calls).T
        bias, variance, _ = _moments(weights, predicted - reference)
        # Like its limits, the bias is NaN for fewer than two pairs.
        bias_and_limits = [bias + z * np.sqrt(variance) for z in (0, -1.96, 1.96)]
        correlation = icc(predicted, reference, weights)
        return np.stack([sensitivity, specificity, *bias_and_limits, correlation], 1)

    names = ("sensitivity", "specificity", "bias", "lower_limit", "upper_limit", "icc")
    return estimate(names, statistic, patients)


def estimate(
    names: Sequence[str], statistic: Statistic, patients: Sequence[Hashable]
) -> dict[str, Summary]:
    """Evaluates a statistic on all the cases, and bootstraps its confidence intervals.

    Returns:
        For each of the statistic's outputs, under its name in `names`: "value", "ci_low" and
        "ci_high". Any that is undefined is None.
    """
    values = statistic(np.ones((1, len(patients))))[0]
    intervals = _intervals(statistic, patients)
    summaries = {}
    for name, value, (low, high) in zip(names, values, intervals, strict=True):
        summaries[name] = {
            "value": _none_if_nan(value),
            "ci_low": _none_if_nan(low),
            "ci_high": _none_if_nan(high),
        }
    return summaries


def difference(first: Statistic, second: Statistic) -> Statistic:
    """Returns the statistic `first` minus `second`, paired on the same resamples."""
    return lambda weights: first(weights) - second(weights)


def mean_of(values: Sequence[float]) -> Statistic:
    """Returns the statistic that averages `values`, one for each case. NaN is left out."""
    return lambda weights: _means(weights, np.array(values, float)[:, None])


def bootstrap_p(statistic: Statistic, patients: Sequence[Hashable]) -> list[float | None]:
    """Returns a two-sided bootstrap p-value against zero for each output of `statistic`.

    It is twice the fraction of resamples in the smaller tail, or None if no resample has a value.
    """

    def p_value(samples: np.ndarray) -> float | None:
        if not len(samples):
            return None
        in_tail = min((samples <= 0).sum(), (samples >= 0).sum())
        return min(2 * (in_tail + 1) / (len(samples) + 1), 1)

    return [p_value(samples) for samples in _bootstrap(statistic, patients)]


def icc(a: np.ndarray, b: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Returns the intraclass correlation ICC(2,1) of two raters (Shrout and Fleiss, 1979).

    It measures absolute agreement. With the mean squares of a two-way analysis of variance:

        icc = (cases - error) / (cases + error + 2 (raters - error) / n)

    Args:
        a: the first rater's values, (n,).
        b: the second rater's values, (n,).
        weights: (R, n). Each row gives one of the R results.
    """
    _, sum_variance, n = _moments(weights, a + b)
    bias, difference_variance, _ = _moments(weights, a - b)
    cases = sum_variance / 2
    error = difference_variance / 2
    raters = n * bias**2 / 2
    return divide(cases - error, cases + error + divide(2 * (raters - error), n))


def auc(positives: np.ndarray, negatives: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Returns the probability that a positive film outscores a negative one. A tie counts a half.

    `positives` and `negatives` are the films' weights (R, n), and `scores` is (n,).
    """
    order = np.argsort(scores)
    starts = np.unique(scores[order], return_index=True)[1]
    positives_at_score = np.add.reduceat(positives[:, order], starts, 1)
    negatives_at_score = np.add.reduceat(negatives[:, order], starts, 1)
    negatives_outscored = negatives_at_score.cumsum(1) - negatives_at_score / 2
    pairs = positives_at_score.sum(1) * negatives_at_score.sum(1)
    return divide((positives_at_score * negatives_outscored).sum(1), pairs)


def divide(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Divides elementwise, and gives NaN where `denominator` is not clearly above zero."""
    return numerator / np.where(denominator > 1e-12, denominator, np.nan)


def _means(weights: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Returns the weighted means (R, M) of the columns of `table` (n, M), without their NaN."""
    return divide(weights @ np.nan_to_num(table), weights @ ~np.isnan(table))


def _moments(weights: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the weighted mean, sample variance and count of `x` (n,), each (R,)."""
    n = weights @ ~np.isnan(x)
    mean, mean_square = _means(weights, np.c_[x, x**2]).T
    variance = divide(n * np.maximum(mean_square - mean**2, 0), n - 1)
    return mean, variance, n


def _intervals(statistic: Statistic, patients: Sequence[Hashable]) -> np.ndarray:
    """Returns the 95% percentile interval of each output of `statistic`, (M, 2)."""
    intervals = [
        np.percentile(samples, [2.5, 97.5]) if len(samples) else [np.nan, np.nan]
        for samples in _bootstrap(statistic, patients)
    ]
    return np.array(intervals)


def _bootstrap(statistic: Statistic, patients: Sequence[Hashable]) -> list[np.ndarray]:
    """Returns the resampled values of each output of `statistic`, without NaN.

    There are none for fewer than two patients.
    """
    patient_of_case = _patient_indices(patients)
    patient_count = len(set(patients))
    if patient_count < 2:
        outputs = statistic(np.ones((1, len(patients)))).shape[1]
        return [np.empty(0)] * outputs
    rng = np.random.default_rng(0)
    chunk_size = max(_WEIGHTS_AT_ONCE // len(patients), 1)
    samples = []
    for start in range(0, _RESAMPLES, chunk_size):
        resamples = min(chunk_size, _RESAMPLES - start)
        draws = rng.integers(patient_count, size=(resamples, patient_count))
        # With an offset for each row, one `bincount` counts the draws of all the rows.
        draws += patient_count * np.arange(resamples)[:, None]
        weights = np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape)
        samples.append(statistic(weights[:, patient_of_case].astype(float)))
    return [column[~np.isnan(column)] for column in np.concatenate(samples).T]


def _patient_indices(patients: Sequence[Hashable]) -> np.ndarray:
    """Numbers the patients from 0, in order of first appearance."""
    indices: dict[Hashable, int] = {}
    return np.array([indices.setdefault(patient, len(indices)) for patient in patients], int)


def _none_if_nan(value: float) -> float | None:
    return None if math.isnan(value) else float(value)
