"""Reads DICOM segmentations, and matches them with their films by UID."""

import collections
import contextlib
import filecmp
import functools
from collections.abc import Sequence
from pathlib import Path

from jcxr.data.importers.films import FilmFinder
from jcxr.data.importers.items import ImportItem, ImportListing, ImportRequest, LabelledMasks, Shape
from jcxr.errors import InputError
from jcxr.imaging.structures import canonical_name
from jcxr.io.dicom.elements import text_of
from jcxr.io.dicom.reader import open_dicom
from jcxr.io.dicom.segments import (
    FilmReference,
    is_flagged_and_unedited,
    read_segments,
    referenced_films,
)
from jcxr.io.dicom.uids import FilmUids, film_uids
from jcxr.io.reader import is_dicom


def dicom_seg(request: ImportRequest) -> ImportListing:
    """Lists each film that a segmentation refers to.

    A segmentation that fits no film, or several, is a failure.
    """
    listing = ImportListing()
    references: dict[Path, list[FilmReference]] = {}
    for path in FilmFinder(request.source).paths:
        try:
            references[path] = referenced_films(str(path)) if is_dicom(str(path)) else []
        except InputError as error:
            listing.failures.append(str(error))
    films = FilmFinder(
        request.images or request.source, skip=lambda path: bool(references.get(path))
    )
    index = _FilmUidIndex(films)
    segmentations_by_film = collections.defaultdict(list)
    for path, path_references in references.items():
        if path_references and is_flagged_and_unedited(str(path)):
            listing.notes.append(f"{path} is left out: jcxr flagged it, and nobody has edited it.")
            continue
        for reference in path_references:
            try:
                film = index.find(path, reference)
            except InputError as error:
                listing.failures.append(str(error))
            else:
                segmentations_by_film[film].append((path, reference.instance))
    for film, segmentations in segmentations_by_film.items():
        draw = functools.partial(_draw, segmentations, film)
        listing.items.append(ImportItem(films.id(film), film, draw))
    return listing


class _FilmUidIndex:
    """Indexes the DICOM films of a folder by the UIDs that segmentations refer to them by."""

    def __init__(self, films: FilmFinder) -> None:
        self._folder = films.folder
        self._identifiers: dict[Path, FilmReference] = {}
        self._by_instance: dict[str, list[Path]] = collections.defaultdict(list)
        self._by_study: dict[str, list[Path]] = collections.defaultdict(list)
        self._uids = functools.cache(_read_uids)
        for path in films.paths:
            with contextlib.suppress(InputError):
                self._add(path)

    def _add(self, path: Path) -> None:
        """Indexes the file at `path` if it is a DICOM film."""
        if not is_dicom(str(path)):
            return
        with open_dicom(str(path)) as header:
            if "PixelData" not in header or header.get("Modality") == "SEG":
                return
            identifiers = FilmReference(
                patient=text_of(header, "PatientID"),
                study=text_of(header, "StudyInstanceUID"),
                series=text_of(header, "SeriesInstanceUID"),
                instance=text_of(header, "SOPInstanceUID"),
                frame_of_reference=text_of(header, "FrameOfReferenceUID"),
            )
        self._identifiers[path] = identifiers
        self._by_study[identifiers.study].append(path)
        self._by_instance[identifiers.instance or self._uids(path).instance].append(path)

    def find(self, segmentation: Path, reference: FilmReference) -> Path:
        """Finds the one film that agrees with all that a segmentation says of it.

        dcmqi names no film if the frames are cropped. The study and frame of reference then serve.

        Raises:
            InputError: if no film agrees, or several do that are not copies of one file.
        """
        if reference.instance:
            films = self._by_instance.get(reference.instance, [])
        elif reference.study:
            films = self._by_study.get(reference.study, [])
        else:
            films = []
        if not films:
            raise InputError(f"{segmentation} is of no film in {self._folder}. Give --images.")
        agreeing = [film for film in films if not _contradicts(self._identifiers[film], reference)]
        if not agreeing:
            raise InputError(
                f"{segmentation} names another patient, study or frame of reference than "
                f"{films[0]}. Give --images with the film that it was drawn on."
            )
        first, *others = self._break_ties(agreeing, reference)
        for other in others:
            if not filecmp.cmp(first, other, shallow=False):
                raise InputError(
                    f"{segmentation} may be of {first} or {other}, as its UIDs fit both. "
                    "Give --images with only its own film."
                )
        return first

    def _break_ties(self, films: list[Path], reference: FilmReference) -> list[Path]:
        """Narrows `films` by series, then by the frame of reference, which jcxr may make up."""
        if len(films) > 1 and reference.series:
            in_series = [
                film for film in films if self._identifiers[film].series in ("", reference.series)
            ]
            films = in_series or films
        frame = reference.frame_of_reference
        if len(films) > 1 and reference.instance and frame:
            in_frame = [film for film in films if self._uids(film).frame_of_reference == frame]
            films = in_frame or films
        return films


def _read_uids(path: Path) -> FilmUids:
    with open_dicom(str(path)) as header:
        return film_uids(str(path), header)


def _contradicts(film: FilmReference, reference: FilmReference) -> bool:
    """Tells whether a film and a segmentation both state an identifier, and differ on it."""
    pairs = [(film.patient, reference.patient), (film.study, reference.study)]
    if not reference.instance:
        pairs.append((film.frame_of_reference, reference.frame_of_reference))
    return any(actual and expected and actual != expected for actual, expected in pairs)


def _draw(segmentations: Sequence[tuple[Path, str]], film: Path, shape: Shape) -> LabelledMasks:
    """Yields the segments of all of a film's segmentations, and refuses a structure held twice.

    Args:
        segmentations: each segmentation's path, with the instance UID by which it names the film.
        film: the DICOM film, on whose grid the segments are placed.
        shape: unused, since the film's header gives it.
    """
    path_by_structure: dict[str, Path] = {}
    for path, instance in segmentations:
        for label, mask in read_segments(str(path), instance, str(film)):
            first_path = path_by_structure.setdefault(canonical_name(label), path)
            if first_path != path:
                raise InputError(f"{first_path} and {path} both hold one structure. Remove one.")
            yield label, mask
