import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from jcxr.evaluation.overlap import METRICS, dice, jaccard, overlap, soft_dice
from tests.support import box

EMPTY, TRUTH = box(0, 0, 0, 0, (10, 10)), box(0, 4, 0, 5, (10, 10))


def test_by_hand():
    """The masks have tp = 12, fp = 4, fn = 8 and tn = 76."""
    expected = [24 / 36, 12 / 24, 12 / 16, 12 / 20, 76 / 80, 88 / 100]
    found = overlap(box(0, 4, 2, 6, (10, 10)), TRUTH)
    assert [found[name] for name in METRICS] == pytest.approx(expected)


@given(st.integers(0, 1000), st.integers(5, 300), st.integers(5, 300))
def test_against_scikit_learn(seed, height, width):
    predicted, truth = np.random.default_rng(seed).random((2, height, width)) < 0.4
    pair = truth.ravel(), predicted.ravel()
    expected = {
        "dice": metrics.f1_score(*pair),
        "jaccard": metrics.jaccard_score(*pair),
        "precision": metrics.precision_score(*pair),
        "recall": metrics.recall_score(*pair),
        "specificity": metrics.recall_score(*pair, pos_label=False),
        "accuracy": metrics.accuracy_score(*pair),
    }
    assert overlap(predicted, truth) == pytest.approx(expected, abs=1e-6)


def test_empty_masks_under_vmap():
    found = jax.vmap(overlap)(np.stack([EMPTY, TRUTH, EMPTY]), np.stack([TRUTH, EMPTY, EMPTY]))
    for name in ("dice", "jaccard", "precision", "recall"):
        assert found[name][:2].tolist() == [0, 0]
    assert all(np.isnan(found[name][2]) for name in METRICS)


def test_specificity_is_one_without_any_background():
    assert overlap(TRUTH, ~EMPTY)["specificity"] == 1


def test_counts_may_be_means_below_one():
    assert dice(tp=0.125, fn=0.25, fp=0.0) == 0.5
    assert jaccard(tp=0.125, fn=0.25, fp=0.125) == 0.25


@pytest.mark.parametrize("xp", [np, jax.numpy])
def test_soft_dice_by_hand(xp):
    probabilities = xp.asarray([[0.5, 0.75], [0, 0]])
    targets = xp.asarray([[False, True], [False, False]])
    expected = (2 * 0.75 + 1) / (1.25 + 1 + 1)
    assert float(soft_dice(probabilities, targets)) == pytest.approx(expected)
    assert soft_dice(probabilities, targets, axis=1).tolist() == pytest.approx([expected, 1])
