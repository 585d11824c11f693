import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import f1_score, jaccard_score

from jcxr import InputError
from jcxr.data.case import Case
from jcxr.evaluation.scoring import score_case
from jcxr.metrics import ctr, dice, jaccard
from tests.support import box, chest

# With tp = 12, fn = 8 and fp = 4.
FOUND, TRUTH = box(0, 4, 2, 6), box(0, 4, 0, 5)
EMPTY = box(0, 0, 0, 0)
HEART = chest()["heart"]
LUNGS = chest()["left_lung"] | chest()["right_lung"]
BY_HAND = [
    (dice, FOUND, TRUTH, 24 / 36),
    (jaccard, FOUND, TRUTH, 0.5),
    (ctr, HEART, LUNGS, 10 / 24),
]


def grey_image(mask):
    return Image.fromarray(mask * np.uint8(255))


def paint_on_transparent(mask, colour):
    return Image.fromarray(mask[..., None] * np.uint8([*colour, 255]))


ARRAYS = {
    "bool": lambda mask: mask,
    "0/1 uint8": np.uint8,
    "0/1 int8": np.int8,
    "0/1 int64": np.int64,
    "0/255": lambda mask: mask * np.uint8(255),
    "lossy 0/255": lambda mask: np.where(mask, 250, 3).astype(np.uint8),
    "0/255 float": lambda mask: mask * 255.0,
    "probabilities": lambda mask: np.where(mask, 0.51, 0.5).astype(np.float32),
    "bfloat16": lambda mask: np.where(mask, 0.9, 0.1).astype(jnp.bfloat16),
}
OTHERS = {
    "list": lambda mask: mask.tolist(),
    "PIL 1": Image.fromarray,
    "PIL L": grey_image,
    "PIL P": lambda mask: grey_image(mask).convert("P"),
    "PIL RGB": lambda mask: grey_image(mask).convert("RGB"),
    "PIL opaque RGBA": lambda mask: grey_image(mask).convert("RGBA"),
    "PIL blue paint": lambda mask: paint_on_transparent(mask, (0, 0, 255)),
    "PIL black paint": lambda mask: paint_on_transparent(mask, (0, 0, 0)),
}


@pytest.mark.parametrize("kind", ARRAYS | OTHERS)
def test_every_kind_of_mask_gives_the_float64_value_by_hand(kind):
    convert = (ARRAYS | OTHERS)[kind]
    for metric, first, second, expected in BY_HAND:
        value = metric(convert(first), convert(second))
        assert (value, type(value)) == (expected, np.float64)
        assert metric(convert(first), second) == expected


@pytest.mark.parametrize("kind", ARRAYS)
def test_every_dtype_gives_the_same_under_jit(kind):
    convert = ARRAYS[kind]
    for metric, first, second, expected in BY_HAND:
        assert jax.jit(metric)(convert(first), convert(second)) == np.float32(expected)


@pytest.mark.parametrize(("metric", "first", "second", "expected"), BY_HAND)
def test_one_mask_of_each_kind(metric, first, second, expected):
    values = [
        metric(jnp.asarray(first), second),
        metric(grey_image(first), jnp.asarray(second)),
        jax.jit(lambda mask: metric(first, mask))(second),
        jax.vmap(metric, (0, None))(first[None], second)[0],
    ]
    assert all(isinstance(value, jax.Array) and value == np.float32(expected) for value in values)


def test_nested_lists_under_jit():
    assert jax.jit(dice)([[1, 1], [0, 0]], [[1, 0], [1, 0]]) == 0.5


def test_against_scikit_learn():
    found, truth = np.random.default_rng(0).random((2, 5, 40, 30)) < 0.4
    for metric, theirs in ((dice, f1_score), (jaccard, jaccard_score)):
        expected = [theirs(t.ravel(), f.ravel()) for f, t in zip(found, truth, strict=True)]
        assert list(map(metric, found, truth)) == pytest.approx(expected, rel=1e-12)
        np.testing.assert_allclose(jax.jit(jax.vmap(metric))(found, truth), expected, rtol=1e-6)


def test_the_values_are_the_reported_ones_with_stray_pixels_traced_or_not():
    stray = np.random.default_rng(0).random((2, 6, 32, 32)) < 0.02
    hearts, lungs = HEART | stray[0], LUNGS | stray[1]
    reported = []
    for heart, both_lungs in zip(hearts, lungs, strict=True):
        scores = score_case(
            Case("id", "", "", {}, ""),
            {"heart": heart, "lungs": both_lungs},
            {"heart": HEART, "lungs": LUNGS},
            spacing_mm=None,
            tolerance=2,
        )
        assert dice(heart, HEART) == scores.by_unit["px"]["heart"]["dice"]
        assert jaccard(heart, HEART) == scores.by_unit["px"]["heart"]["jaccard"]
        assert ctr(heart, both_lungs) == scores.ctr == pytest.approx(10 / 24, abs=0.1)
        reported.append(scores.ctr)
    for batched in (jax.vmap(ctr), jax.jit(jax.vmap(ctr))):
        np.testing.assert_array_equal(batched(hearts, lungs), np.float32(reported))
    nested = jax.vmap(jax.vmap(ctr))(hearts.reshape(2, 3, 32, 32), lungs.reshape(2, 3, 32, 32))
    np.testing.assert_array_equal(nested.ravel(), np.float32(reported))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("transform", [lambda metric: metric, jax.jit])
def test_empty_masks(transform):
    for metric in map(transform, (dice, jaccard)):
        assert np.isnan(metric(EMPTY, EMPTY))
        assert metric(EMPTY, TRUTH) == metric(FOUND, EMPTY) == 0
    for masks in ((EMPTY, EMPTY), (EMPTY, LUNGS), (HEART, EMPTY), (HEART, chest()["left_lung"])):
        assert np.isnan(transform(ctr)(*masks))


@pytest.mark.parametrize("metric", [dice, jaccard, ctr])
@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (TRUTH[:1], r"\(1, 32\).*Resize one"),
        (TRUTH[None], r"use jax\.vmap\(jcxr\.metrics\."),
        (jnp.zeros((32, 32, 1)), "pick one"),
        (TRUTH[0], r"Give an \(H, W\) mask"),
        (TRUTH[:0], "with pixels"),
        (1, r"has shape \(\)"),
        (None, "not a mask"),
        (chest(), "type is dict"),
        ({"heart": jnp.asarray(HEART)}, "type is dict"),
        ([[1, 0], [1]], "not a mask"),
        ([["a"]], "not a mask"),
        (TRUTH * 1j, "not a mask"),
        ("mask.png", "read_mask"),
        (Path("mask.png"), "read_mask"),
    ],
)
def test_what_is_not_a_matching_mask_is_refused(metric, wrong, message):
    for masks in ((wrong, TRUTH), (TRUTH, wrong)):
        with pytest.raises(InputError, match=message):
            metric(*masks)


def test_numpy_masks_do_not_import_jax():
    script = (
        "import sys; from jcxr.metrics import ctr, dice;"
        "print(dice([[1, 1, 1]], [[0, 1, 0]]), ctr([[0, 1, 1, 0]], [[1, 0, 0, 1]]),"
        "'jax' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "0.5 0.5 False\n"
