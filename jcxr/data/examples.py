"""Turns a case's files into a training example: an image with its masks or its target image."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from jcxr.data.case import Case, CaseError, check_size
from jcxr.data.fingerprints import Fingerprint, array_digest, load_checked_case
from jcxr.errors import InputError
from jcxr.imaging import contrast, geometry
from jcxr.imaging.morphology import Box
from jcxr.imaging.structures import LUNG_FIELDS, Structures, mirror_name
from jcxr.io.film import Film
from jcxr.io.reader import read

# Maps a film to the region that the network sees, and that region as a square image (S, S).
Preprocess = Callable[[Film], tuple[Box, np.ndarray]]


class Example(NamedTuple):
    """Holds one film and its labels, at the network's input size S.

    Attributes:
        image: float32 (S, S).
        masks: uint8 (S, S) by structure: the fraction of each pixel that it covers, out of 255.
            A structure that is missing here is unlabelled.
        target: uint8 (S, S), the image that a bone suppression network should output, with 255
            for an `image` value of 1. None for segmentation.
        labels: the target (classes,) of each film-level head by its column, NaN where missing.
    """

    image: np.ndarray
    masks: dict[str, np.ndarray]
    target: np.ndarray | None = None
    labels: Mapping[str, np.ndarray] = {}

    def missing_labels(self) -> dict[str, np.ndarray]:
        """Returns `labels` with every value missing, for a picture of which they are not true."""
        return {column: np.full_like(target, np.nan) for column, target in self.labels.items()}

    def lungs(self) -> np.ndarray:
        """Returns all the lung that its masks show, as boolean (S, S). It may be empty."""
        lungs = np.zeros(self.image.shape, bool)
        for name in self.masks.keys() & LUNG_FIELDS:
            lungs |= self.masks[name] > 127
        return lungs

    def moved(self, move: Callable[[np.ndarray], np.ndarray]) -> "Example":
        """Returns the example with `move` applied to its image, each mask and any target."""
        masks = {name: move(mask) for name, mask in self.masks.items()}
        target = None if self.target is None else move(self.target)
        return Example(move(self.image), masks, target, self.labels)


def make_example(
    case: Case, preprocess: Preprocess, structures: Structures
) -> tuple[Fingerprint, Example]:
    """Decodes a case for segmentation, and resizes its masks as `preprocess` does its film.

    Only the masks of `structures` are kept, and those that a horizontal flip turns into them.

    Raises:
        CaseError: if the case's files are unfit to train on.
    """
    film, masks, fingerprint = load_checked_case(case)
    region, image = preprocess(film)
    wanted = {*structures.supervised, *map(mirror_name, structures.supervised)}
    resized = {
        name: geometry.coverage(mask[region], image.shape)
        for name, mask in masks.items()
        if name in wanted
    }
    return fingerprint, Example(image, resized)


def make_pair_example(case: Case, preprocess: Preprocess) -> tuple[Fingerprint, Example]:
    """Decodes a case for bone suppression: its film, and its target in the film's grey levels.

    The case's masks are not read, and the fingerprint's `masks` is a digest of the target. A case
    that has no target gives an example without one.

    Raises:
        CaseError: if the film or the target is unfit to train on.
    """
    film, _, fingerprint = load_checked_case(dataclasses.replace(case, masks={}))
    if not case.target:
        _, image = preprocess(film)
        return fingerprint, Example(image, {})
    try:
        target = read_target(case, film)
    except InputError as error:
        raise CaseError([str(error)]) from None
    region, image = preprocess(film)
    matched = contrast.match_greys(geometry.resize(target[region], image.shape), image)
    fingerprint = dataclasses.replace(fingerprint, masks=array_digest([target]))
    return fingerprint, Example(image, {}, np.rint(255 * matched).astype(np.uint8))


def read_target(case: Case, film: Film) -> np.ndarray:
    """Reads a case's bone-free target image, as float32 (H, W).

    It keeps the grey levels of its own file, which `contrast.match_greys` can bring to the film's.

    Raises:
        InputError: if it is unreadable, blank, or of another size than `film`.
    """
    path = str(case.target)
    target = read(path).pixels
    check_size(path, target, str(case.image), film.pixels.shape)
    if not target.any():
        raise InputError(f"{path} is blank. Export it again, or remove it.")
    return target
