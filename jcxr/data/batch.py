"""What a training step is fed."""

import functools
from typing import Any, NamedTuple

import jax
import numpy as np

from jcxr.data.augment.on_device import AugmentParams, apply
from jcxr.data.examples import Example
from jcxr.imaging.structures import Structures


class Batch(NamedTuple):
    """Arrays with any leading axes. K counts `Structures.supervised`.

    Attributes:
        image: float32 (S, S, 1).
        masks: uint8 (K, S, S), the share of each pixel that a structure covers, out of 255.
        labelled: bool (K,). Where it is false, the mask means nothing.
        changes: augmentation that is still to be done, if any.
    """

    image: Any
    masks: Any
    labelled: Any
    changes: AugmentParams | None = None

    def changed(self, *, pictures: bool = False) -> "Batch":
        """A batch of one leading axis, after its `changes`. See `apply` for `pictures`."""
        if self.changes is None:
            return self
        change = jax.vmap(functools.partial(apply, pictures=pictures))
        return Batch(*change(self.changes, self.image, self.masks), self.labelled)


def stack_masks(
    record: Example, structures: Structures, changes: AugmentParams | None = None
) -> Batch:
    blank = np.zeros(record.image.shape, np.uint8)
    masks = np.stack([record.masks.get(name, blank) for name in structures.supervised])
    labelled = np.array([name in record.masks for name in structures.supervised])
    for channel, sides in enumerate(structures.unions.values(), len(structures.names)):
        labelled[channel] &= not labelled[list(sides)].all()  # Its sides say more.
    return Batch(record.image[..., None], masks, labelled, changes)
