"""Lists a raw data set of nnU-Net 1 or 2, with one channel."""

import collections
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jcxr.data.importers.documents import read_json
from jcxr.data.importers.films import stem
from jcxr.data.importers.items import ImportItem, ImportListing, ImportRequest, LabelledMasks
from jcxr.data.importers.label_files import LabelMapReader
from jcxr.data.importers.labels import LabelMapping
from jcxr.errors import InputError
from jcxr.io.files import find_pictures
from jcxr.io.volume import Segment

_FOLDER_SUFFIXES = {"train": "Tr", "test": "Ts"}


def nnunet(request: ImportRequest) -> ImportListing:
    """Lists an nnU-Net data set's training cases, and its test cases if they have labels."""
    dataset_json = request.source / "dataset.json"
    label_values = _read_label_values(dataset_json)
    ignored_values = label_values.pop("ignore", [])
    labels = LabelMapping(request.labels)
    has_test = any((request.source / "labelsTs").glob("*"))
    splits = ("train", "test") if has_test else ("train",)

    def split_layers(path: Path, layers: np.ndarray, segments: Sequence[Segment]) -> LabelledMasks:
        if len(layers) > 1:
            raise InputError(f"{path} has layers, which nnU-Net does not. Import it as slicer.")
        if np.isin(layers, ignored_values).any():
            raise InputError("It has ignored pixels, which jcxr cannot hold. Label them.")
        known_values = np.concatenate([[0], *label_values.values()])
        unknown_values = np.setdiff1d(layers, known_values)
        if unknown_values.size:
            raise InputError(
                f"The label {unknown_values[0]} is not in {dataset_json}. Add it there."
            )
        return [
            (label, np.isin(layers[0], values))
            for label, values in label_values.items()
            if values != [0]  # 0 is the background, whatever it is called.
        ]

    listing = ImportListing()
    for split in splits:
        images = _files_by_stem(request.source / f"images{_FOLDER_SUFFIXES[split]}")
        label_maps = _files_by_stem(request.source / f"labels{_FOLDER_SUFFIXES[split]}")
        films = _films_by_case(images)
        listing.failures += [
            f"{path} has no film. Add it." for case, path in label_maps.items() if case not in films
        ]
        columns = {"split": split} if has_test else {}
        for case, film in films.items():
            reader = LabelMapReader(
                film,
                label_maps.get(case),
                split_layers=split_layers,
                labels=labels,
                notes=listing.notes,
                orientation_flag=request.orientation,
            )
            listing.items.append(
                ImportItem(case, film, reader.draw, columns, convert=reader.convert)
            )
    return listing


def _read_label_values(path: Path) -> dict[str, list[int]]:
    """Reads the pixel values of each label from `dataset.json`.

    Version 1 maps each value to a name. Version 2 maps each name to a value, or to a region of
    several.
    """
    values = collections.defaultdict(list)
    try:
        for key, value in read_json(path)["labels"].items():
            if key.isdigit() and isinstance(value, str):
                values[value].append(int(key))
            else:
                values[key] += np.ravel(np.asarray(value, int)).tolist()
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError):
        raise InputError(f"{path} does not list labels as nnU-Net does. Correct it.") from None
    return dict(values)


def _files_by_stem(folder: Path) -> dict[str, Path]:
    """Lists a folder's pictures and volumes by their stems; none if the folder is missing."""
    if not folder.is_dir():
        return {}
    files: dict[str, Path] = {}
    for name in find_pictures(folder):
        path = folder / name
        first = files.setdefault(stem(name), path)
        if first != path:
            raise InputError(f"{first} and {path} are of the same case. Keep one.")
    return files


def _films_by_case(images: dict[str, Path]) -> dict[str, Path]:
    """Removes the channel's number from each stem, and refuses any channel but the first."""
    films = {}
    for name, path in images.items():
        if not name.endswith("_0000"):
            raise InputError(f"{path} is not channel 0000. Keep one channel for each case.")
        films[name.removesuffix("_0000")] = path
    return films
