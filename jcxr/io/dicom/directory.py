"""Lists the files that a DICOMDIR names."""

import functools
import os
from pathlib import Path

from pydicom.multival import MultiValue

from jcxr.errors import InputError
from jcxr.io.dicom.reader import open_dicom


def list_directory(path: Path) -> list[str]:
    """Returns the paths of a DICOMDIR's files, below its own folder and with forward slashes.

    A disc's names are upper-case in its DICOMDIR, whatever case the system shows them in.

    Raises:
        InputError: if it is damaged, or names a file outside its folder.
    """
    with open_dicom(str(path)) as header:
        file_ids = [record.get("ReferencedFileID") for record in header.DirectoryRecordSequence]

    @functools.cache
    def spellings(folder: Path) -> dict[str, str]:
        return {name.upper(): name for name in os.listdir(folder)} if folder.is_dir() else {}

    names = []
    for file_id in filter(None, file_ids):
        found = Path()
        for part in map(str, file_id if isinstance(file_id, MultiValue) else [file_id]):
            found /= spellings(path.parent / found).get(part.upper(), part)
        if found.is_absolute() or ".." in found.parts:
            raise InputError(f"{path} names a file outside its folder. Give the folder instead.")
        names.append(found.as_posix())
    return sorted(set(names))
