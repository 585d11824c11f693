"""Lists a raw data set of nnU-Net 1 or 2, with one channel."""

import collections
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jcxr.data.importers.documents import read_json
from jcxr.data.importers.films import stem
from jcxr.data.importers.items import Drawn, ImportRequest, Item, Listing
from jcxr.data.importers.label_files import LabelledFilm
from jcxr.data.importers.labels import Labels
from jcxr.errors import InputError
from jcxr.io.files import find_pictures
from jcxr.io.volume import Segment


def nnunet(request: ImportRequest) -> Listing:
    """Lists the training cases, and the test cases if they have labels."""
    path = request.source / "dataset.json"
    values = _read_values(path)
    ignored, listing, labels = values.pop("ignore", []), Listing(), Labels(request.labels)
    has_test = any((request.source / "labelsTs").glob("*"))

    def split(file: Path, layers: np.ndarray, segments: Sequence[Segment]) -> Drawn:
        if len(layers) > 1:
            raise InputError(f"{file} has layers, which nnU-Net does not. Import it as slicer.")
        if np.isin(layers, ignored).any():
            raise InputError("It has ignored pixels, which jcxr cannot hold. Label them.")
        if (unknown := np.setdiff1d(layers, np.concatenate([[0], *values.values()]))).size:
            raise InputError(f"The label {unknown[0]} is not in {path}. Add it there.")
        # 0 is the background, whatever it is called.
        return [(name, np.isin(layers[0], v)) for name, v in values.items() if v != [0]]

    for part, name_of_split in (("Tr", "train"), ("Ts", "test"))[: 1 + has_test]:
        images = _by_stem(request.source / f"images{part}")
        masks = _by_stem(request.source / f"labels{part}")
        if other := [file for name, file in images.items() if not name.endswith("_0000")]:
            raise InputError(f"{other[0]} is not channel 0000. Keep one channel for each case.")
        films = {name.removesuffix("_0000"): file for name, file in images.items()}
        listing.failures += [f"{masks[k]} has no film. Add it." for k in masks if k not in films]
        columns = {"split": name_of_split} if has_test else {}
        for name, film in films.items():
            pair = LabelledFilm(
                film, masks.get(name), split, labels, listing.notes, request.orientation
            )
            listing.items.append(Item(name, film, pair.draw, columns, convert=pair.convert))
    return listing


def _read_values(path: Path) -> dict[str, list[int]]:
    """Reads the values of each label. In version 2, a label may be a region of several."""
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


def _by_stem(folder: Path) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for name in find_pictures(folder) if folder.is_dir() else ():
        if (first := files.setdefault(stem(name), folder / name)) != folder / name:
            raise InputError(f"{first} and {folder / name} are of the same case. Keep one.")
    return files
