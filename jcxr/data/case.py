"""One film of a data set, with its labels."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from jcxr.errors import InputError
from jcxr.imaging.kinds import Kinds
from jcxr.imaging.structures import names_with_unions, with_unions
from jcxr.io.film import Film
from jcxr.io.masks import read_mask
from jcxr.io.reader import read
from jcxr.io.views import with_listed

SPLITS = ("train", "val", "test")


class SplitRule(NamedTuple):
    """How splits are drawn for data that has none. A model keeps its own, to find its test films.

    Attributes:
        version: 2 balances the labelled films, and knows every source of patients. Models and
            studies of version 1 knew only the columns named `patient` and `split`.
    """

    seed: int = 0
    version: int = 2


@dataclasses.dataclass(frozen=True, slots=True)
class Case:
    """Where a case's files lie, and what `cases.csv` says of it.

    Attributes:
        id: unique among all the data sets in use.
        dataset: the name of its folder.
        image: the film's path; None in a folder of masks alone.
        masks: paths by structure. A structure that is not here is unlabelled.
        patient: the patient's name within `dataset`, or else the film's id there.
        split: one of `SPLITS`, or None until one is assigned.
        ctr: a reference value, if given.
        columns: its row of `cases.csv`.
        target: the path of its twin without bones, if it has one.
        prefix: the start of `id` that names the data set, where there are several.
        split_column: the column of `cases.csv` that gave `split`, if one did.
        view: as `cases.csv` gives it; see `jcxr.io.views`.
        kinds: what its data set declares of its structures.
        patient_is_named: whether `patient` is a name, and not the film's id.
        dicom_patient: a digest of the PatientID in its header, with the issuer.
        dicom_patient_is_shared: whether that is taken for an anonymiser's placeholder.
        linked_patient: the DICOM patient's digest, if that is what says whose film this is.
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
    prefix: str = ""
    split_column: str = ""
    view: str = ""
    kinds: Kinds = dataclasses.field(default_factory=dict)
    patient_is_named: bool = False
    dicom_patient: str = ""
    dicom_patient_is_shared: bool = False
    linked_patient: str = ""

    @property
    def labelled(self) -> set[str]:
        """The structures that it has masks for, and their unions."""
        return names_with_unions(self.masks)

    @property
    def person(self) -> tuple[str, str]:
        """What all the films of its patient share, and no others. See `jcxr.data.patients`."""
        if self.linked_patient:
            return "", self.linked_patient
        return self.dataset, self.patient.casefold()

    def of_patient(self, name: str) -> "Case":
        """Returns this case as a film of the patient whom its data set calls `name`."""
        return dataclasses.replace(self, patient=name, patient_is_named=True)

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
    if film:
        film = dataclasses.replace(film, view=with_listed(film.view, case.view))
    return film, with_unions(masks)


def subsample(count: int, cases: Sequence[Case]) -> Sequence[Case]:
    """Evenly spaced `cases`."""
    return cases[:: math.ceil(len(cases) / count) or 1] if count else []


def check_size(path: str, mask: np.ndarray, model: str, shape: tuple[int, ...]) -> None:
    if mask.shape != shape:
        raise InputError(
            f"{path} is {mask.shape[1]}x{mask.shape[0]}, but {model} is {shape[1]}x{shape[0]}. "
            "Save it at its film's size."
        )
