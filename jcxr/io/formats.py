"""Numbers the formats of all that jcxr stores. A later jcxr opens every earlier format."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from jcxr.errors import InputError
from jcxr.io.files import write_json

MODEL_FILE = 8


class FolderFormat(NamedTuple):
    """Reads and writes the JSON file that marks a kind of folder and gives its `format`.

    Attributes:
        file: that file's path inside the folder.
        version: the format that this jcxr writes.
    """

    file: str
    version: int

    def is_at(self, folder: Path) -> bool:
        """Tells whether `folder` has this kind's JSON file."""
        return (folder / self.file).exists()

    def read(self, folder: Path) -> dict[str, Any]:
        """Reads the JSON file in `folder`, or returns an empty dict if there is none.

        Raises:
            InputError: if the file is damaged, or is of a newer format.
        """
        if not self.is_at(folder):
            return {}
        try:
            record = json.loads((folder / self.file).read_bytes())
            require_known(folder, record.setdefault("format", 1), self.version)
        except (ValueError, AttributeError, TypeError, RecursionError) as error:
            raise InputError(
                f"{folder / self.file} is damaged ({error}). Correct or restore it."
            ) from None
        return record

    def write(self, folder: Path, record: Mapping[str, Any] = {}) -> None:
        """Writes `record` to the JSON file in `folder`, with the current format."""
        write_json(folder / self.file, {"format": self.version, **record})


DATASET = FolderFormat("jcxr.json", 1)  # A data set without the file has the first format.
RUN = FolderFormat("run.json", 3)
STUDY = FolderFormat("study.json", 2)
ENSEMBLE = FolderFormat("ensemble.json", 2)
RESULTS = FolderFormat(".jcxr/results.json", 3)  # Version 1 has no such file.


def require_known(path: Path, version: int, latest: int) -> None:
    """Raises `InputError` if the format `version` of `path` is newer than `latest`."""
    if version > latest:
        raise InputError(f"{path} was written by a newer jcxr. Upgrade jcxr to open it.")
