"""Reads NIfTI files of one slice, as viewers save masks."""

from typing import Any

import numpy as np

from jcxr.errors import InputError
from jcxr.io.volume import Volume, plane_axes


def read(path: str) -> Volume:
    """Reads a `.nii` or `.nii.gz` file, and checks its size before its pixels are decoded.

    Raises:
        InputError: if it is damaged, too large, of several slices or not of real numbers.
    """
    import nibabel  # It is slow to import, and most data sets do not need it.

    try:
        image: Any = nibabel.load(path)
        axes = plane_axes(path, image.shape)
        plane_shape = [image.shape[axis] for axis in axes]
        layers = np.asarray(image.dataobj).reshape(1, *plane_shape)
        header = image.header
        has_position = bool(header["sform_code"] or header["qform_code"])
        # For a DICOM with no position, dcm2niix sets both codes to 0 and still fills in the sform.
        affine = image.affine if has_position else header.get_sform()
        writer = "dcm2niix" if b"Time=" in header["descrip"].item() else ""
    except InputError:
        raise
    except Exception as error:  # nibabel, gzip and zlib each have kinds of their own.
        raise InputError(f"{path} cannot be read as NIfTI ({error}). Save it again.") from None
    if layers.dtype.kind not in "iuf":
        raise InputError(f"{path} holds colours or complex numbers. Save it as plain numbers.")
    has_geometry = max(axes) <= 2 and np.isfinite(affine).all() and affine[:3, axes].any(0).all()
    if not has_geometry:
        return Volume(layers, writer=writer)
    steps = affine[:3, axes].T
    return Volume(layers, steps=steps, origin=affine[:3, 3], placed=has_position, writer=writer)
