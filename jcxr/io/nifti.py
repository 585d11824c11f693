"""NIfTI files of one slice, as viewers save masks."""

import re
from typing import Any

import numpy as np

from jcxr.errors import InputError
from jcxr.io.film import check_extent

ENDING = re.compile(r"\.nii(\.gz)?$", re.IGNORECASE)


def is_nifti(name: str) -> bool:
    return bool(ENDING.search(name))


def read_plane(path: str) -> np.ndarray:
    """(H, W), with the patient's left on the right, and the feet or the back below.

    ITK's tools lay a picture with no place of its own in the axial plane, so both count as down.
    A file with no geometry at all is taken as stored, columns first.
    """
    import nibabel

    try:
        image: Any = nibabel.load(path)
        axes = [axis for axis, length in enumerate(image.shape) if length > 1]
        height, width, *rest = sorted(image.shape, reverse=True)
        check_extent(path, height=height, width=width, frames=int(np.prod(rest)))
        plane = np.asarray(image.dataobj).reshape([image.shape[axis] for axis in axes])
        has_codes = image.header["sform_code"] or image.header["qform_code"]
        placed = has_codes and not np.allclose(image.affine, np.eye(4))
        first, second = (nibabel.aff2axcodes(image.affine)[a] for a in axes) if placed else "LP"
    except InputError:
        raise
    except Exception as error:  # nibabel, gzip and zlib each have kinds of their own.
        raise InputError(f"{path} cannot be read as NIfTI ({error}). Save it again.") from None
    if second in "LR":
        plane, first, second = plane.T, second, first
    return plane.T[:: -1 if second in "AS" else 1, :: -1 if first == "R" else 1]
