"""Puts one label map on its film's grid, whether the two are pictures, NIfTI or NRRD."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from jcxr.data.importers import orientation
from jcxr.data.importers.items import Drawn, Shape
from jcxr.data.importers.labels import Labels
from jcxr.data.importers.orientation import FilmGeometry, Orientation
from jcxr.errors import InputError
from jcxr.imaging.structures import with_unions
from jcxr.imaging.upright import LUNGS
from jcxr.io import nifti, nrrd
from jcxr.io.masks import read_labels
from jcxr.io.reader import read
from jcxr.io.volume import Segment, Volume, is_volume

# Splits a file's layers of integers into labelled masks, given the segments that the file names.
Splitter = Callable[[Path, np.ndarray, Sequence[Segment]], Drawn]

_PRESUMED = (
    "Some label maps are turned as their headers usually mean, and nothing confirms that. Look at "
    "one on its film; if it is upside down, import again with --orientation."
)


@dataclasses.dataclass
class LabelledFilm:
    """Reads a film's label map, and the film too if that is a volume.

    Attributes:
        mask: the label map; None for a film that is unlabelled.
        notes: gains a line if a mask's orientation rests on a header that leaves it open.
        stated: the value of `--orientation`.
        twin: a volume of the film, if `film` is a picture that has one.
    """

    film: Path
    mask: Path | None
    split: Splitter
    labels: Labels
    notes: list[str]
    stated: str | None = None
    twin: Path | None = None
    _film_turn: Orientation | None = None

    @property
    def convert(self) -> Callable[[], np.ndarray] | None:
        """Gives what `Item.convert` takes."""
        return self._pixels if is_volume(self.film.name) else None

    def draw(self, shape: Shape) -> Drawn:
        """Gives the labelled masks, the same way up as the film."""
        if not self.mask:
            return []
        if not is_volume(self.mask.name):
            return self.split(self.mask, read_labels(str(self.mask))[None], ())
        volume = read_volume(self.mask, shape)
        drawn = self._stored_masks(self.mask, volume)
        turn = self._mask_orientation(self.mask, volume, drawn)
        return [(label, turn.apply(mask)) for label, mask in drawn]

    def _pixels(self) -> np.ndarray:
        if not is_volume(self.film.name):
            return read(self.film).pixels
        film = _read_film(self.film)
        self._film_turn = self._film_turn or self._film_orientation(film)
        return self._film_turn.apply(film.layers[0])

    def _film_orientation(self, film: Volume) -> Orientation:
        if self.stated:
            return orientation.stated(self.film, self.stated, film, FilmGeometry())
        drawn: Drawn = []
        if self.mask and is_volume(self.mask.name):
            volume = read_volume(self.mask, film.shape[::-1])
            if orientation.has_same_grid(volume, film):
                drawn = self._stored_masks(self.mask, volume)
        return orientation.of_film(self.film, film, self._structures(drawn))

    def _mask_orientation(self, path: Path, volume: Volume, drawn: Drawn) -> Orientation:
        is_converted = is_volume(self.film.name)
        geometry = FilmGeometry() if is_converted else orientation.film_geometry(self.film)
        if self.stated:
            return orientation.stated(path, self.stated, volume, geometry)
        reading, pixels = orientation.read_header(volume, geometry), self._pixels()
        if self._film_turn:
            reading = orientation.with_twin(reading, volume, _read_film(self.film), self._film_turn)
        elif self.twin:
            twin = _read_film(self.twin)
            turn = orientation.of_twin(self.twin, twin, pixels)
            reading = orientation.with_twin(reading, volume, twin, turn)
        masks = self._structures(drawn)
        turn = orientation.of_mask(path, reading, volume, masks, pixels)
        is_borne_out = (
            reading.is_firm or self.twin or is_converted or with_unions(masks).keys() & LUNGS
        )
        if turn == reading.presumed and masks and not is_borne_out:
            self.notes.append(_PRESUMED)
        return turn

    def _stored_masks(self, path: Path, volume: Volume) -> Drawn:
        layers = volume.layers
        if layers.dtype.kind == "f":
            whole = np.rint(layers)
            if not np.isfinite(layers).all() or np.abs(layers - whole).max() > 0.01:
                raise InputError(
                    f"{path} holds fractions or NaN, so it is no label map. Save whole numbers."
                )
            layers = whole.astype(np.int64)
        return list(self.split(path, layers, volume.segments))

    def _structures(self, drawn: Drawn) -> dict[str, np.ndarray]:
        masks: dict[str, np.ndarray] = {}
        for label, mask in drawn:
            if name := self.labels.structure(label):
                masks[name] = masks.get(name, False) | mask
        return masks


def read_volume(path: Path, film_shape: Shape | None = None) -> Volume:
    """Reads a NIfTI or NRRD file. A cropped segmentation may need its film's shape."""
    if is_nrrd(path):
        return nrrd.read(str(path), film_shape)
    return nifti.read(str(path))


def is_nrrd(path: Path) -> bool:
    """Tells whether a file is named as NRRD."""
    return path.suffix.lower() in (".nrrd", ".nhdr")


def _read_film(path: Path) -> Volume:
    volume = read_volume(path)
    if not np.isfinite(volume.layers).all():
        raise InputError(f"{path} holds NaN or infinite pixels. Replace them with numbers.")
    return volume
