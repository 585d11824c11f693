"""Describes a case, which is one film of a data set with its labels, and decodes it."""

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
from jcxr.io.views import merge_listed_view

SPLITS = ("train", "val", "test")


class SplitRule(NamedTuple):
    """Holds the settings from which splits are drawn for data that has none.

    A model keeps its own, to find its test films again.

    Attributes:
        seed: shuffles the patients.
        version: 2 balances the labelled films, and knows every source of patients. Models and
            studies of version 1 knew only the columns named `patient` and `split`.
    """

    seed: int = 0
    version: int = 2


@dataclasses.dataclass(frozen=True, slots=True)
class Case:
    """Holds the paths of a film and its masks, and what `cases.csv` says of the film.

    Attributes:
        id: unique among all the data sets in use.
        dataset: the name of its folder.
        image: the film's path; None in a folder of masks alone.
        masks: paths by structure. A structure that is not here is unlabelled.
        patient: the patient's name within `dataset`, or else the film's id there.
        split: one of `SPLITS`, or None until one is assigned.
        ctr: the reference cardiothoracic ratio, if one is given.
        columns: its row of `cases.csv`, by lower-case column.
        target: the path of the same film without bones, if it has one.
        prefix: the start of `id` that names the data set, where there are several.
        split_column: the column of `cases.csv` that gave `split`, if one did.
        view: as `cases.csv` gives it; see `jcxr.io.views`.
        kinds: the structures that its data set declares to be organs or lesions.
        patient_is_named: whether `patient` is a name, and not the film's id.
        dicom_patient: a digest of the PatientID in its header, with the issuer.
        dicom_patient_is_shared: whether that PatientID is taken for an anonymiser's placeholder.
        linked_patient: the digest of the DICOM patient whose film this is, in every data set. It
            is empty where `patient` decides.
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
        """Returns the structures that it has masks for, and their unions."""
        return names_with_unions(self.masks)

    @property
    def person(self) -> tuple[str, str]:
        """Returns the key that all the films of its patient share, and no others.

        The key is (data set, name), or ("", digest) for a DICOM patient. See `jcxr.data.patients`.
        """
        if self.linked_patient:
            return "", self.linked_patient
        return self.dataset, self.patient.casefold()

    def of_patient(self, name: str) -> "Case":
        """Returns this case as a film of the patient whom its data set calls `name`."""
        return dataclasses.replace(self, patient=name, patient_is_named=True)

    @property
    def synthetic(self) -> bool:
        """Returns whether `cases.csv` marks the film as synthetic."""
        return self.columns.get("synthetic", "").lower() in ("yes", "true", "1")


class CaseError(InputError):
    """Reports every fault in one case's files, and keeps the separate messages in `faults`."""

    def __init__(self, faults: list[str]) -> None:
        super().__init__(" ".join(faults))
        self.faults = faults


def load_case(case: Case) -> tuple[Film | None, dict[str, np.ndarray]]:
    """Decodes a case's film and masks.

    Returns:
        The film, or None if the case has none, and boolean masks (H, W) with their unions.

    Raises:
        CaseError: if any file cannot be read, or is of another size than the first.
    """
    faults = []
    film = None
    first_file = None  # The path and shape of the first file that is read.
    if case.image:
        try:
            film = read(case.image)
            first_file = case.image, film.pixels.shape
        except InputError as error:
            faults.append(str(error))

    masks = {}
    for name, path in case.masks.items():
        try:
            masks[name] = read_mask(path)
            first_file = first_file or (path, masks[name].shape)
            first_path, first_shape = first_file
            check_size(path, masks[name], first_path, first_shape)
        except InputError as error:
            faults.append(str(error))
    if faults:
        raise CaseError(faults)
    if film:
        film = dataclasses.replace(film, view=merge_listed_view(film.view, case.view))
    return film, with_unions(masks)


def subsample(count: int, cases: Sequence[Case]) -> Sequence[Case]:
    """Returns at most `count` of `cases`, evenly spaced."""
    if not count:
        return []
    step = math.ceil(len(cases) / count) or 1
    return cases[::step]


def check_size(path: str, mask: np.ndarray, reference: str, shape: tuple[int, ...]) -> None:
    """Raises `InputError` unless the `mask` from `path` has the `shape` of `reference`.

    Both `path` and `reference` are names of files, which serve only for the message.
    """
    if mask.shape != shape:
        raise InputError(
            f"{path} is {mask.shape[1]}x{mask.shape[0]}, but {reference} is {shape[1]}x{shape[0]}. "
            "Save it at its film's size."
        )
