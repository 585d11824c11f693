"""Defines the arrays that a training or validation step is given."""

from typing import Any, NamedTuple

import jax
import numpy as np

from jcxr.data.augment.on_device import AugmentParams, apply_augmentation
from jcxr.data.examples import Example
from jcxr.imaging.structures import Structures


class Batch(NamedTuple):
    """Holds examples as arrays, which share any number of leading axes.

    S is the network's input size. K counts `Structures.supervised`, and is 0 for bone suppression.

    Attributes:
        image: float32 (..., S, S, 1).
        masks: uint8 (..., K, S, S), the fraction of each pixel that a structure covers, out of 255.
        labelled: bool (..., K). Where it is false, the mask means nothing.
        target: uint8 (..., 1, S, S), the image that a bone suppression network should output.
            None for segmentation.
        valid: bool (...). It is false for padding, and for an example that lacks its target.
            Nothing is labelled in those, and no loss or metric counts them. None means all true.
        augment_params: the augmentation that the device has still to apply, if any.
        labels: float32 (..., classes) for each film-level head by its column, NaN where missing.
            None for a network without heads.
    """

    image: Any
    masks: Any
    labelled: Any
    target: Any = None
    valid: Any = None
    augment_params: AugmentParams | None = None
    labels: Any = None

    def augmented(self) -> "Batch":
        """Applies `augment_params` to a batch of one leading axis.

        The masks and the target then are float32, on the same scale of 255.
        """
        if self.augment_params is None:
            return self
        image, masks, target = jax.vmap(apply_augmentation)(
            self.augment_params, self.image, self.masks, self.target
        )
        return self._replace(image=image, masks=masks, target=target, augment_params=None)

    def with_padding(self, is_padding: Any) -> "Batch":
        """Marks examples as unlabelled and not valid where the bool array `is_padding` is true."""
        was_valid = np.ones(self.labelled.shape[:-1], bool) if self.valid is None else self.valid
        valid = ~is_padding & was_valid
        return self._replace(labelled=self.labelled & valid[..., None], valid=valid)


def stack_example(
    example: Example, structures: Structures, augment_params: AugmentParams | None = None
) -> Batch:
    """Converts one example to a `Batch` without leading axes.

    Args:
        structures: gives the order of the mask channels. With none, the run is one of bone
            suppression, and the batch has a `target`.
    """
    shape = example.image.shape
    masks = np.zeros((len(structures.supervised), *shape), np.uint8)
    labelled = np.zeros(len(structures.supervised), bool)
    for channel, name in enumerate(structures.supervised):
        if name in example.masks:
            masks[channel] = example.masks[name]
            labelled[channel] = True
    for channel, sides in enumerate(structures.unions.values(), len(structures.names)):
        if labelled[list(sides)].all():  # The masks of both sides say more than their union.
            labelled[channel] = False

    target = None
    valid = True
    if example.target is not None:
        target = example.target[None]
    elif not structures.names:  # All the examples of a batch must have the same arrays.
        target = np.zeros((1, *shape), np.uint8)
        valid = False
    image, labels = example.image[..., None], dict(example.labels) or None
    return Batch(image, masks, labelled, target, np.bool_(valid), augment_params, labels)
