"""One film of a data set, with its labels."""

import dataclasses
import math
from collections.abc import Mapping, Sequence

import numpy as np

from jcxr.errors import InputError
from jcxr.imaging.structures import and_unions, with_unions
from jcxr.io.film import Film, named_view
from jcxr.io.masks import read_mask
from jcxr.io.reader import read

SPLITS = ("train", "val", "test")


@dataclasses.dataclass(frozen=True, slots=True)
class Case:
    """Where a case's files lie, and what `cases.csv` says of it.

    Attributes:
        id: unique among all the data sets in use.
        dataset: the name of its folder.
        image: the film's path; None in a folder of masks alone.
        masks: paths by structure. A structure that is not here is unlabelled.
        patient: unique within `dataset`.
        split: one of `SPLITS`, or None until one is assigned.
        ctr: a reference value, if given.
        columns: its row of `cases.csv`.
        target: the path of its twin without bones, if it has one.
    """

    id: str
    dataset: str
    image: str | None
    masks: Mapping[str, str]
    patient: str
    split: str | None = None
    ctr: float | None = None
    columns: Mapping[str, str] = dataclasses.field(default_factory=dict)
    target: str | None = None

    @property
    def labelled(self) -> set[str]:
        """The structures that it has masks for, and their unions."""
        return and_unions(self.masks)

    @property
    def person(self) -> tuple[str, str]:
        return self.dataset, self.patient.casefold()

    @property
    def synthetic(self) -> bool:
        return self.columns.get("synthetic", "").lower() in ("yes", "true", "1")


class CaseError(InputError):
    """Every fault in one case's files."""

    def __init__(self, faults: list[str]) -> None:
        super().__init__(" ".join(faults))
        self.faults = faults


def load_case(case: Case) -> tuple[Film | None, dict[str, np.ndarray]]:
    """Decodes the film, if there is one, and its masks with their unions."""
    faults, film, masks = [], None, {}
    try:
        film = read(case.image) if case.image else None
    except InputError as error:
        faults.append(str(error))
    model, shape = (case.image, film.pixels.shape) if film else (None, None)
    for name, path in case.masks.items():
        try:
            masks[name] = read_mask(path)
            if shape is None:
                model, shape = path, masks[name].shape
            check_size(path, masks[name], str(model), shape)
        except InputError as error:
            faults.append(str(error))
    if faults:
        raise CaseError(faults)
    if film and not film.view:
        film = dataclasses.replace(film, view=named_view(case.columns.get("view", "")))
    return film, with_unions(masks)


def at_most(count: int, cases: Sequence[Case]) -> Sequence[Case]:
    """Evenly spaced `cases`."""
    return cases[:: math.ceil(len(cases) / count) or 1] if count else []


def check_size(path: str, mask: np.ndarray, model: str, shape: tuple[int, ...]) -> None:
    if mask.shape != shape:
        raise InputError(
            f"{path} is {mask.shape[1]}x{mask.shape[0]}, but {model} is {shape[1]}x{shape[0]}. "
            "Save it at its film's size."
        )
