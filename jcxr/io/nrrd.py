"""Reads NRRD files of one slice, among them 3D Slicer's segmentations (`.seg.nrrd`)."""

import bz2
import contextlib
import gzip
import io
import math
import re
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

import nrrd
import numpy as np

from jcxr.errors import InputError
from jcxr.io.volume import Segment, Volume, plane_axes

Header = dict[str, Any]

_MAX_HEADER_BYTES = 10_000_000
_MAX_VALUES = 1_000_000_000
_DECOMPRESSORS: dict[str, Any] = {
    "gzip": gzip.open,
    "gz": gzip.open,
    "bzip2": bz2.open,
    "bz2": bz2.open,
}
# The signs that turn each space into RAS. Like ITK, jcxr takes any other space for LPS.
_TO_RAS = {
    "right-anterior-superior": (1, 1, 1),
    "ras": (1, 1, 1),
    "left-anterior-superior": (-1, 1, 1),
    "las": (-1, 1, 1),
}
_LPS_TO_RAS = (-1, -1, 1)
_REFERENCE_GEOMETRY = re.compile(r"Reference image geometry\|([^|&]+)")


class _VoxelGrid(NamedTuple):
    """Places a block of voxels in RAS space.

    Attributes:
        sizes: the number of voxels along each axis.
        steps: (3, 3), a row for each axis, from one voxel to the next; None if unknown.
        origin: (3,), the coordinates of the first voxel.
    """

    sizes: list[int]
    steps: np.ndarray | None
    origin: np.ndarray


def read(path: str, film_shape: tuple[int, ...] | None = None) -> Volume:
    """Reads a NRRD file, and checks its size before its pixels are decoded.

    Slicer may crop a segmentation to what is marked. It is put back on the grid that it names,
    or on one of `film_shape` (H, W) if it gives only its offset.

    Raises:
        InputError: if it is damaged, too large, of several slices, fractional, detached from its
            pixels or marked outside its film.
    """
    with _opened(path) as (header, file):
        layer_axis = _layer_axis(header)
        segments = _segments(header)
        stored = _stored_grid(header, layer_axis)
        whole, offset = _whole_grid(header, stored, film_shape) if segments else (stored, (0, 0, 0))
        axes = plane_axes(path, whole.sizes)
        layer_count = 1 if layer_axis is None else int(header["sizes"][layer_axis])
        layer_voxels = max(math.prod(stored.sizes), math.prod(whole.sizes))
        if layer_count * layer_voxels > _MAX_VALUES:
            raise InputError(f"{path} has over {_MAX_VALUES:,} pixels. Export fewer segments.")
        if layer_count > 1 and not segments:
            raise InputError(f"{path} holds {layer_count} values for each pixel. Save it with one.")
        representations = [value for key, value in header.items() if key.endswith("Representation")]
        if "Fractional labelmap" in representations:
            raise InputError(f"{path} is a fractional label map. Save it as a binary one.")

        data = _decode(header, file)
        if layer_axis is not None:
            data = np.moveaxis(data, layer_axis, 0)
        voxels = data.reshape(layer_count, *stored.sizes)
        if whole is not stored:
            voxels = _uncropped(path, voxels, whole.sizes, offset)
    plane_shape = [whole.sizes[axis] for axis in axes]
    steps = None if whole.steps is None else whole.steps[axes]
    return Volume(
        voxels.reshape(layer_count, *plane_shape),
        steps=steps,
        origin=whole.origin,
        placed=steps is not None,
        writer="slicer" if segments else _other_writer(header),
        segments=segments,
    )


def read_segments(path: str) -> list[Segment]:
    """Reads the segments that a file names, from its header alone."""
    with _opened(path) as (header, _):
        return _segments(header)


@contextlib.contextmanager
def _opened(path: str) -> Iterator[tuple[Header, BinaryIO]]:
    """Yields the header, and the file at the start of its pixels."""
    try:
        with open(path, "rb") as file:
            # Given the file itself, pynrrd would drop from names every letter that is not ASCII.
            lines = []
            while line := file.readline(_MAX_HEADER_BYTES - file.tell()).rstrip():
                lines.append(line.decode(errors="replace"))
            if not lines or not lines[0].startswith("NRRD"):
                raise ValueError("it does not start with NRRD")
            header = nrrd.read_header(lines)
            if "data file" in header or "datafile" in header:
                raise InputError(f"{path} keeps its pixels in another file. Save it as one .nrrd.")
            yield header, file
    except InputError:
        raise
    except Exception as error:  # pynrrd, gzip and zlib each have kinds of their own.
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path} cannot be read as NRRD ({cause}). Save it again.") from None


def _decode(header: Header, file: BinaryIO) -> np.ndarray:
    """Decodes the pixels. pynrrd would inflate a stream to its end, whatever the header says."""
    if decompressor := _DECOMPRESSORS.get(header["encoding"]):
        max_bytes = 8 * math.prod(header["sizes"].tolist())  # No type is wider.
        with decompressor(file) as stream:
            content = stream.read(max_bytes + 1)
        if len(content) > max_bytes:
            raise ValueError("it holds more pixels than its header says")
        return nrrd.read_data({**header, "encoding": "raw"}, io.BytesIO(content))
    return nrrd.read_data(header, file)


def _other_writer(header: Header) -> str:
    """Returns "itk" for ITK's copy of a DICOM file, which keeps its SOP Instance UID."""
    return "itk" if "0008|0018" in header else ""


def _layer_axis(header: Header) -> int | None:
    """Finds the axis that does not run through space, if there is one."""
    for axis, kind in enumerate(header.get("kinds", ())):
        if kind not in ("domain", "space", "???", "none"):
            return axis
    for axis, direction in enumerate(header.get("space directions", ())):
        if direction is None or np.isnan(direction).any():
            return axis
    return None


def _segments(header: Header) -> list[Segment]:
    """Lists Slicer's segments. Its older files give each one a layer, and do not say so."""
    has_layers = _layer_axis(header) is not None
    matches = (re.fullmatch(r"Segment(\d+)_(?:Name|ID)", key) for key in header)
    indices = {int(match[1]) for match in matches if match}
    segments = []
    for index in sorted(indices):
        prefix = f"Segment{index}_"
        name = header.get(f"{prefix}Name") or header.get(f"{prefix}ID", "")
        layer = int(header.get(f"{prefix}Layer", index if has_layers else 0))
        value = int(header.get(f"{prefix}LabelValue", 1))
        segments.append(Segment(name, layer, value))
    return segments


def _stored_grid(header: Header, layer_axis: int | None) -> _VoxelGrid:
    """Reads the grid of the voxels that the file holds, without steps if they are unusable."""
    axes = [axis for axis in range(len(header["sizes"])) if axis != layer_axis]
    sizes = [int(header["sizes"][axis]) for axis in axes]
    sizes += [1] * (3 - len(sizes))
    if "space directions" not in header or len(axes) > 3:
        return _VoxelGrid(sizes, None, np.zeros(3))
    directions = np.array([header["space directions"][axis] for axis in axes], float)
    stated_origin = np.asarray(header.get("space origin", ()), float)
    steps = np.eye(3)
    steps[: len(axes), : directions.shape[1]] = directions
    origin = np.zeros(3)
    origin[: len(stated_origin)] = stated_origin
    if not (np.isfinite(steps).all() and np.isfinite(origin).all() and steps.any(1).all()):
        return _VoxelGrid(sizes, None, np.zeros(3))
    signs = _TO_RAS.get(header.get("space", "").lower(), _LPS_TO_RAS)
    return _VoxelGrid(sizes, steps * signs, origin * signs)


def _whole_grid(
    header: Header, stored: _VoxelGrid, film_shape: tuple[int, ...] | None
) -> tuple[_VoxelGrid, tuple[int, ...]]:
    """Finds the grid that a segmentation was drawn on, and where in it the stored part starts."""
    reference = _reference_grid(header)
    stated = header.get("Segmentation_ReferenceImageExtentOffset", "0 0 0")
    stated_offset = tuple(int(start) for start in stated.split())
    is_whole = film_shape and sorted(stored.sizes) == sorted([*film_shape, 1])
    if reference and (offset := _offset_in(reference, stored)):
        if any(stated_offset) and not any(offset) and not is_whole:
            raise ValueError("its origin and its offset disagree")
        return reference, offset
    is_empty = math.prod(stored.sizes) == 1  # As Slicer saves one in which nothing is marked.
    is_cropped = any(stated_offset) and (not reference or _has_same_spacing(stored, reference))
    if is_whole or not film_shape or not (is_cropped or is_empty):
        return stored, (0, 0, 0)
    origin = stored.origin if stored.steps is None else stored.origin - stated_offset @ stored.steps
    return _VoxelGrid([film_shape[1], film_shape[0], 1], stored.steps, origin), stated_offset


def _offset_in(reference: _VoxelGrid, stored: _VoxelGrid) -> tuple[int, ...] | None:
    """Finds the voxel of `reference` at which `stored` starts, if their voxels coincide."""
    if reference.steps is None or stored.steps is None:
        return None
    if not np.allclose(stored.steps, reference.steps, rtol=1e-4, atol=1e-6):
        return None
    offset = np.linalg.solve(reference.steps.T, stored.origin - reference.origin)
    is_aligned = np.allclose(offset, offset.round(), atol=0.05)
    return tuple(int(start) for start in offset.round()) if is_aligned else None


def _has_same_spacing(first: _VoxelGrid, second: _VoxelGrid) -> bool:
    """Tells whether two grids agree in their in-plane spacing. An unknown one agrees with any."""
    if first.steps is None or second.steps is None:
        return True
    spacings = np.linalg.norm([first.steps, second.steps], axis=-1)
    return np.allclose(spacings[0, :2], spacings[1, :2], rtol=1e-4)


def _reference_grid(header: Header) -> _VoxelGrid | None:
    """Reads Slicer's record of the picture: a 4x4 matrix to RAS, and each axis's two ends."""
    found = _REFERENCE_GEOMETRY.search(header.get("Segmentation_ConversionParameters", ""))
    if not found:
        return None
    numbers = np.array(found[1].rstrip(";").split(";"), float)
    matrix = numbers[:16].reshape(4, 4)
    first, last = numbers[16:].reshape(3, 2).T
    sizes = [int(size) for size in last - first + 1]
    steps = matrix[:3, :3].T
    return _VoxelGrid(sizes, steps, origin=matrix[:3, 3] + first @ steps)


def _uncropped(
    path: str, voxels: np.ndarray, sizes: list[int], offset: tuple[int, ...]
) -> np.ndarray:
    """Puts `voxels` (layers, I, J, K) at `offset` in a grid of `sizes`."""
    whole = np.zeros((len(voxels), *sizes), voxels.dtype)
    source = [slice(None)]
    target = [slice(None)]
    for start, length, size in zip(offset, voxels.shape[1:], sizes, strict=True):
        low = max(start, 0)
        high = max(min(start + length, size), low)
        source.append(slice(low - start, high - start))
        target.append(slice(low, high))
    whole[tuple(target)] = voxels[tuple(source)]
    if np.count_nonzero(whole) < np.count_nonzero(voxels):
        raise InputError(f"{path} is marked outside its film. Draw it on that film's own grid.")
    return whole
