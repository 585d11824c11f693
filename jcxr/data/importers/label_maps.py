"""Lists folders of label maps, in which each number or colour is a structure."""

import collections
import contextlib
import functools
import posixpath
import re
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from jcxr.data.importers.films import FilmFinder, FilmNotFoundError, stem
from jcxr.data.importers.items import ImportItem, ImportListing, ImportRequest, LabelledMasks
from jcxr.data.importers.label_files import LabelMapReader, is_nrrd
from jcxr.data.importers.labels import WILDCARD, LabelMapping
from jcxr.errors import InputError
from jcxr.imaging.structures import canonical_name
from jcxr.io import nrrd
from jcxr.io.files import find_pictures, require_folder
from jcxr.io.masks import COLOUR_FLAG
from jcxr.io.volume import Segment, is_volume

_MASK_FOLDERS = ("labels", "masks", "label", "mask", "annotations", "segmentations")
_MASK_WORD = "(masks?|labels?|seg|segmentation)"
_MASK_SUFFIX = re.compile(f"([-_. ]{_MASK_WORD}){{1,2}}$", re.IGNORECASE)
# A name such as `Segmentation`, which does not say what film it is of.
_GENERIC_MASK_NAME = re.compile(f"{_MASK_WORD}([-_. ]{_MASK_WORD})?", re.IGNORECASE)
_MAX_LABELS = 32


def labelmap(request: ImportRequest) -> ImportListing:
    """Lists the label maps in `labels/` or `masks/` beside `images/`, or else in all the source.

    They may be pictures, NIfTI or NRRD. A source with no such folder needs `--images`.
    """
    require_folder(request.source)
    mask_folders = [
        path for path in sorted(request.source.iterdir()) if path.name.lower() in _MASK_FOLDERS
    ]
    non_empty = [path for path in mask_folders if path.is_dir() and find_pictures(path)]
    if len(non_empty) > 1:
        raise InputError(
            f"Both {non_empty[0]} and {non_empty[1]} hold masks. Give one as SOURCE, and the "
            "folder of the films as --images."
        )
    if non_empty:
        root = non_empty[0]
    elif mask_folders:
        root = mask_folders[0]
    elif request.images:
        root = request.source
    else:
        raise InputError(
            f"{request.source} has no folder labels or masks. Give the folder of masks as SOURCE, "
            "and that of the films as --images."
        )
    require_folder(root)
    return _list_label_maps(request, root, [root / name for name in find_pictures(root)])


def volumes(request: ImportRequest) -> ImportListing:
    """Lists the NIfTI and NRRD label maps in a folder, 3D Slicer's segmentations among them."""
    require_folder(request.source)
    files = [request.source / name for name in find_pictures(request.source) if is_volume(name)]
    return _list_label_maps(request, request.source, files)


def _list_label_maps(request: ImportRequest, root: Path, files: Sequence[Path]) -> ImportListing:
    """Matches with their films those of `files`, below `root`, that are not films themselves."""
    film_folder = _film_folder(request)
    label_maps = _without_films(files, root, film_folder)
    resolved_label_maps = {path.resolve() for path in label_maps}

    def is_label_map(path: Path) -> bool:
        return path.resolve() in resolved_label_maps

    pictures = FilmFinder(film_folder, skip=lambda path: is_volume(path.name) or is_label_map(path))
    film_volumes = [
        FilmFinder(folder, skip=lambda path: not is_volume(path.name) or is_label_map(path))
        for folder in dict.fromkeys([film_folder, root])
    ]
    labels = LabelMapping(request.labels)
    renamed_labels = {label for label in labels.renamed if label != WILDCARD}
    checked = sorted(renamed_labels | _segment_labels(label_maps, labels))
    unused_volumes = {path.resolve() for path in files if is_volume(path.name)}
    unused_volumes -= resolved_label_maps
    listing = ImportListing()

    def item_of(label_map: Path) -> ImportItem:
        name = stem(label_map.relative_to(root).as_posix())
        matches = _find_copies(name, pictures, film_volumes)
        unused_volumes.difference_update(path.resolve() for _, path in matches)
        finder, film = matches[0]
        twin = None
        if finder is pictures and len(matches) > 1:
            _, twin = matches[1]
        reader = LabelMapReader(
            film,
            label_map,
            split_layers=functools.partial(_split_layers, labels),
            labels=labels,
            notes=listing.notes,
            orientation_flag=request.orientation,
            twin=twin,
        )
        return ImportItem(
            finder.id(film), film, reader.draw, checked=checked, convert=reader.convert
        )

    for label_map in label_maps:
        try:
            listing.items.append(item_of(label_map))
        except InputError as error:
            listing.failures.append(f"{label_map}: {error}")
    listing.notes += [
        f"{path} is taken for a film with no mask, and left out." for path in unused_volumes
    ]
    return listing


def _film_folder(request: ImportRequest) -> Path:
    if request.images:
        return request.images
    images = request.source / "images"
    return images if images.is_dir() else request.source


def _without_films(files: Sequence[Path], root: Path, film_folder: Path) -> list[Path]:
    """Leaves out of `files` the films: those in the films' folder, and those with a mask beside.

    Where masks and films share a folder, a mask is a volume or is named as a mask.
    """
    if film_folder.resolve().is_relative_to(root.resolve()):
        film_subfolder = root / film_folder.resolve().relative_to(root.resolve())
        elsewhere = [path for path in files if not path.is_relative_to(film_subfolder)]
        if elsewhere:
            files = elsewhere
        else:
            files = [path for path in files if is_volume(path.name) or _is_named_as_mask(path)]
    films_with_mask = set()  # Each film's folder and stem.
    folders_with_generic_mask = set()
    for path in filter(_is_named_as_mask, files):
        films_with_mask.add((path.parent, _MASK_SUFFIX.sub("", stem(path.name))))
        if _GENERIC_MASK_NAME.fullmatch(stem(path.name)):
            folders_with_generic_mask.add(path.parent)

    def is_film(path: Path) -> bool:
        has_named_mask = (path.parent, stem(path.name)) in films_with_mask
        has_mask = has_named_mask or path.parent in folders_with_generic_mask
        return has_mask and is_volume(path.name) and not _is_named_as_mask(path)

    return [path for path in files if not is_film(path)]


def _is_named_as_mask(path: Path) -> bool:
    name = stem(path.name)
    is_from_slicer = path.name.lower().endswith(".seg.nrrd")
    return is_from_slicer or bool(_MASK_SUFFIX.search(name) or _GENERIC_MASK_NAME.fullmatch(name))


def _find_copies(
    name: str, pictures: FilmFinder, film_volumes: Sequence[FilmFinder]
) -> list[tuple[FilmFinder, Path]]:
    """Finds each copy of the film of the label map called `name`, with any picture first.

    Raises:
        InputError: if there is none, or if one finder holds several.
    """
    matches = []
    for finder in (pictures, *film_volumes):
        if path := _find_film(finder, name):
            matches.append((finder, path))
    if not matches:  # Searching once more raises the error that gives the cause.
        matches.append((pictures, pictures.find(_MASK_SUFFIX.sub("", name))))
    return matches


def _find_film(films: FilmFinder, name: str) -> Path | None:
    """Finds the film of the label map called `name`, or returns None.

    A label map called only `Segmentation` or the like is of the one film in its folder.
    """
    for spelling in (name, _MASK_SUFFIX.sub("", name)):
        with contextlib.suppress(FilmNotFoundError):
            return films.find(spelling)
    folder, file_name = posixpath.split(name)
    if _GENERIC_MASK_NAME.fullmatch(file_name):
        in_folder = [path for path in films.paths if path.parent == films.folder / folder]
        return in_folder[0] if len(in_folder) == 1 else None
    return None


def _segment_labels(label_maps: Collection[Path], labels: LabelMapping) -> set[str]:
    """Returns the labels of the segments that any of `label_maps` names."""
    names = set()
    for path in filter(is_nrrd, label_maps):
        with contextlib.suppress(InputError):  # Its own film is refused for it later.
            names |= {_segment_label(segment, labels) for segment in nrrd.read_segments(str(path))}
    return names


def _segment_label(segment: Segment, labels: LabelMapping) -> str:
    """Returns a segment's name, or its value in the first layer if `--labels` names only that."""
    value_is_renamed = segment.layer == 0 and str(segment.value) in labels.renamed
    name_is_renamed = canonical_name(segment.name) in labels.renamed
    return str(segment.value) if value_is_renamed and not name_is_renamed else segment.name


def _split_layers(
    labels: LabelMapping, path: Path, layers: np.ndarray, segments: Sequence[Segment]
) -> LabelledMasks:
    """Yields a mask for each value but 0 in each layer, under its segment's name if it has one."""
    segment_labels = collections.defaultdict(list)
    for segment in segments:
        segment_labels[segment.layer, segment.value].append(_segment_label(segment, labels))
    if any(len(names) > 1 for names in segment_labels.values()) and layers.any():
        raise InputError(f"{path} gives several segments the same pixels. Save it again.")
    for index, layer in enumerate(layers):
        values = np.unique(layer).tolist()
        if len(values) > _MAX_LABELS + len(segments):
            raise InputError(
                f"{path} has {len(values)} values, so it is blurred or is no label map. Save it "
                "without loss, and resize it by nearest neighbour."
            )
        label_by_value = {}
        for value in values:
            if value != 0:
                names = segment_labels.get((index, value))
                label_by_value[value] = names[0] if names else _number_or_colour(value)
        if 0 not in values and all(labels.structure(label) for label in label_by_value.values()):
            raise InputError(
                f"{path} has no background, which is 0 or black. Name the one that it has, as in "
                f"--labels '{label_by_value[layer[0, 0]]}=background'."
            )
        for value, label in label_by_value.items():
            yield label, layer == value


def _number_or_colour(value: int) -> str:
    """Spells a label map's value as `--labels` takes it: as a number, or as `#rrggbb`."""
    return f"#{value - COLOUR_FLAG:06x}" if COLOUR_FLAG <= value < 2 * COLOUR_FLAG else str(value)
