"""The names of structures, and how they relate. Sides are the patient's."""

import dataclasses
import re
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property

import numpy as np

Masks = Mapping[str, np.ndarray]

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


# What a network outputs in place of masks, if it learns from `targets/`. No mask has such a name.
TARGET = "target image"


def canonical_name(name: str) -> str:
    """`Left Lung` and `left-lung` are both `left_lung`."""
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def sort_structures(names: Iterable[str]) -> list[str]:
    """Distinct `names`, from back to front."""
    return sorted(set(names), key=lambda n: (ANATOMY.index(n) if n in ANATOMY else len(ANATOMY), n))


def mirror_name(name: str) -> str:
    """What a structure becomes when the film is flipped."""
    side, _, rest = name.partition("_")
    other = {"left": "right", "right": "left"}.get(side)
    return f"{other}_{rest}" if other and rest else name


def side_pairs(names: Iterable[str]) -> dict[str, tuple[str, str]]:
    """The unions that `names` hold both sides of, as in `lungs: (left_lung, right_lung)`."""
    names = list(names)
    lefts = [name for name in names if name.startswith("left_") and mirror_name(name) in names]
    return {name.removeprefix("left_") + "s": (name, mirror_name(name)) for name in lefts}


def related_names(name: str) -> tuple[str, ...]:
    """Lists `name` with its union and other side or, if it is a plural, with its two sides."""
    side, _, rest = name.partition("_")
    stem = rest if side in ("left", "right") else name[:-1] if name.endswith("s") else ""
    return (name, f"{stem}s", f"left_{stem}", f"right_{stem}") if stem else (name,)


def names_with_unions(names: Collection[str]) -> set[str]:
    """`names`, and the unions that follow from them."""
    return {*names, *side_pairs(names)}


def with_unions(masks: Masks) -> dict[str, np.ndarray]:
    """`masks`, and the union of each pair of sides that does not have one."""
    unions = {name: masks[left] | masks[right] for name, (left, right) in side_pairs(masks).items()}
    masks = {**unions, **masks}
    return {name: masks[name] for name in sort_structures(masks)}


def side_offsets(masks: Masks) -> dict[tuple[str, str], np.ndarray]:
    """For each (left, right) pair, how far down and to the right the left one's centroid lies.

    On an upright film, that is little and then much.
    """

    def centroid(mask: np.ndarray) -> np.ndarray:
        counts = mask.sum(1), mask.sum(0)
        return np.array([np.average(np.arange(len(c)), weights=c) for c in counts])

    sides = [(a, b) for a, b in side_pairs(masks).values() if masks[a].any() and masks[b].any()]
    return {(a, b): centroid(masks[a]) - centroid(masks[b]) for a, b in sides}


@dataclasses.dataclass(frozen=True)
class Structures:
    """What a network outputs, and the stack of labels that trains it.

    Attributes:
        lesions: those of `names` that a chest may lack. The rest are organs.
    """

    names: tuple[str, ...]
    lesions: tuple[str, ...] = ()

    @classmethod
    def of(cls, names: Iterable[str]) -> "Structures":
        """In order, and without the unions that follow from their sides."""
        ordered = sort_structures(names)
        return cls(tuple(name for name in ordered if name not in side_pairs(ordered)))

    @cached_property
    def unions(self) -> dict[str, tuple[int, int]]:
        """The outputs that make up each union."""
        place = self.names.index
        return {name: (place(a), place(b)) for name, (a, b) in side_pairs(self.names).items()}

    @cached_property
    def supervised(self) -> tuple[str, ...]:
        """The channels of a batch's masks: the outputs, then their unions."""
        return (*self.names, *self.unions)

    def is_lesion(self, name: str) -> bool:
        """Whether `name` is one of `lesions`, or the union of two of them."""
        return name in names_with_unions(self.lesions)
