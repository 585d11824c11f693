"""Names structures, and relates each left and right side to their union.

Sides are the patient's. A union is named by the plural: `lungs` is `left_lung` and `right_lung`.
"""

import dataclasses
import re
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property

import numpy as np

Masks = Mapping[str, np.ndarray]  # Arrays (H, W) by structure.

# Both lungs out to the ribs: behind the heart, and through fluid and dense disease.
CHEST = "lungs_with_heart"
LUNG_FIELDS = frozenset({CHEST, "lungs", "left_lung", "right_lung"})

# From back to front: where a softmax must choose, a later structure covers an earlier one,
# and any that is not listed covers them all.
ANATOMY = (
    "lungs",
    "left_lung",
    "right_lung",
    "heart",
    "clavicles",
    "left_clavicle",
    "right_clavicle",
)
# The structures that are each in one or two pieces, and so lose their small components.
SOLID = frozenset({*ANATOMY, CHEST})


def canonical_name(name: str) -> str:
    """Returns the standard spelling of a name: `Left Lung` and `left-lung` give `left_lung`."""
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def sort_structures(names: Iterable[str]) -> list[str]:
    """Sorts distinct names from back to front: as in `ANATOMY`, and then alphabetically."""

    def sort_key(name: str) -> tuple[int, str]:
        layer = ANATOMY.index(name) if name in ANATOMY else len(ANATOMY)
        return layer, name

    return sorted(set(names), key=sort_key)


def mirror_name(name: str) -> str:
    """Returns what a structure becomes when the film is flipped: its other side, or itself."""
    side, _, stem = name.partition("_")
    other_side = {"left": "right", "right": "left"}.get(side)
    return f"{other_side}_{stem}" if other_side and stem else name


def side_pairs(names: Iterable[str]) -> dict[str, tuple[str, str]]:
    """Maps each union whose two sides are among `names` to its (left, right) names."""
    names = list(names)
    lefts = [name for name in names if name.startswith("left_") and mirror_name(name) in names]
    return {name.removeprefix("left_") + "s": (name, mirror_name(name)) for name in lefts}


def related_names(name: str) -> tuple[str, ...]:
    """Lists `name` with its union and other side or, if it is a plural, with its two sides."""
    side, _, stem = name.partition("_")
    if side not in ("left", "right"):
        stem = name[:-1] if name.endswith("s") else ""
    if not stem:
        return (name,)
    return name, f"{stem}s", f"left_{stem}", f"right_{stem}"


def names_with_unions(names: Collection[str]) -> set[str]:
    """Returns `names` with the union of each pair of sides among them."""
    return {*names, *side_pairs(names)}


def with_unions(masks: Masks) -> dict[str, np.ndarray]:
    """Returns `masks` from back to front, with a union for each pair of sides that lacks one."""
    unions = {name: masks[left] | masks[right] for name, (left, right) in side_pairs(masks).items()}
    masks = {**unions, **masks}
    return {name: masks[name] for name in sort_structures(masks)}


def side_offsets(masks: Masks) -> dict[tuple[str, str], np.ndarray]:
    """Measures how far each left side's centroid lies from the right side's.

    Returns:
        The offset (down, right) in pixels, by (left, right) names, for each pair of masks of which
        neither is empty. On an upright film the first is small, and the second large and positive.
    """
    return {
        (left, right): _centroid(masks[left]) - _centroid(masks[right])
        for left, right in side_pairs(masks).values()
        if masks[left].any() and masks[right].any()
    }


def _centroid(mask: np.ndarray) -> np.ndarray:
    height, width = mask.shape
    row = np.average(np.arange(height), weights=mask.sum(1))
    column = np.average(np.arange(width), weights=mask.sum(0))
    return np.array([row, column])


@dataclasses.dataclass(frozen=True)
class Structures:
    """Holds the structures that a network outputs, and the channels of the labels that train it.

    Attributes:
        names: one for each output channel, in order.
        lesions: those of `names` that a chest may lack. The rest are organs.
    """

    names: tuple[str, ...]
    lesions: tuple[str, ...] = ()

    @classmethod
    def of(cls, names: Iterable[str]) -> "Structures":
        """Returns `names` as outputs: sorted, and without unions that follow from their sides."""
        ordered = sort_structures(names)
        return cls(tuple(name for name in ordered if name not in side_pairs(ordered)))

    @cached_property
    def unions(self) -> dict[str, tuple[int, int]]:
        """Returns the output channels of the left and right sides of each union."""
        return {
            union: (self.names.index(left), self.names.index(right))
            for union, (left, right) in side_pairs(self.names).items()
        }

    @cached_property
    def supervised(self) -> tuple[str, ...]:
        """Returns the channels of a batch's masks: the outputs, and then their unions."""
        return (*self.names, *self.unions)

    def is_lesion(self, name: str) -> bool:
        """Tells whether `name` is one of `lesions`, or the union of two of them."""
        return name in names_with_unions(self.lesions)
