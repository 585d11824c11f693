"""DICOM segmentations, matched with their films by UID."""

import collections
import contextlib
import filecmp
import functools
from collections.abc import Sequence
from pathlib import Path

from jcxr.data.importers.films import Films
from jcxr.data.importers.items import Drawn, ImportRequest, Item, Listing, Shape
from jcxr.errors import InputError
from jcxr.imaging.structures import canonical_name
from jcxr.io.dicom.facts import text_of
from jcxr.io.dicom.reader import opened
from jcxr.io.dicom.segments import Reference, read_segments, referenced_films
from jcxr.io.dicom.uids import FilmUids, film_uids
from jcxr.io.reader import is_dicom

# The elements of a film that answer to the parts of a `Reference`.
_KEYS = (
    *("PatientID", "StudyInstanceUID", "SeriesInstanceUID"),
    *("SOPInstanceUID", "FrameOfReferenceUID"),
)


def dicom_seg(request: ImportRequest) -> Listing:
    """Lists each film that a segmentation is of. A segmentation with no one film is a failure."""
    listing, references = Listing(), dict[Path, list[Reference]]()
    for path in Films(request.source).paths:
        try:
            references[path] = referenced_films(str(path)) if is_dicom(str(path)) else []
        except InputError as error:
            listing.failures.append(str(error))
    found = Films(request.images or request.source, lambda path: bool(references.get(path)))
    index, segmentations = _FilmIndex(found), collections.defaultdict(list)
    for path, films in references.items():
        for reference in films:
            try:
                segmentations[index.find(path, reference)].append((path, reference.instance))
            except InputError as error:
                listing.failures.append(str(error))
    for film, sources in segmentations.items():
        listing.items.append(Item(found.id(film), film, functools.partial(_draw, sources, film)))
    return listing


class _FilmIndex:
    """The DICOM films of a folder, to be found by what segmentations say of them."""

    def __init__(self, films: Films) -> None:
        self._folder = films.folder
        self._stated: dict[Path, Reference] = {}
        self._by_instance: dict[str, list[Path]] = collections.defaultdict(list)
        self._by_study: dict[str, list[Path]] = collections.defaultdict(list)
        self._uids = functools.cache(_read_uids)
        for path in films.paths:
            with contextlib.suppress(InputError):
                self._add(path)

    def _add(self, path: Path) -> None:
        if not is_dicom(str(path)):
            return
        with opened(str(path)) as header:
            if "PixelData" not in header or header.get("Modality") == "SEG":
                return
            stated = Reference(*(text_of(header, key) for key in _KEYS))
        self._stated[path] = stated
        self._by_study[stated.study].append(path)
        self._by_instance[stated.instance or self._uids(path).instance].append(path)

    def find(self, segmentation: Path, wanted: Reference) -> Path:
        """Finds the one film that agrees with all that a segmentation says of it.

        dcmqi names no film if the frames are cropped. The study and frame of reference then serve.
        """
        if wanted.instance:
            films = self._by_instance.get(wanted.instance, [])
        else:
            films = self._by_study.get(wanted.study, []) if wanted.study else []
        if not films:
            raise InputError(f"{segmentation} is of no film in {self._folder}. Give --images.")
        agreeing = [film for film in films if not _contradicts(self._stated[film], wanted)]
        if not agreeing:
            raise InputError(
                f"{segmentation} names another patient, study or frame of reference than "
                f"{films[0]}. Give --images with the film that it was drawn on."
            )
        first, *others = self._narrow(agreeing, wanted)
        for other in others:
            if not filecmp.cmp(first, other, shallow=False):
                raise InputError(
                    f"{segmentation} may be of {first} or {other}, as its UIDs fit both. "
                    "Give --images with only its own film."
                )
        return first

    def _narrow(self, films: list[Path], wanted: Reference) -> list[Path]:
        """Chooses among films by series, then by the frame of reference, which jcxr may make up."""
        if len(films) > 1 and wanted.series:
            in_series = [film for film in films if self._stated[film].series in ("", wanted.series)]
            films = in_series or films
        if len(films) > 1 and wanted.instance and wanted.frame_of_reference:
            frames = {film: self._uids(film).frame_of_reference for film in films}
            films = [film for film in films if frames[film] == wanted.frame_of_reference] or films
        return films


def _read_uids(path: Path) -> FilmUids:
    with opened(str(path)) as header:
        return film_uids(str(path), header)


def _contradicts(film: Reference, wanted: Reference) -> bool:
    """Says whether a film and a segmentation both state something, and differ on it."""
    pairs = [(film.patient, wanted.patient), (film.study, wanted.study)]
    if not wanted.instance:
        pairs.append((film.frame_of_reference, wanted.frame_of_reference))
    return any(ours and theirs and ours != theirs for ours, theirs in pairs)


def _draw(segmentations: Sequence[tuple[Path, str]], film: Path, shape: Shape) -> Drawn:
    """Yields the segments of all of a film's segmentations, each given with its UID of the film."""
    owners: dict[str, Path] = {}
    for path, instance in segmentations:
        for label, mask in read_segments(str(path), instance, str(film)):
            if (owner := owners.setdefault(canonical_name(label), path)) != path:
                raise InputError(f"{owner} and {path} both hold one structure. Remove one.")
            yield label, mask
