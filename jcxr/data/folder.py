"""Lists the cases of data set folders, without decoding their pixels.

A folder holds `images/`, then `masks/<structure>/` or `targets/`, and an optional `cases.csv`.
Functions that take a list of `faults` add a message to it for each thing that is wrong, and go on,
so that a user sees them all at once.
"""

import contextlib
import dataclasses
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from jcxr.data.case import Case
from jcxr.data.cases_table import CasesTable, find_table
from jcxr.data.patients import identify_patients
from jcxr.errors import InputError, refuse_faults, suggest
from jcxr.imaging.kinds import Kinds, declared_without_masks, parse_kinds
from jcxr.imaging.structures import canonical_name
from jcxr.io.files import find_pictures, is_hidden_or_sidecar, picture_id, require_folder
from jcxr.io.formats import DATASET
from jcxr.io.new_folder import new_folder
from jcxr.io.own_folders import is_written_by_jcxr


@contextlib.contextmanager
def new_dataset(folder: Path, kinds: Kinds | None = None) -> Iterator[Path]:
    """Makes a data set folder as `new_folder` does, and declares the `kinds` of its structures.

    Yields:
        The draft folder, in which to write the films and masks.
    """
    with new_folder(folder) as draft:
        DATASET.write(draft, {"kinds": kinds} if kinds else {})
        yield draft


def list_datasets(folders: Sequence[Path], faults: list[str]) -> list[Case]:
    """Lists the cases of all `folders`, with their patients identified.

    With several folders, each id starts with its data set's name.

    Raises:
        InputError: if a folder is missing, has no films or is given twice. Other faults are added
            to `faults`.
    """
    cases: list[Case] = []
    names: dict[Path, str] = {}
    for folder in folders:
        require_folder(folder)
        if not (folder / "images").is_dir():
            raise InputError(
                f"{folder} has no images folder. Put the films in {folder / 'images'}."
            )
        if folder.resolve() in names:
            raise InputError(f"{folder} is given twice. Give each data set once.")
        name = _dataset_name(folder)
        if name in names.values():
            name = f"{name}~{len(names) + 1}"
        names[folder.resolve()] = name
        prefix = f"{name}/" if len(folders) > 1 else ""
        cases += [
            dataclasses.replace(case, id=prefix + case.id, dataset=name, prefix=prefix)
            for case in list_cases(folder, faults)
        ]
    return identify_patients(cases)


def load_datasets(folders: Sequence[Path]) -> list[Case]:
    """Lists the cases of all `folders` as `list_datasets` does, but raises on any fault.

    Raises:
        InputError: which lists the faults.
    """
    faults: list[str] = []
    cases = list_datasets(folders, faults)
    refuse_faults(faults)
    return cases


def list_cases(folder: Path, faults: list[str]) -> list[Case]:
    """Lists the cases of one folder, with what its `cases.csv` says of them.

    A folder without `images/` gives a case, with no film, for each id that has a mask.

    Raises:
        InputError: if there are no cases, or `jcxr.json` is not understood. Other faults are added
            to `faults`.
    """
    masks = list_masks(folder, faults)
    structures = {structure for paths in masks.values() for structure in paths}
    kinds = _read_declared_kinds(folder, structures, faults)
    images = _list_images(folder, masks, faults)
    targets = _paths_by_id(folder / "targets", faults) if (folder / "targets").is_dir() else {}
    dataset = _dataset_name(folder)
    cases = {
        film_id: Case(
            id=film_id,
            dataset=dataset,
            image=image,
            masks=masks.get(film_id, {}),
            patient=film_id,
            target=targets.get(film_id),
            kinds=kinds,
        )
        for film_id, image in images.items()
    }
    try:
        if table_path := _find_only_table(folder):
            return CasesTable(table_path).complete_cases(cases, faults)
    except InputError as error:
        faults.append(str(error))
    return list(cases.values())


def list_masks(folder: Path, faults: list[str]) -> dict[str, dict[str, str]]:
    """Returns the paths of the masks in `folder/masks`, by film id and then by structure."""
    root = folder / "masks"
    if not root.is_dir():
        return {}
    entries = [path for path in sorted(root.iterdir()) if not is_hidden_or_sidecar(path.name)]
    if loose := [path for path in entries if not path.is_dir()]:
        faults.append(f"{loose[0]} names no structure. Move masks to folders such as {root}/lungs.")

    masks: dict[str, dict[str, str]] = {}
    folder_of_structure: dict[str, Path] = {}
    for subfolder in filter(Path.is_dir, entries):
        structure = canonical_name(subfolder.name)
        first = folder_of_structure.setdefault(structure, subfolder)
        if first != subfolder:
            faults.append(f"{subfolder} and {first} are one structure. Merge the folders.")
        for film_id, path in _paths_by_id(subfolder, faults).items():
            masks.setdefault(film_id, {})[structure] = path
    return masks


def declared_kinds(cases: Sequence[Case]) -> dict[str, str]:
    """Merges the kinds, organ or lesion, that the data sets of `cases` declare.

    Raises:
        InputError: if two data sets disagree.
    """
    by_dataset = {case.dataset: case.kinds for case in cases}
    pairs = [pair for kinds in by_dataset.values() for pair in kinds.items()]
    return parse_kinds(pairs, f"The {DATASET.file} of {' or '.join(by_dataset)}")


def _dataset_name(folder: Path) -> str:
    return Path(os.path.abspath(folder)).name or "data"


def _list_images(
    folder: Path, masks: Mapping[str, Mapping[str, str]], faults: list[str]
) -> Mapping[str, str | None]:
    """Returns the films' paths by id. Without `images/`, each id of `masks` has None."""
    root = folder / "images"
    images: Mapping[str, str | None]
    if root.is_dir():
        images = _paths_by_id(root, faults)
        faults += [
            f"{path} has no film in {root}. Add the film, or remove the mask."
            for film_id in sorted(masks.keys() - images.keys())
            for path in masks[film_id].values()
        ]
    else:
        images = dict.fromkeys(sorted(masks))
    if not images:
        raise InputError(f"{folder} holds no films. Put them in {root}.")
    return images


def _find_only_table(folder: Path) -> Path | None:
    """Returns the `cases.csv` beside `images/` or the one within it, and refuses both at once."""
    folders = [path for path in (folder, folder / "images") if path.is_dir()]
    tables = [table for table in map(find_table, folders) if table]
    if len(tables) > 1:
        raise InputError(f"{tables[0]} and {tables[1]} describe the same films. Keep one.")
    return tables[0] if tables else None


def _read_declared_kinds(folder: Path, structures: set[str], faults: list[str]) -> Kinds:
    """Reads the kinds in a folder's `jcxr.json`, and checks them against its masks' structures."""
    path = folder / DATASET.file
    record = DATASET.read(folder)
    mistaken_keys = {key.lower() for key in record} & {"kind", "organs", "lesions", "structures"}
    declared = record.get("kinds", {})
    if mistaken_keys or not isinstance(declared, dict):
        raise InputError(f'{path} is not understood. Write "kinds": {{"liver": "organ"}} in it.')
    kinds = parse_kinds(declared.items(), str(path))
    if structures:
        faults += [
            f"{path} declares {name}, which has no masks. {suggest(name, sorted(structures))}"
            for name in declared_without_masks(kinds, structures)
        ]
    return kinds


def _paths_by_id(folder: Path, faults: list[str]) -> dict[str, str]:
    """Returns the paths of the pictures below `folder`, by id."""
    paths: dict[str, str] = {}
    for name in find_pictures(folder, is_written_by_jcxr):
        path = os.path.join(folder, name)
        first = paths.setdefault(picture_id(name), path)
        if first != path:
            faults.append(f"{first} and {path} have the same id. Rename or remove one.")
    return paths
