"""Data set folders: `images/`, `masks/<structure>/` or `targets/`, and an optional `cases.csv`."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from jcxr.data import cases_table
from jcxr.data.case import Case
from jcxr.errors import InputError, bullets
from jcxr.imaging.structures import canonical
from jcxr.io.files import find_pictures, is_incidental, new_folder, picture_id, require_folder
from jcxr.io.formats import DATASET


@contextlib.contextmanager
def new_dataset(folder: Path) -> Iterator[Path]:
    """`new_folder`, for a data set."""
    with new_folder(folder) as draft:
        DATASET.write(draft)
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
        name = Path(os.path.abspath(folder)).name
        name = f"{name}~{len(names) + 1}" if name in names.values() else name
        names[folder.resolve()] = name
        prefix = f"{name}/" if len(folders) > 1 else ""
        listed = list_cases(folder, faults)
        cases += [dataclasses.replace(case, id=prefix + case.id, dataset=name) for case in listed]
    return cases


def sound_datasets(folders: Sequence[Path]) -> list[Case]:
    """`list_datasets`, for a job that cannot start on faulty folders."""
    faults: list[str] = []
    cases = list_datasets(folders, faults)
    refuse(faults)
    return cases


def list_cases(folder: Path, faults: list[str]) -> list[Case]:
    """Lists a folder without decoding anything. Adds what is wrong to `faults`."""
    DATASET.read(folder)
    masks = list_masks(folder, faults)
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
    cases = {
        name: Case(name, folder.name, image, masks.get(name, {}), name, target=targets.get(name))
        for name, image in images.items()
    }
    tables = [path for path in folder.iterdir() if path.name.lower() == "cases.csv"]
    try:
        return cases_table.describe(tables[0], cases, faults) if tables else list(cases.values())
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
        structure = canonical(entry.name)
        if seen.setdefault(structure, entry) != entry:
            faults.append(f"{entry} and {seen[structure]} are one structure. Merge the folders.")
        for name, path in _by_id(entry, faults).items():
            masks.setdefault(name, {})[structure] = path
    return masks


def no_masks(folder: object) -> str:
    return f"{folder} has no masks. Put them in masks/<structure>/<id>.png."


def refuse(faults: Sequence[str]) -> None:
    """Stops a job whose data has any fault."""
    if len(faults) == 1:
        raise InputError(faults[0])
    if faults:
        raise InputError(
            f"The data has {len(faults)} faults (`jcxr check DIR` lists them all):{bullets(faults)}"
        )


def _by_id(folder: Path, faults: list[str]) -> dict[str, str]:
    paths: dict[str, str] = {}
    for name in find_pictures(folder):
        path = os.path.join(folder, name)
        if (first := paths.setdefault(picture_id(name), path)) != path:
            faults.append(f"{first} and {path} have the same id. Rename or remove one.")
    return paths
