"""Builds the Grain input pipelines.

Training batch i depends on the seed and i alone, so a run can resume at any step.
"""

import collections
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import grain
import numpy as np

from jcxr.data.augment.policies import Augmentation
from jcxr.data.batch import Batch, stack_example
from jcxr.data.case import Case
from jcxr.data.examples import Example
from jcxr.imaging.structures import Structures
from jcxr.runtime.parallel import threads

_ENDLESS = 2**40  # More batches than any run takes.
_SEEDS = 2**31  # More than any run's seed.


class UnmaskedFilms(NamedTuple):
    """Holds the training cases that have no masks of their own, and how batches take them.

    Attributes:
        share: the fraction of the examples that are theirs, if there are any other cases.
    """

    cases: Sequence[Case]
    augmentation: Augmentation
    share: float


def oversample_small_datasets(cases: Sequence[Case], max_repeats: int) -> list[Case]:
    """Repeats the cases of each data set until it is about as large as the largest.

    No case appears more than `max_repeats` times.
    """
    sizes = collections.Counter(case.dataset for case in cases)
    largest = max(sizes.values(), default=0)
    repeated = []
    for case in cases:
        repeats = min(round(largest / sizes[case.dataset]), max_repeats)
        repeated += [case] * repeats
    return repeated


def training_batches(
    cases: Sequence[Case],
    fetch: Callable[[Case], Example],
    structures: Structures,
    augmentation: Augmentation,
    *,
    batch_size: int,
    seed: int,
    rows: Sequence[int] | None = None,
    unmasked: UnmaskedFilms | None = None,
) -> grain.MapDataset:
    """Returns an endless data set of shuffled and augmented batches.

    Each epoch shows every variant of every film once, in a new order.

    Args:
        fetch: loads a case's example, as `Cache.get` does.
        structures: gives the order of the mask channels.
        batch_size: the number of examples in a batch, over all processes.
        rows: the indices within each batch that this process reads. By default, all.
        unmasked: further films. They have epochs of their own, so that thousands of them do not
            crowd out twenty `cases`.
    """

    def stream(own: Sequence[Case], policy: Augmentation, own_seed: int) -> grain.MapDataset:
        def load(index: int, rng: np.random.Generator) -> Batch:
            variant, case_index = divmod(index, len(own))
            example, augment_params = policy(fetch(own[case_index]), variant, rng)
            return stack_example(example, structures, augment_params)

        indices = grain.MapDataset.range(len(own) * policy.variants)
        return indices.seed(own_seed).shuffle().repeat().random_map(load)

    if unmasked and unmasked.cases:
        examples = stream(unmasked.cases, unmasked.augmentation, seed + _SEEDS)
        if cases:
            streams = [stream(cases, augmentation, seed), examples]
            examples = grain.MapDataset.mix(streams, [1 - unmasked.share, unmasked.share])
    else:
        examples = stream(cases, augmentation, seed)
    return _batch_rows(examples, _ENDLESS, batch_size, rows)


def ordered_batches(
    cases: Sequence[Case],
    fetch: Callable[[Case], Example],
    structures: Structures,
    *,
    batch_size: int,
    rows: Sequence[int] | None = None,
) -> grain.MapDataset:
    """Returns batches that hold every case once, in order and without augmentation.

    The last batch is padded with copies of the last case, which are unlabelled and not `valid`.
    The arguments are those of `training_batches`.
    """

    def load(index: int) -> Batch:
        if index < len(cases):
            return stack_example(fetch(cases[index]), structures)
        last = fetch(cases[-1])
        image_alone = Example(last.image, {}, labels=last.missing_labels())
        return stack_example(image_alone, structures).with_padding(np.True_)

    batch_count = math.ceil(len(cases) / batch_size)
    examples = grain.MapDataset.range(batch_count * batch_size).map(load)
    return _batch_rows(examples, batch_count, batch_size, rows)


def _batch_rows(
    examples: grain.MapDataset, batch_count: int, batch_size: int, rows: Sequence[int] | None
) -> grain.MapDataset:
    """Groups `examples` into batches, and loads only `rows` of each."""
    wanted = rows or range(batch_size)

    def pick(index: int) -> Batch:
        batch_index, position = divmod(index, len(wanted))
        return examples[batch_index * batch_size + wanted[position]]

    return grain.MapDataset.range(batch_count * len(wanted)).map(pick).batch(len(wanted))


def prefetch(batches: grain.MapDataset) -> grain.DatasetIterator:
    """Iterates over `batches`, which threads load a few ahead of their use.

    Close the iterator to end the threads.
    """
    num_threads = max(threads() // 4, 1)  # The work is light, and more would queue for the GIL.
    options = grain.ReadOptions(num_threads=num_threads, prefetch_buffer_size=4 * num_threads)
    return iter(batches.to_iter_dataset(options))
