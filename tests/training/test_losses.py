import functools
import math

import jax
import numpy as np
import optax
import pytest

from jcxr.data.batch import Batch
from jcxr.imaging.structures import Structures
from jcxr.models.network import Network
from jcxr.models.outputs import IMAGE
from jcxr.training import losses
from jcxr.training.task import make_task

STRUCTURES = Structures(("left_lung", "right_lung", "heart"))
SIDES, UNION = np.array([[True, True, True, False]]), np.array([[False, False, False, True]])


def row(*channels):
    """Returns a batch of one film that is one pixel high."""
    return np.array(channels, np.float32)[None, :, None]


def test_sigmoid_dice_by_hand():
    loss = losses.sigmoid_dice(
        row([0, math.log(3)]), row([0, 1]), np.array([[True]]), structures=Structures(("heart",))
    )
    entropy, dice = -(math.log(0.5) + math.log(0.75)) / 2, (2 * 0.75 + 1) / (1.25 + 1 + 1)
    assert loss.tolist() == pytest.approx([entropy + 1 - dice])


def test_dice_by_hand():
    arrays = row([0, math.log(3)]), row([0, 1]), np.array([[True]])
    loss = losses.dice(*arrays, structures=Structures(("heart",)))
    assert loss.tolist() == pytest.approx([1 - (2 * 0.75 + 1) / (1.25 + 1 + 1)])


def test_the_width_term_judges_each_column_by_its_strongest_pixel():
    logits = np.log([[[[3, 1], [1 / 9, 1 / 9]]]], dtype=np.float32)
    arrays = logits, np.array([[[[0, 0], [1, 0]]]], np.float32), np.array([[True]])
    without, with_width = (
        loss(*arrays, structures=Structures(("heart",)))[0]
        for loss in (losses.sigmoid_dice, losses.sigmoid_dice_width)
    )
    assert with_width - without == pytest.approx(-(math.log(0.75) + math.log(0.5)) / 2)


def test_a_lungs_label_is_met_by_either_side_and_says_nothing_of_the_heart():
    targets = row([0] * 3, [0] * 3, [1] * 3, [1, 1, 0])
    loss = functools.partial(
        losses.sigmoid_dice, targets=targets, labelled=UNION, structures=STRUCTURES
    )
    assert loss(row([20, -20, -20], [-20, 20, -20], [5, -5, 5]))[0] < 1e-6
    assert loss(row([20, -20, 20], [-20, 20, -20], [5, -5, 5]))[0] > 1
    gradient = jax.grad(lambda x: loss(x).sum())(row([1, 0, 1], [0, 1, 0], [1, 1, 1]))[0, :, 0]
    assert np.sign(gradient).tolist() == [[-1, 0, 1], [0, -1, 0], [0, 0, 0]]


def test_balanced_softmax_is_weighted_cross_entropy_with_the_heart_in_front():
    logits = np.random.default_rng(0).standard_normal((1, 4, 1, 5), np.float32)
    targets = row([1, 0, 1, 0, 0], [0, 1, 0, 0, 0], [0, 0, 1, 1, 0], [0] * 5)
    labels, weights = np.array([0, 1, 2, 2, 3]), np.array([1, 2, 3, 0.5], np.float32)
    entropy = optax.softmax_cross_entropy_with_integer_labels(logits[0, :, 0].T, labels)
    loss = losses.balanced_softmax(logits, targets, SIDES, structures=STRUCTURES, weights=weights)
    assert loss[0] == pytest.approx((weights[labels] * entropy).mean())


def test_a_softmax_never_takes_an_unlabelled_structure_for_background():
    allowed = losses.allowed_classes(row([0, 0], [0, 0], [1, 1], [1, 0]), UNION, STRUCTURES)
    in_lungs, outside = np.asarray(allowed)[0, :, 0].T.tolist()
    assert in_lungs == [True, True, False, False]
    assert outside == [False, False, True, True]


def test_median_frequency_weights_by_hand():
    """Lungs have 6 of 20 pixels, the heart 1 of its one film's 10, and the background 13 of 20."""
    first = row([1] * 4 + [0] * 6, [0] * 9 + [1])
    second = row([1] * 2 + [0] * 8, [0] * 10)
    labelled = np.ones((1, 2), bool)
    batches = [(first, labelled), (second, labelled), (second, ~labelled)]
    weights = losses.median_frequency_weights(batches, Structures(("lungs", "heart")))
    assert weights.tolist() == pytest.approx([1, 0.3 / 0.1, 0.3 / 0.65])


def test_cross_entropy_and_its_gradient_are_optaxs_even_at_zero():
    logits, targets = np.float32([-90, -3, 0, 0, 0.5, 90]), np.float32([1, 0, 0, 0.3, 1, 0])
    ours, theirs = (
        jax.vmap(jax.value_and_grad(function))(logits, targets)
        for function in (losses.cross_entropy, optax.sigmoid_binary_cross_entropy)
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-6)


def test_an_edge_pixel_counts_more():
    """Each pixel's cross-entropy is log 2, and one of the four counts ten more times."""
    arrays = np.zeros((1, 1, 2, 2)), np.reshape([0, 0.5, 1, 1], (1, 1, 2, 2)), np.ones((1, 1), bool)
    plain, weighted = (
        losses.sigmoid_dice(*arrays, structures=Structures(("heart",)), edge_weight=weight).item()
        for weight in (0, 10)
    )
    assert weighted - plain == pytest.approx(10 * np.log(2) / 4)


def test_the_cross_entropys_own_gradient_is_optaxs():
    logits, targets = np.float32([-30, -1, 0, 2, 30]), np.float32([1, 0.3, 1, 0, 0.5])
    ours, theirs = (
        jax.grad(lambda z, f=f: f(z, targets).sum())(logits)
        for f in (losses.cross_entropy, optax.sigmoid_binary_cross_entropy)
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-6)


def test_absolute_error_by_hand():
    assert losses.absolute_error(row([0.5, 0.25]), row([1, 0])).tolist() == [0.375]


def test_restoration_compares_the_output_with_the_target():
    task = make_task(Network("", {}, Structures(()), IMAGE), "absolute_error", ())
    target = np.uint8([255, 0]).reshape(2, 1, 1, 1)
    batch = Batch(None, None, None, target=target)
    assert task.loss(np.full((2, 1, 1, 1), 0.25, np.float32), batch).tolist() == [0.75, 0.25]
