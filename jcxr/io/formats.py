"""The versions of all that jcxr stores. A later jcxr opens every earlier one."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from jcxr.errors import InputError
from jcxr.io.files import write_json

MODEL_FILE = 5


class Folder(NamedTuple):
    """A kind of folder, and the JSON file in it that gives its `format`."""

    file: str
    version: int

    def is_at(self, folder: Path) -> bool:
        return (folder / self.file).exists()

    def read(self, folder: Path) -> dict[str, Any]:
        """Empty if there is no such file."""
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
        write_json(folder / self.file, {"format": self.version, **record})


DATASET = Folder("jcxr.json", 1)  # A data set without the file has the first format.
RUN = Folder("run.json", 2)
STUDY = Folder("study.json", 2)
ENSEMBLE = Folder("ensemble.json", 2)
RESULTS = Folder(".jcxr/results.json", 2)  # Version 1 has no such file.


def require_known(path: Path, version: int, latest: int) -> None:
    if version > latest:
        raise InputError(f"{path} was written by a newer jcxr. Upgrade jcxr to open it.")
