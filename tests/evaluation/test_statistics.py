import numpy as np
import pytest
from scipy import stats

from jcxr.evaluation.statistics import agreement, ctr_errors, describe, holm, icc, paired_p


def test_summary_by_hand_leaves_out_what_does_not_apply():
    found = describe({"x": [1, 2, 6, np.nan], "none": [np.nan] * 4}, "abcd")
    expected = {"n": 3, "mean": 3, "median": 2, "min": 1, "max": 6, "std": 7**0.5}
    assert {key: found["x"][key] for key in expected} == pytest.approx(expected)
    assert set(found["none"].values()) == {0, None}


def test_interval_matches_scipys_bootstrap():
    x = np.random.default_rng(1).exponential(size=80)
    found = describe({"x": x}, range(80))["x"]
    expected = stats.bootstrap([x], np.mean, method="percentile", rng=0).confidence_interval
    assert (found["ci_low"], found["ci_high"]) == pytest.approx(expected, abs=0.025)


def test_more_films_of_the_same_patients_do_not_narrow_the_interval():
    x = np.random.default_rng(1).random(20)
    once = describe({"x": x}, range(20))["x"]
    often = describe({"x": np.tile(x, 9)}, list(range(20)) * 9)["x"]
    assert (often["ci_low"], often["ci_high"]) == pytest.approx((once["ci_low"], once["ci_high"]))
    assert describe({"x": x}, ["one"] * 20)["x"]["ci_low"] is None


def test_icc_matches_the_two_way_analysis_of_variance():
    table = np.array([[9, 2], [6, 1], [8, 4], [7, 1], [10, 5], [6, 2]], float)
    rows, columns = 2 * table.mean(1).var(ddof=1), 6 * table.mean(0).var(ddof=1)
    error = (table.var() * 12 - 5 * rows - columns) / 5
    expected = (rows - error) / (rows + error + 2 * (columns - error) / 6)
    assert icc(*table.T, np.ones((1, 6)))[0] == pytest.approx(expected)
    assert icc(table[:, 0], table[:, 0], np.ones((1, 6)))[0] == pytest.approx(1)


def test_agreement_by_hand_with_missed_ratios():
    reference = np.array([0.6, 0.55, 0.7, 0.4, 0.5, 0.45, 0.3])
    predicted = np.array([0.62, 0.49, np.nan, 0.42, 0.5, 0.51, np.nan])
    found = {k: v["value"] for k, v in agreement(predicted, reference, range(7)).items()}
    assert (found["sensitivity"], found["specificity"]) == pytest.approx((1 / 3, 2 / 4))
    assert found["bias"] == pytest.approx(0.008)
    assert found["upper_limit"] == pytest.approx(0.008 + 1.96 * 0.00192**0.5)
    assert ctr_errors(predicted, reference)[[0, 2, 6]] == pytest.approx([0.02, 0.7, 0.7])


def test_the_paired_test_flips_whole_patients():
    gains = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, np.nan])
    assert paired_p(gains, "abcdefg") == pytest.approx(2 / 2**6)
    assert paired_p(gains, "aabbccd") == pytest.approx(2 / 2**3)
    assert paired_p(np.array([3.0, 2, -1]), "abc") == pytest.approx(4 / 8)  # 6 and 4.
    assert paired_p(gains, "aaaaaab") is None


def test_holm():
    assert holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])
    assert holm([]) == []
