"""Data set folders: `images/`, `masks/<structure>/` or `targets/`, and an optional `cases.csv`."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from jcxr.data.case import Case
from jcxr.data.cases_table import CasesTable, find_table
from jcxr.data.patients import identify_patients
from jcxr.errors import InputError, refuse_faults, suggest
from jcxr.imaging.kinds import Kinds, parse_kinds, undrawn
from jcxr.imaging.structures import canonical_name
from jcxr.io.files import find_pictures, is_incidental, picture_id, require_folder
from jcxr.io.formats import DATASET
from jcxr.io.new_folder import new_folder
from jcxr.io.own_folders import is_written_by_jcxr


@contextlib.contextmanager
def new_dataset(folder: Path, kinds: Kinds | None = None) -> Iterator[Path]:
    """Makes a data set folder as `new_folder` does, and declares the `kinds` of its structures."""
    with new_folder(folder) as draft:
        DATASET.write(draft, {"kinds": kinds} if kinds else {})
        yield draft


def list_datasets(folders: Sequence[Path], faults: list[str]) -> list[Case]:
    """The cases of all `folders`. With several, each id starts with its data set's name."""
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
        name = Path(os.path.abspath(folder)).name or "data"
        name = f"{name}~{len(names) + 1}" if name in names.values() else name
        names[folder.resolve()] = name
        prefix = f"{name}/" if len(folders) > 1 else ""
        cases += [
            dataclasses.replace(case, id=prefix + case.id, dataset=name, prefix=prefix)
            for case in list_cases(folder, faults)
        ]
    return identify_patients(cases)


def load_datasets(folders: Sequence[Path]) -> list[Case]:
    """`list_datasets`, for a job that cannot start on faulty folders."""
    faults: list[str] = []
    cases = list_datasets(folders, faults)
    refuse_faults(faults)
    return cases


def list_cases(folder: Path, faults: list[str]) -> list[Case]:
    """Lists a folder without decoding anything. Adds what is wrong to `faults`."""
    masks = list_masks(folder, faults)
    kinds = _read_kinds(folder, {name for each in masks.values() for name in each}, faults)
    images: dict[str, str | None] = dict.fromkeys(sorted(masks))
    if (folder / "images").is_dir():
        images = {**_by_id(folder / "images", faults)}
        faults += [
            f"{path} has no film in {folder / 'images'}. Add the film, or remove the mask."
            for name in sorted(masks.keys() - images.keys())
            for path in masks[name].values()
        ]
    if not images:
        raise InputError(f"{folder} holds no films. Put them in {folder / 'images'}.")
    targets = _by_id(folder / "targets", faults) if (folder / "targets").is_dir() else {}
    dataset = Path(os.path.abspath(folder)).name or "data"
    cases = {
        name: Case(
            name, dataset, image, masks.get(name, {}), name, target=targets.get(name), kinds=kinds
        )
        for name, image in images.items()
    }
    try:
        table = _sole_table(folder)
        return CasesTable(table).describe(cases, faults) if table else list(cases.values())
    except InputError as error:
        faults.append(str(error))
        return list(cases.values())


def list_masks(folder: Path, faults: list[str]) -> dict[str, dict[str, str]]:
    """The paths below `folder/masks`, by id and then by structure."""
    masks: dict[str, dict[str, str]] = {}
    seen: dict[str, Path] = {}
    root = folder / "masks"
    entries = [
        p for p in sorted(root.iterdir() if root.is_dir() else ()) if not is_incidental(p.name)
    ]
    if loose := [path for path in entries if not path.is_dir()]:
        faults.append(f"{loose[0]} names no structure. Move masks to folders such as {root}/lungs.")
    for entry in filter(Path.is_dir, entries):
        structure = canonical_name(entry.name)
        if seen.setdefault(structure, entry) != entry:
            faults.append(f"{entry} and {seen[structure]} are one structure. Merge the folders.")
        for name, path in _by_id(entry, faults).items():
            masks.setdefault(name, {})[structure] = path
    return masks


def declared_kinds(cases: Sequence[Case]) -> dict[str, str]:
    """Joins what the data sets of `cases` declare. Raises `InputError` if two disagree."""
    each = {case.dataset: case.kinds for case in cases}
    pairs = [pair for kinds in each.values() for pair in kinds.items()]
    return parse_kinds(pairs, f"The {DATASET.file} of {' or '.join(each)}")


def no_masks(folder: object) -> str:
    return f"{folder} has no masks. Put them in masks/<structure>/<id>.png."


def _sole_table(folder: Path) -> Path | None:
    """Returns the `cases.csv` beside `images`, or else the one within it."""
    places = [place for place in (folder, folder / "images") if place.is_dir()]
    tables = [table for table in map(find_table, places) if table]
    if len(tables) > 1:
        raise InputError(f"{tables[0]} and {tables[1]} describe the same films. Keep one.")
    return tables[0] if tables else None


def _read_kinds(folder: Path, structures: set[str], faults: list[str]) -> Kinds:
    record, path = DATASET.read(folder), folder / DATASET.file
    misplaced = {key.lower() for key in record} & {"kind", "organs", "lesions", "structures"}
    if misplaced or not isinstance(record.get("kinds", {}), dict):
        raise InputError(f'{path} is not understood. Write "kinds": {{"liver": "organ"}} in it.')
    kinds = parse_kinds(record.get("kinds", {}).items(), str(path))
    faults += [
        f"{path} declares {name}, which has no masks. {suggest(name, sorted(structures))}"
        for name in undrawn(kinds, structures)
        if structures
    ]
    return kinds


def _by_id(folder: Path, faults: list[str]) -> dict[str, str]:
    paths: dict[str, str] = {}
    for name in find_pictures(folder, is_written_by_jcxr):
        path = os.path.join(folder, name)
        if (first := paths.setdefault(picture_id(name), path)) != path:
            faults.append(f"{first} and {path} have the same id. Rename or remove one.")
    return paths
