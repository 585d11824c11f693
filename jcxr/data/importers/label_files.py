"""Puts one label map on its film's grid, whether the two are pictures, NIfTI or NRRD."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from jcxr.data.importers.items import LabelledMasks, Shape
from jcxr.data.importers.labels import LabelMapping
from jcxr.data.importers.orientation import (
    FilmGeometry,
    SliceOrientation,
    candidates_from_header,
    has_same_grid,
    orientation_from_flag,
    read_film_geometry,
    refine_with_twin,
)
from jcxr.data.importers.orientation_from_pixels import (
    infer_film_orientation,
    infer_mask_orientation,
    infer_twin_orientation,
)
from jcxr.errors import InputError
from jcxr.imaging.structures import with_unions
from jcxr.imaging.upright import LUNGS
from jcxr.io import nifti, nrrd
from jcxr.io.masks import read_labels
from jcxr.io.reader import read
from jcxr.io.volume import Segment, Volume, is_volume

# Splits a label map into masks, given its path, its layers of integers and the segments it names.
LayerSplitter = Callable[[Path, np.ndarray, Sequence[Segment]], LabelledMasks]

_UNCONFIRMED_NOTE = (
    "Some label maps are turned as their headers usually mean, and nothing confirms that. Look at "
    "one on its film; if it is upside down, import again with --orientation."
)


@dataclasses.dataclass
class LabelMapReader:
    """Reads one film's label map, and the film too if that is NIfTI or NRRD.

    Attributes:
        film: the film's file.
        label_map: the label map's file; None for a film that is unlabelled.
        split_layers: turns the label map's integers into masks.
        labels: tells which masks are organs, whose anatomy shows the way up.
        notes: gains a line if the label map's orientation rests on a header that leaves it open.
        orientation_flag: the value of `--orientation`; None to infer the orientation.
        twin: a NIfTI or NRRD copy of the film, if `film` is a picture that has one.
    """

    film: Path
    label_map: Path | None
    split_layers: LayerSplitter
    labels: LabelMapping
    notes: list[str]
    orientation_flag: str | None = None
    twin: Path | None = None
    _film_orientation: SliceOrientation | None = None  # Set once a volume film has been read.

    @property
    def convert(self) -> Callable[[], np.ndarray] | None:
        """Returns the item's `convert`: a reader of the film if that is a volume, or else None."""
        return self._read_pixels if is_volume(self.film.name) else None

    def draw(self, shape: Shape) -> LabelledMasks:
        """Returns the label map's masks, the same way up as the film, whose (H, W) is `shape`."""
        path = self.label_map
        if not path:
            return []
        if not is_volume(path.name):
            return self.split_layers(path, read_labels(str(path))[None], ())
        volume = read_volume(path, shape)
        stored_masks = self._stored_masks(path, volume)
        orientation = self._find_mask_orientation(path, volume, stored_masks)
        return [(label, orientation.apply(mask)) for label, mask in stored_masks]

    def _read_pixels(self) -> np.ndarray:
        """Reads the film (H, W), and sets it upright if it is a volume."""
        if not is_volume(self.film.name):
            return read(self.film).pixels
        film = _read_film_volume(self.film)
        if self._film_orientation is None:
            self._film_orientation = self._find_film_orientation(film)
        return self._film_orientation.apply(film.layers[0])

    def _find_film_orientation(self, film: Volume) -> SliceOrientation:
        """Finds how a volume film is stored, helped by its masks if they are on the same grid."""
        if self.orientation_flag:
            return orientation_from_flag(self.film, self.orientation_flag, film, FilmGeometry())
        stored_masks: LabelledMasks = []
        if self.label_map and is_volume(self.label_map.name):
            volume = read_volume(self.label_map, film.shape[::-1])
            if has_same_grid(volume, film):
                stored_masks = self._stored_masks(self.label_map, volume)
        return infer_film_orientation(self.film, film, self._by_structure(stored_masks))

    def _find_mask_orientation(
        self, path: Path, volume: Volume, stored_masks: LabelledMasks
    ) -> SliceOrientation:
        """Finds how the label map is stored, and adds a note if nothing confirms the answer."""
        film_is_volume = is_volume(self.film.name)
        geometry = FilmGeometry() if film_is_volume else read_film_geometry(self.film)
        if self.orientation_flag:
            return orientation_from_flag(path, self.orientation_flag, volume, geometry)
        candidates = candidates_from_header(volume, geometry)
        pixels = self._read_pixels()
        if self._film_orientation:  # A film that is a volume is its own twin.
            twin = _read_film_volume(self.film)
            candidates = refine_with_twin(candidates, volume, twin, self._film_orientation)
        elif self.twin:
            twin = _read_film_volume(self.twin)
            twin_orientation = infer_twin_orientation(self.twin, twin, pixels)
            candidates = refine_with_twin(candidates, volume, twin, twin_orientation)
        masks = self._by_structure(stored_masks)
        orientation = infer_mask_orientation(path, candidates, volume, masks, pixels)
        is_confirmed = (
            candidates.is_certain
            or self.twin
            or film_is_volume
            or with_unions(masks).keys() & LUNGS
        )
        if orientation == candidates.presumed and masks and not is_confirmed:
            self.notes.append(_UNCONFIRMED_NOTE)
        return orientation

    def _stored_masks(self, path: Path, volume: Volume) -> LabelledMasks:
        """Splits a volume into masks as it is stored, and refuses values that are not whole."""
        layers = volume.layers
        if layers.dtype.kind == "f":
            rounded = np.rint(layers)
            if not np.isfinite(layers).all() or np.abs(layers - rounded).max() > 0.01:
                raise InputError(
                    f"{path} holds fractions or NaN, so it is no label map. Save whole numbers."
                )
            layers = rounded.astype(np.int64)
        return list(self.split_layers(path, layers, volume.segments))

    def _by_structure(self, labelled_masks: LabelledMasks) -> dict[str, np.ndarray]:
        """Merges the masks of each structure, and leaves out the background."""
        masks: dict[str, np.ndarray] = {}
        for label, mask in labelled_masks:
            if name := self.labels.structure(label):
                masks[name] = masks.get(name, False) | mask
        return masks


def read_volume(path: Path, film_shape: Shape | None = None) -> Volume:
    """Reads a NIfTI or NRRD file, of which a cropped segmentation may need its film's (H, W)."""
    if is_nrrd(path):
        return nrrd.read(str(path), film_shape)
    return nifti.read(str(path))


def is_nrrd(path: Path) -> bool:
    """Tells whether a file is named as NRRD."""
    return path.suffix.lower() in (".nrrd", ".nhdr")


def _read_film_volume(path: Path) -> Volume:
    volume = read_volume(path)
    if not np.isfinite(volume.layers).all():
        raise InputError(f"{path} holds NaN or infinite pixels. Replace them with numbers.")
    return volume
