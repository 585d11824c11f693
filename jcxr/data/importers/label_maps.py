"""Lists folders of label maps, in which each number or colour is a structure."""

import collections
import contextlib
import functools
import posixpath
import re
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from jcxr.data.importers.films import Films, NoFilm, stem
from jcxr.data.importers.items import Drawn, ImportRequest, Item, Listing
from jcxr.data.importers.label_files import LabelledFilm, is_nrrd
from jcxr.data.importers.labels import ANY, Labels
from jcxr.errors import InputError
from jcxr.imaging.structures import canonical_name
from jcxr.io import nrrd
from jcxr.io.files import find_pictures, require_folder
from jcxr.io.masks import COLOUR
from jcxr.io.volume import Segment, is_volume

_MASK_FOLDERS = ("labels", "masks", "label", "mask", "annotations", "segmentations")
_MASK_WORD = "(masks?|labels?|seg|segmentation)"
_MASK_ENDING = re.compile(f"([-_. ]{_MASK_WORD}){{1,2}}$", re.IGNORECASE)
_NAMELESS = re.compile(f"{_MASK_WORD}([-_. ]{_MASK_WORD})?", re.IGNORECASE)
_MOST_LABELS = 32


def labelmap(request: ImportRequest) -> Listing:
    """Lists the masks in `labels/` or `masks/` beside `images/`, or else all of the source."""
    require_folder(request.source)
    named = [p for p in sorted(request.source.iterdir()) if p.name.lower() in _MASK_FOLDERS]
    folders = [path for path in named if path.is_dir() and find_pictures(path)]
    if len(folders) > 1:
        raise InputError(
            f"Both {folders[0]} and {folders[1]} hold masks. Give one as SOURCE, and the folder of "
            "the films as --images."
        )
    if not named and not request.images:
        raise InputError(
            f"{request.source} has no folder labels or masks. Give the folder of masks as SOURCE, "
            "and that of the films as --images."
        )
    root = [*folders, *named, request.source][0]
    require_folder(root)
    return _list(request, root, [root / name for name in find_pictures(root)])


def volumes(request: ImportRequest) -> Listing:
    """Lists the NIfTI and NRRD label maps in a folder, 3D Slicer's segmentations among them."""
    require_folder(request.source)
    names = [name for name in find_pictures(request.source) if is_volume(name)]
    return _list(request, request.source, [request.source / name for name in names])


def _list(request: ImportRequest, root: Path, files: Sequence[Path]) -> Listing:
    """Matches with their films those of `files`, below `root`, that are not films themselves."""
    images = request.source / "images"
    folder = request.images or (images if images.is_dir() else request.source)
    masks = _masks_among(files, root, folder)
    taken = {path.resolve() for path in masks}
    pictures = Films(folder, lambda path: is_volume(path.name) or path.resolve() in taken)
    film_volumes = [
        Films(place, lambda path: not is_volume(path.name) or path.resolve() in taken)
        for place in dict.fromkeys([folder, root])
    ]
    listing, labels = Listing(), Labels(request.labels)
    renamed = {label for label in labels.renamed if label != ANY}
    checked = sorted(renamed | _segment_labels(masks, labels))
    split = functools.partial(_split, labels)
    unused = {path.resolve() for path in files if is_volume(path.name)} - taken

    def item_of(mask: Path) -> Item:
        name = stem(mask.relative_to(root).as_posix())
        found = [
            (films, path) for films in [pictures, *film_volumes] if (path := _find(films, name))
        ]
        # With no film anywhere, the last attempt raises the cause.
        films, film = found[0] if found else (pictures, pictures.find(_MASK_ENDING.sub("", name)))
        twin = found[1][1] if films is pictures and len(found) > 1 else None
        unused.difference_update(path.resolve() for _, path in found)
        pair = LabelledFilm(film, mask, split, labels, listing.notes, request.orientation, twin)
        return Item(films.id(film), film, pair.draw, checked=checked, convert=pair.convert)

    for mask in masks:
        try:
            listing.items.append(item_of(mask))
        except InputError as error:
            listing.failures.append(f"{mask}: {error}")
    listing.notes += [f"{path} is taken for a film with no mask, and left out." for path in unused]
    return listing


def _masks_among(files: Sequence[Path], root: Path, film_folder: Path) -> list[Path]:
    """Leaves out of `files` the films: those in the films' folder, and those with a mask beside.

    Where masks and films share a folder, a mask is a volume or is named as a mask.
    """
    if film_folder.resolve().is_relative_to(root.resolve()):
        inside = root / film_folder.resolve().relative_to(root.resolve())
        elsewhere = [path for path in files if not path.is_relative_to(inside)]
        files = elsewhere or [p for p in files if is_volume(p.name) or _is_named_as_mask(p)]
    marked = [path for path in files if _is_named_as_mask(path)]
    with_masks = {(path.parent, _MASK_ENDING.sub("", stem(path.name))) for path in marked}
    with_nameless = {path.parent for path in marked if _NAMELESS.fullmatch(stem(path.name))}

    def is_film(path: Path) -> bool:
        has_mask = (path.parent, stem(path.name)) in with_masks or path.parent in with_nameless
        return has_mask and is_volume(path.name) and not _is_named_as_mask(path)

    return [path for path in files if not is_film(path)]


def _is_named_as_mask(path: Path) -> bool:
    name = stem(path.name)
    is_slicers = path.name.lower().endswith(".seg.nrrd")
    return is_slicers or bool(_MASK_ENDING.search(name) or _NAMELESS.fullmatch(name))


def _find(films: Films, name: str) -> Path | None:
    """Finds the film of the mask called `name`, or gives None.

    A mask called only `Segmentation` or the like is of the one film in its folder.
    """
    for spelling in (name, _MASK_ENDING.sub("", name)):
        with contextlib.suppress(NoFilm):
            return films.find(spelling)
    folder, file = posixpath.split(name)
    if _NAMELESS.fullmatch(file):
        beside = [path for path in films.paths if path.parent == films.folder / folder]
        return beside[0] if len(beside) == 1 else None
    return None


def _segment_labels(masks: Collection[Path], labels: Labels) -> set[str]:
    """Lists the labels of the segments that any of `masks` names."""
    names = set()
    for path in filter(is_nrrd, masks):
        with contextlib.suppress(InputError):  # Its own film is refused for it later.
            names |= {_label_of(segment, labels) for segment in nrrd.read_segments(str(path))}
    return names


def _label_of(segment: Segment, labels: Labels) -> str:
    """Gives a segment's name, or its value in the first layer if `--labels` mentions only that."""
    by_number = segment.layer == 0 and str(segment.value) in labels.renamed
    is_renamed = canonical_name(segment.name) in labels.renamed
    return str(segment.value) if by_number and not is_renamed else segment.name


def _split(labels: Labels, path: Path, layers: np.ndarray, segments: Sequence[Segment]) -> Drawn:
    """Gives a mask for each value in each layer, under its segment's name if it has one."""
    names = collections.defaultdict(list)
    for segment in segments:
        names[segment.layer, segment.value].append(_label_of(segment, labels))
    if any(len(shared) > 1 for shared in names.values()) and layers.any():
        raise InputError(f"{path} gives several segments the same pixels. Save it again.")
    for index, layer in enumerate(layers):
        values = np.unique(layer).tolist()
        if len(values) > _MOST_LABELS + len(segments):
            raise InputError(
                f"{path} has {len(values)} values, so it is blurred or is no label map. Save it "
                "without loss, and resize it by nearest neighbour."
            )
        named = {v: (names[index, v] or [_number_or_colour(v)])[0] for v in values if v}
        if 0 not in values and all(labels.structure(label) for label in named.values()):
            raise InputError(
                f"{path} has no background, which is 0 or black. Name the one that it has, as in "
                f"--labels '{named[layer[0, 0]]}=background'."
            )
        for value, label in named.items():
            yield label, layer == value


def _number_or_colour(value: int) -> str:
    return f"#{value - COLOUR:06x}" if COLOUR <= value < 2 * COLOUR else str(value)
