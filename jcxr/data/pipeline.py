"""The Grain pipeline. Batch i depends on the seed and i alone, so a run can resume anywhere."""

import collections
import math
from collections.abc import Callable, Sequence

import grain
import numpy as np

from jcxr.data.augment.policies import Augmentation
from jcxr.data.batch import Batch, stack_masks
from jcxr.data.case import Case
from jcxr.data.examples import Example
from jcxr.imaging.structures import Structures
from jcxr.runtime.parallel import threads


def balanced(cases: Sequence[Case], max_repeats: int) -> list[Case]:
    """Repeats the cases of smaller data sets, so that the largest does not drown them."""
    sizes = collections.Counter(case.dataset for case in cases)
    repeats = {name: min(round(max(sizes.values()) / n), max_repeats) for name, n in sizes.items()}
    return [case for case in cases for _ in range(repeats[case.dataset])]


def training_batches(
    cases: Sequence[Case],
    fetch: Callable[[Case], Example],
    structures: Structures,
    augmentation: Augmentation,
    *,
    batch_size: int,
    seed: int,
    rows: Sequence[int] | None = None,
) -> grain.MapDataset:
    """Endless batches. Each epoch shows every variant of every film once, in a new order.

    Only `rows` of each batch are read, if they are given.
    """

    def example(index: int, rng: np.random.Generator) -> Batch:
        variant, film = divmod(index, len(cases))
        record, changes = augmentation(fetch(cases[film]), variant, rng)
        return stack_masks(record, structures, changes)

    indices = grain.MapDataset.range(len(cases) * augmentation.variants)
    examples = indices.seed(seed).shuffle().repeat().random_map(example)
    return _batches(examples, 2**40, batch_size, rows)


def ordered_batches(
    cases: Sequence[Case],
    fetch: Callable[[Case], Example],
    structures: Structures,
    *,
    batch_size: int,
    rows: Sequence[int] | None = None,
) -> grain.MapDataset:
    """Every case once. Unlabelled copies, which count for nothing, fill the last batch."""

    def example(index: int) -> Batch:
        record = fetch(cases[min(index, len(cases) - 1)])
        return stack_masks(record if index < len(cases) else Example(record.image, {}), structures)

    count = math.ceil(len(cases) / batch_size)
    examples = grain.MapDataset.range(count * batch_size).map(example)
    return _batches(examples, count, batch_size, rows)


def _batches(
    examples: grain.MapDataset, count: int, size: int, rows: Sequence[int] | None
) -> grain.MapDataset:
    wanted = rows or range(size)

    def pick(index: int) -> Batch:
        batch, place = divmod(index, len(wanted))
        return examples[batch * size + wanted[place]]

    return grain.MapDataset.range(count * len(wanted)).map(pick).batch(len(wanted))


def prefetch(batches: grain.MapDataset) -> grain.DatasetIterator:
    """Makes batches on threads, a few ahead of their use. Close the result when done."""
    count = max(threads() // 4, 1)  # The work is light, and more threads only queue for the GIL.
    options = grain.ReadOptions(num_threads=count, prefetch_buffer_size=4 * count)
    return iter(batches.to_iter_dataset(options))
