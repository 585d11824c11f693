import collections
from types import SimpleNamespace

import numpy as np

from jcxr.data import pipeline
from jcxr.data.batch import stack_example
from jcxr.data.examples import Example
from jcxr.imaging.structures import Structures

SIDES = Structures(("left_lung", "right_lung", "heart"))
MASK = np.ones((1, 3), np.uint8)


def fetch(number):
    return Example(np.full((1, 3), number, np.float32), {"heart": MASK})


class Tag:
    """Writes the film, the variant and a random number into the image."""

    variants = 32

    def __call__(self, example, variant, rng):
        return example._replace(
            image=np.array([[example.image[0, 0], variant, rng.random()]])
        ), None


def batches(seed=0, films=5, size=4):
    return pipeline.training_batches(range(films), fetch, SIDES, Tag(), batch_size=size, seed=seed)


def tags(some):
    return np.concatenate([batch.image[:, 0, :, 0] for batch in pipeline.prefetch(some)])


def test_an_epoch_shows_each_of_the_papers_3968_images_once():
    seen = tags(batches(films=124, size=17)[:234])[:3968]
    counts = collections.Counter(map(tuple, seen[:, :2].tolist()))
    assert (len(counts), set(counts.values())) == (3968, {1})


def test_a_batch_depends_on_the_seed_and_its_number_alone():
    unbroken = tags(batches()[:100])
    np.testing.assert_array_equal(tags(batches()[57:100]), unbroken[4 * 57 :])
    assert len(set(unbroken[:, 2])) == 400
    assert (unbroken[:160, 0] != unbroken[160:320, 0]).any()
    assert (tags(batches(seed=1)[:100]) != unbroken).any()


def test_ordered_batches_drop_no_case_and_count_none_twice():
    first, last = pipeline.ordered_batches(range(5), fetch, SIDES, batch_size=4)
    assert first.image[:, 0, 0, 0].tolist() == [0, 1, 2, 3]
    assert last.image[0, 0, 0, 0] == 4
    assert last.labelled.any(1).tolist() == [True, False, False, False]
    assert (first.valid.all(), last.valid.tolist()) == (True, [True, False, False, False])
    assert last.target is None


def test_pairs_have_a_target_and_no_masks_and_are_valid_only_with_a_target():
    pairs = [Example(MASK, {}, 7 * MASK), Example(MASK, {}), Example(MASK, {}, 9 * MASK)]
    (batch,) = pipeline.ordered_batches(pairs, lambda pair: pair, Structures(()), batch_size=4)
    assert (batch.masks.shape, batch.labelled.shape) == ((4, 0, 1, 3), (4, 0))
    assert (batch.target.shape, batch.target.dtype) == ((4, 1, 1, 3), np.uint8)
    assert batch.target[:, 0, 0, 0].tolist() == [7, 0, 9, 0]
    assert batch.valid.tolist() == [True, False, True, False]


def test_a_union_supervises_only_where_a_side_is_unlabelled():
    def labelled(*names):
        return stack_example(Example(MASK, dict.fromkeys(names, MASK)), SIDES).labelled.tolist()

    assert labelled("lungs") == [False, False, False, True]
    assert labelled("lungs", "left_lung") == [True, False, False, True]
    assert labelled("lungs", "left_lung", "right_lung") == [True, True, False, False]


def test_smaller_data_sets_are_repeated_up_to_a_limit():
    sizes = {"large": 100, "near": 80, "third": 30, "tiny": 2}
    cases = [SimpleNamespace(dataset=name) for name, size in sizes.items() for _ in range(size)]
    shown = collections.Counter(
        case.dataset for case in pipeline.oversample_small_datasets(cases, 4)
    )
    assert shown == {"large": 100, "near": 80, "third": 90, "tiny": 8}
    assert pipeline.oversample_small_datasets(cases, 1) == cases


def test_a_process_reads_only_its_rows_of_each_batch():
    read = []

    def watched(number):
        read.append(number)
        return fetch(number)

    whole = tags(batches(films=50, size=17)[3:5]).reshape(2, 17, 3)[:, 10:]
    ours = pipeline.training_batches(
        range(50), watched, SIDES, Tag(), batch_size=17, seed=0, rows=range(10, 17)
    )
    np.testing.assert_array_equal(tags(ours[3:5]).reshape(2, 7, 3), whole)
    assert sorted(read) == sorted(whole[..., 0].ravel())
