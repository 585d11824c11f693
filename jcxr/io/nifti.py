"""Reads NIfTI files of one slice, as viewers save masks."""

from typing import Any

import numpy as np

from jcxr.errors import InputError
from jcxr.io.volume import Volume, plane_axes


def read(path: str) -> Volume:
    """Reads a `.nii` or `.nii.gz` file, and checks its size before its pixels are decoded."""
    import nibabel  # Most layouts need not wait for it.

    try:
        image: Any = nibabel.load(path)
        axes = plane_axes(path, image.shape)
        layers = np.asarray(image.dataobj).reshape(1, *(image.shape[axis] for axis in axes))
        header = image.header
        placed = bool(header["sform_code"] or header["qform_code"])
        # For a DICOM with no position, dcm2niix sets both codes to 0 and still fills in the sform.
        affine = image.affine if placed else header.get_sform()
        writer = "dcm2niix" if b"Time=" in header["descrip"].item() else ""
    except InputError:
        raise
    except Exception as error:  # nibabel, gzip and zlib each have kinds of their own.
        raise InputError(f"{path} cannot be read as NIfTI ({error}). Save it again.") from None
    if layers.dtype.kind not in "iuf":
        raise InputError(f"{path} holds colours or complex numbers. Save it as plain numbers.")
    if max(axes) > 2 or not np.isfinite(affine).all() or not affine[:3, axes].any(0).all():
        return Volume(layers, writer=writer)
    return Volume(layers, affine[:3, axes].T, affine[:3, 3], placed, writer)
